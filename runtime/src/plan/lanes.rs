//! One lane for each pair of executors that talk, with its size and its transport.

use super::{
    placement::Placement,
    settings::{Settings, TransportChoice},
};
use crate::{RunError, Transport, config::Hosts, graph::Graph, ids::ExecutorId, limits};

const SMALLEST_LANE: usize = 4 << 10;
/// This holds the acks of about 10,000 roots.
const LARGEST_ACK_LANE: usize = 256 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Lane {
    pub(crate) from: ExecutorId,
    pub(crate) to: ExecutorId,
    pub(crate) carries_acks: bool,
    pub(crate) capacity: usize,
    pub(crate) transport: Transport,
}

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) placement: Placement,
    /// Sorted by writer, and then by reader.
    pub(crate) lanes: Vec<Lane>,
}

impl Plan {
    pub(crate) fn new(
        graph: &Graph,
        settings: &Settings,
        placement: Placement,
    ) -> Result<Self, RunError> {
        check("executors", placement.executors.len(), limits::EXECUTORS)?;
        // Each pair of components that talk: the sender, the receiver, and whether they carry acks.
        let mut pairs = Vec::new();
        for bolt in 0..graph.components.len() {
            pairs.extend(graph.sources(bolt).into_iter().map(|source| (source, bolt, false)));
            let spouts = graph.spouts_above(bolt).into_iter().filter(|_| settings.acking);
            pairs.extend(spouts.map(|spout| (bolt, spout, true)));
        }
        let count = |component| placement.executors_of(component).count();
        check(
            "lanes",
            pairs.iter().map(|&(from, to, _)| count(from) * count(to)).sum(),
            limits::LANES,
        )?;

        // How many lanes share the buffers of each of a component's executors.
        let mut outbound = vec![0; graph.components.len()];
        let mut inbound = outbound.clone();
        for &(from, to, carries_acks) in &pairs {
            outbound[from] += if carries_acks { 0 } else { count(to) };
            inbound[to] += count(from);
        }

        let mut lanes = Vec::new();
        for (source, sink, carries_acks) in pairs {
            let send = || settings.components[source].send_bytes / outbound[source];
            let receive = settings.components[sink].receive_bytes / inbound[sink];
            let share = receive.min(if carries_acks { LARGEST_ACK_LANE } else { send() });
            let capacity = 1 << share.max(SMALLEST_LANE).ilog2();
            for (from, writer) in placement.executors_of(source) {
                lanes.extend(placement.executors_of(sink).map(|(to, reader)| {
                    let transport = transport(settings, writer.worker, reader.worker);
                    Lane { from, to, carries_acks, capacity, transport }
                }));
            }
        }
        lanes.sort_by_key(|lane| (lane.from, lane.to));
        Ok(Self { placement, lanes })
    }

    /// Returns the worker at the other end of each TCP lane that `worker` has.
    pub(crate) fn tcp_peers(&self, worker: usize) -> impl Iterator<Item = usize> {
        let lanes = self.lanes.iter().filter(|lane| lane.transport == Transport::Tcp);
        lanes.filter_map(move |lane| {
            let [from, to] = [lane.from, lane.to].map(|id| self.placement.executors[id].worker);
            (from == worker).then_some(to).or((to == worker).then_some(from))
        })
    }

    /// Returns this host's lanes in shared memory, in the order that they have in its mesh.
    pub(crate) fn shared_lanes(&self, hosts: &Hosts) -> impl Iterator<Item = &Lane> {
        let host = |lane: &Lane| hosts.host_of(self.placement.executors[lane.from].worker);
        self.lanes
            .iter()
            .filter(move |lane| lane.transport == Transport::Shm && host(lane) == hosts.own)
    }
}

fn transport(settings: &Settings, from: usize, to: usize) -> Transport {
    match settings.transport {
        _ if from == to => Transport::Ring,
        _ if settings.hosts.host_of(from) != settings.hosts.host_of(to) => Transport::Tcp,
        TransportChoice::Auto | TransportChoice::Shm => Transport::Shm,
        TransportChoice::Tcp => Transport::Tcp,
    }
}

fn check(what: &str, count: usize, limit: usize) -> Result<(), RunError> {
    let error = || RunError::TooMany { what: what.to_owned(), count, limit };
    if count <= limit { Ok(()) } else { Err(error()) }
}
