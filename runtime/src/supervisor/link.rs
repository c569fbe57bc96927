//! The lanes between the leading supervisor and the others.

use std::{
    collections::BTreeMap,
    sync::mpsc::{SyncSender, sync_channel},
    thread::{self, JoinHandle},
    time::Duration,
};

use eyewall_net::{Endpoint, lane};
use serde::{Deserialize, Serialize};

use super::{
    Event, Events, News, WorkerId,
    control::{Request, Response},
    coordinator::Memory,
    host::Order,
};
use crate::{RunError, Topology, plan::Settings, status::Status, transport};

const LANE_BYTES: usize = 256 << 10;
/// The most messages that may wait for a host that is away.
const BACKLOG: usize = 16_384;
/// How long the last messages are given to arrive.
const FAREWELL: Duration = Duration::from_secs(2);

/// A message between supervisors. A lane outlives the process at either end, so each carries the
/// session that it belongs to: a random number that the follower draws when it joins.
#[derive(Serialize, Deserialize)]
pub(super) struct Dispatch {
    pub(super) session: u64,
    pub(super) message: Message,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// From a leader that has just started. It belongs to no session.
    Summons,
    /// Begins a session, with what the follower has kept from an earlier leader.
    Join {
        memory: Option<Box<Memory>>,
        workers: Vec<(WorkerId, Vec<News>)>,
    },
    Remember(Box<Memory>),
    Order(WorkerId, Order),
    News(WorkerId, News),
    Request(u64, Request),
    Response(u64, Response),
    End(Box<Result<Status, RunError>>),
}

pub(super) struct Link {
    endpoint: Option<Endpoint>,
    /// For each host that this one talks to.
    outboxes: BTreeMap<usize, (SyncSender<Dispatch>, JoinHandle<lane::Writer>)>,
    names: Vec<String>,
}

impl Link {
    pub(super) fn open(
        topology: &Topology,
        settings: &Settings,
        events: &Events,
    ) -> Result<Self, RunError> {
        let hosts = &settings.hosts;
        let identity = format!("supervisor of {} on {:?}", topology.graph.identity(), hosts.list);
        let builder = transport::endpoint(&hosts.list[hosts.own].name, &identity, hosts)?;
        let endpoint = builder.listen(transport::own_address(hosts)?).on_event(drop).bind();
        let endpoint = endpoint.map_err(transport::explain)?;

        let mut outboxes = BTreeMap::new();
        for host in if hosts.own == 0 { 1..hosts.list.len() } else { 0..1 } {
            let (name, address) = (&hosts.list[host].name, &hosts.list[host].address);
            let lane = || lane::Builder::new(LANE_BYTES).max_message(u32::MAX as usize);
            endpoint.connect(name, address).map_err(transport::explain)?;
            let mut writer = endpoint.writer(name, 0, lane()).map_err(transport::explain)?;
            let mut reader = endpoint.reader(name, 0, lane()).map_err(transport::explain)?;

            let (events, (outbox, queued)) = (events.clone(), sync_channel::<Dispatch>(BACKLOG));
            spawn(move || {
                while let Ok(bytes) = reader.recv() {
                    match rmp_serde::from_slice(&bytes) {
                        Ok(dispatch) => drop(events.send(Event::Host(host, dispatch))),
                        Err(error) => {
                            tracing::error!("host {host} sent a malformed message: {error}")
                        }
                    }
                }
            })?;
            let sending = spawn(move || {
                let encoded =
                    queued.iter().map_while(|dispatch| rmp_serde::to_vec_named(&dispatch).ok());
                let _ = { encoded }.try_for_each(|bytes| writer.send(&bytes));
                // Dropping the writer would end the lane for our successor too.
                writer
            })?;
            outboxes.insert(host, (outbox, sending));
        }
        let names = hosts.list.iter().map(|host| host.name.clone()).collect();
        Ok(Self { endpoint: Some(endpoint), outboxes, names })
    }

    pub(super) fn send(&self, host: usize, session: u64, message: Message) -> Result<(), RunError> {
        let sent = self.outboxes[&host].0.try_send(Dispatch { session, message });
        sent.map_err(|_| RunError::System {
            doing: format!("reach the host {:?}", self.names[host]),
            cause: format!("it has closed, or has left {BACKLOG} messages unread"),
        })
    }

    /// A way to send that can be put in a `Reply`.
    pub(super) fn sender(&self, host: usize) -> SyncSender<Dispatch> {
        self.outboxes[&host].0.clone()
    }
}

fn spawn<T: Send + 'static>(
    run: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, RunError> {
    let thread = thread::Builder::new().name("eyewall-link".into());
    thread.spawn(run).map_err(RunError::while_trying_to("start a thread"))
}

impl Drop for Link {
    /// Delivers what was sent if it can. To the other hosts this is then a supervisor that has died,
    /// so that they can go on with its successor.
    fn drop(&mut self) {
        let deadline = super::after(FAREWELL);
        let left = || deadline.saturating_duration_since(std::time::Instant::now());
        let outboxes = std::mem::take(&mut self.outboxes).into_iter();
        let sending: Vec<_> = outboxes.map(|(host, (_, sending))| (host, sending)).collect();
        for (host, sending) in &sending {
            while !sending.is_finished() && !left().is_zero() {
                thread::sleep(Duration::from_millis(1));
            }
            let _ =
                self.endpoint.as_ref().map(|endpoint| endpoint.flush(&self.names[*host], left()));
        }
        self.endpoint = None;
    }
}
