//! The lanes between the leading supervisor and its followers.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::mpsc::{Receiver, SyncSender, sync_channel},
    time::{Duration, Instant},
};

use eyewall_net::{Endpoint, Refusal, lane};

use super::{inbox::Inbox, threads};
use crate::{
    RunError,
    alert::alert,
    config::Hosts,
    coordinator::Event,
    graph::Graph,
    plan::Settings,
    protocol::{self, Packet},
    sync::Lock,
    transport,
};

const LANE_BYTES: usize = 256 << 10;
/// The most messages that may wait for a host that is away.
const BACKLOG: usize = 16_384;
/// How long the last messages are given to arrive.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Link {
    /// `None` only while the link is being dropped.
    endpoint: Option<Endpoint>,
    /// The hosts that this one talks to: all followers for the leader, and the leader for a follower.
    peers: BTreeMap<usize, Peer>,
}

struct Peer {
    name: String,
    queue: SyncSender<Packet>,
    /// Yields the lane's writer once the queue has been closed and emptied.
    finished: Receiver<lane::Writer>,
    has_overflowed: bool,
}

impl Link {
    pub(super) fn open(
        graph: &Graph,
        settings: &Settings,
        address: SocketAddr,
        inbox: &Inbox,
    ) -> Result<Self, RunError> {
        let hosts = &settings.hosts;
        let identity = graph.identity();
        let with_hosts = format!("supervisor of {identity} on {}", describe_hosts(hosts));
        let endpoint = transport::endpoint(&hosts.list[hosts.own].name, &with_hosts, hosts)?
            .listen(address)
            .on_event(event_handler(hosts, identity, inbox.clone()))
            .bind()
            .map_err(transport::explain)?;

        let mut peers = BTreeMap::new();
        for host in if hosts.own == 0 { 1..hosts.list.len() } else { 0..1 } {
            peers.insert(host, Peer::open(&endpoint, hosts, host, inbox.clone())?);
        }
        Ok(Self { endpoint: Some(endpoint), peers })
    }

    /// Queues a packet without waiting. Only the first packet that finds no room is an error.
    pub(super) fn send(&mut self, host: usize, packet: Packet) -> Result<(), RunError> {
        let peer = self.peers.get_mut(&host).expect("packets go only to this host's peers");
        if peer.queue.try_send(packet).is_ok() || peer.has_overflowed {
            return Ok(());
        }
        peer.has_overflowed = true;
        Err(RunError::System {
            doing: format!("reach the host {:?}", peer.name),
            cause: format!("it has closed, or has left {BACKLOG} messages unread"),
        })
    }
}

impl Peer {
    fn open(
        endpoint: &Endpoint,
        hosts: &Hosts,
        host: usize,
        inbox: Inbox,
    ) -> Result<Self, RunError> {
        let name = &hosts.list[host].name;
        let lane = || lane::Builder::new(LANE_BYTES).max_message(u32::MAX as usize);
        endpoint.connect(name, &hosts.list[host].address).map_err(transport::explain)?;
        let mut writer = endpoint.writer(name, 0, lane()).map_err(transport::explain)?;
        let mut reader = endpoint.reader(name, 0, lane()).map_err(transport::explain)?;

        threads::spawn("eyewall-link", move || {
            while let Ok(bytes) = reader.recv() {
                match protocol::decode(&bytes) {
                    Ok(packet) => {
                        inbox.post(Event::Received { host, packet });
                    }
                    Err(error) => tracing::error!("host {host} sent a malformed message: {error}"),
                }
            }
        })?;
        let (queue, packets) = sync_channel::<Packet>(BACKLOG);
        let (finish, finished) = sync_channel(1);
        threads::spawn("eyewall-link", move || {
            for packet in packets {
                if !protocol::encode(&packet).is_ok_and(|bytes| writer.send(&bytes).is_ok()) {
                    break;
                }
            }
            let _ = finish.send(writer);
        })?;
        Ok(Self { name: name.clone(), queue, finished, has_overflowed: false })
    }
}

impl Drop for Link {
    /// Delivers what was sent if it can. The other hosts then see a supervisor that has died, and
    /// can go on with its successor.
    fn drop(&mut self) {
        let deadline = Instant::now() + FLUSH_TIMEOUT;
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let peers = std::mem::take(&mut self.peers).into_values();
        let closed: Vec<_> = peers.map(|peer| (peer.name, peer.finished)).collect();
        // Dropping a writer before the endpoint would end its lane for the successor too.
        let mut writers = Vec::new();
        for (name, finished) in &closed {
            writers.push(finished.recv_timeout(time_left()));
            if let Some(endpoint) = &self.endpoint {
                let _ = endpoint.flush(name, time_left());
            }
        }
        self.endpoint = None;
    }
}

/// Returns the hosts and the slot of each possible worker, which all supervisors must agree on.
fn describe_hosts(hosts: &Hosts) -> String {
    let names = hosts.list.iter().map(|host| format!("{} at {}", host.name, host.address));
    let slots = (0..hosts.most_workers())
        .map(|worker| format!("{}:{}", hosts.host_of(worker), hosts.ports_of(worker)[0]));
    names.chain(slots).collect::<Vec<_>>().join("\n")
}

/// Tells the driver when a connection is made or breaks, and tells the user of a host that differs.
fn event_handler(
    hosts: &Hosts,
    identity: String,
    inbox: Inbox,
) -> impl Fn(eyewall_net::Event) + Send + Sync + 'static {
    let names: Vec<_> = hosts.list.iter().map(|host| host.name.clone()).collect();
    let refused = Lock::new(BTreeSet::new());
    move |event| {
        let find = |peer: &str| names.iter().position(|name| name == peer);
        let (peer, connected) = match event {
            eyewall_net::Event::Connected { peer, .. } => (peer, true),
            eyewall_net::Event::Disconnected { peer, .. } => (peer, false),
            eyewall_net::Event::Refused { peer: Some(peer), reason: Refusal::Identity, .. } => {
                if find(&peer).is_some_and(|host| refused.lock().insert(host)) {
                    alert(&format!(
                        "the host {peer:?} runs another topology, list of hosts or format, and is \
                         refused; this host runs {identity}, and Eyewall 0.1.0 has format 1"
                    ));
                }
                return;
            }
            _ => return,
        };
        if let Some(host) = find(&peer) {
            refused.lock().remove(&host);
            inbox.post(Event::Link { host, connected });
        }
    }
}
