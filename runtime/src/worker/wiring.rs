//! Opens one worker's ends of a plan's lanes. Past this, nothing depends on the transport.

use std::collections::BTreeMap;

use eyewall_ring::{
    Doorbell,
    lane::{Builder, Reader, Writer},
};
use eyewall_shm::Mesh;

use super::peers::Peers;
use crate::{
    Result, RunError, Transport,
    ids::ExecutorId,
    plan::Settings,
    plan::{Lane, Plan},
};

/// Room in a message for the edges of a tuple that is anchored to a million trees.
const EDGE_BYTES: usize = 16 << 20;

/// One executor's lanes, each with the executor at its other end.
pub(super) struct Ends {
    pub(super) doorbell: Doorbell,
    pub(super) readers: Vec<(ExecutorId, Reader)>,
    pub(super) writers: Vec<(ExecutorId, Writer)>,
}

pub(super) fn open(
    plan: &Plan,
    settings: &Settings,
    worker: usize,
    mesh: Option<&Mesh>,
    peers: Option<&Peers>,
) -> Result<BTreeMap<ExecutorId, Ends>, RunError> {
    Opener { plan, settings, worker, mesh, peers }
        .open()
        .map_err(RunError::while_trying_to("open a lane"))
}

struct Opener<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    worker: usize,
    mesh: Option<&'a Mesh>,
    peers: Option<&'a Peers>,
}

impl Opener<'_> {
    fn open(&self) -> Result<BTreeMap<ExecutorId, Ends>> {
        let mut all = BTreeMap::new();
        for (id, _) in self.plan.placement.executors_in(self.worker) {
            let doorbell =
                self.mesh.map_or_else(|| Ok(Doorbell::new()), |mesh| mesh.doorbell(id))?;
            all.insert(id, Ends { doorbell, readers: Vec::new(), writers: Vec::new() });
        }
        let shared: Vec<_> =
            self.plan.shared_lanes(&self.settings.hosts).map(|l| (l.from, l.to)).collect();
        for (index, lane) in self.plan.lanes.iter().enumerate() {
            let mut builder =
                Builder::new(lane.capacity).max_message(self.settings.max_tuple + EDGE_BYTES);
            let (from, to) = (all.get(&lane.from), all.get(&lane.to));
            if let Some(ends) = from {
                builder = builder.writer_doorbell(ends.doorbell.clone());
            }
            if let Some(ends) = to {
                builder = builder.reader_doorbell(ends.doorbell.clone());
            }
            if from.is_some() || to.is_some() {
                let index = shared.binary_search(&(lane.from, lane.to)).unwrap_or(index);
                let (writer, reader) = self.open_lane(lane, index, builder)?;
                all.entry(lane.from)
                    .and_modify(|ends| ends.writers.extend(writer.map(|w| (lane.to, w))));
                all.entry(lane.to)
                    .and_modify(|ends| ends.readers.extend(reader.map(|r| (lane.from, r))));
            }
        }
        Ok(all)
    }

    /// `index` is the lane's place in the mesh if it is in one, and otherwise in the plan.
    fn open_lane(
        &self,
        lane: &Lane,
        index: usize,
        builder: Builder,
    ) -> Result<(Option<Writer>, Option<Reader>)> {
        let placement = &self.plan.placement;
        let [from, to] = [lane.from, lane.to].map(|id| placement.executors[id].worker);
        let mesh = || self.mesh.ok_or("the supervisor sent no shared memory");
        let endpoint =
            || self.peers.map(|peers| &peers.endpoint).ok_or("the worker has no endpoint");
        let id = u64::from(placement.version) << 32 | index as u64;
        Ok(match (lane.transport, from == self.worker) {
            (Transport::Ring, _) => builder.build().map(|(w, r)| (Some(w), Some(r)))?,
            (Transport::Shm, true) => (Some(mesh()?.writer(index, &builder)?), None),
            (Transport::Shm, false) => (None, Some(mesh()?.reader(index, &builder)?)),
            (Transport::Tcp, true) => {
                (Some(endpoint()?.writer(&to.to_string(), id, builder)?), None)
            }
            (Transport::Tcp, false) => {
                (None, Some(endpoint()?.reader(&from.to_string(), id, builder)?))
            }
        })
    }
}
