//! Opens one worker's ends of a plan's lanes. Past this, nothing depends on the transport.

use std::collections::BTreeMap;

use eyewall_ring::{
    Doorbell, Wait,
    lane::{Builder, Reader, Writer},
};
use eyewall_shm::Mesh;

use super::peers::Peers;
use crate::{
    Result, RunError, Transport,
    executor::ExecutorLanes,
    ids::ExecutorId,
    plan::{Lane, Plan, Settings, ThreadPlan},
    scheduler::wait_strategy,
};

/// Room in a message for the edges of a tuple that is anchored to a million trees.
const EDGE_BYTES: usize = 16 << 20;

/// A thread with more inbound lanes than this looks only at those that were active lately.
const MAX_LANES_TO_SCAN: usize = 64;

/// One thread of a worker, with the lanes of its executors.
pub(super) struct WiredThread {
    pub(super) plan: ThreadPlan,
    pub(super) doorbell: Doorbell,
    pub(super) wait: Wait,
    pub(super) lanes: BTreeMap<ExecutorId, ExecutorLanes>,
}

pub(super) struct Opener<'a> {
    pub(super) plan: &'a Plan,
    pub(super) settings: &'a Settings,
    pub(super) worker: usize,
    pub(super) mesh: Option<&'a Mesh>,
    pub(super) peers: Option<&'a Peers>,
}

impl Opener<'_> {
    pub(super) fn open(&self, threads: Vec<ThreadPlan>) -> Result<Vec<WiredThread>, RunError> {
        self.open_all(threads).map_err(RunError::while_trying_to("open a lane"))
    }

    fn open_all(&self, plans: Vec<ThreadPlan>) -> Result<Vec<WiredThread>> {
        let mut thread_of = vec![None; self.plan.placement.executors.len()];
        for (thread, plan) in plans.iter().enumerate() {
            for &executor in &plan.executors {
                thread_of[executor] = Some(thread);
            }
        }
        let mut counts = vec![LaneCounts::default(); plans.len()];
        for lane in &self.plan.lanes {
            if let Some(thread) = thread_of[lane.to] {
                counts[thread].inbound += 1;
                counts[thread].from_other_threads +=
                    usize::from(thread_of[lane.from] != Some(thread));
            }
            for thread in [thread_of[lane.from], thread_of[lane.to]].into_iter().flatten() {
                counts[thread].in_mesh += usize::from(lane.transport == Transport::Shm);
            }
        }
        let threads =
            plans.into_iter().zip(counts).map(|(plan, counts)| self.new_thread(plan, counts));
        let mut threads = threads.collect::<Result<Vec<_>>>()?;

        let mesh_lanes = self.plan.shared_lanes(&self.settings.hosts);
        let mesh_lanes: Vec<_> = mesh_lanes.map(|lane| (lane.from, lane.to)).collect();
        for (index, lane) in self.plan.lanes.iter().enumerate() {
            let (from, to) = (thread_of[lane.from], thread_of[lane.to]);
            if from.is_none() && to.is_none() {
                continue;
            }
            let max_message = self.settings.max_tuple + EDGE_BYTES;
            let mut builder = Builder::new(lane.capacity).max_message(max_message);
            if let Some(thread) = from {
                builder = builder.writer_doorbell(threads[thread].doorbell.clone());
            }
            // A thread looks at its bolts in the order of their ranks before it sleeps, so it finds
            // the tuples that it has sent itself. Ringing for them could cost a system call.
            let needs_ring = from != to || lane.carries_acks;
            if let Some(thread) = to.map(|thread| &threads[thread])
                && needs_ring
                && !thread.lanes[&lane.to].uses_ready_set
            {
                builder = builder.reader_doorbell(thread.doorbell.clone());
            }
            let index = mesh_lanes.binary_search(&(lane.from, lane.to)).unwrap_or(index);
            let (writer, reader) = self.open_lane(lane, index, builder)?;
            if let Some((thread, writer)) = from.zip(writer) {
                threads[thread].lanes.entry(lane.from).or_default().writers.push((lane.to, writer));
            }
            if let Some((thread, reader)) = to.zip(reader) {
                threads[thread].lanes.entry(lane.to).or_default().readers.push((lane.from, reader));
            }
        }
        Ok(threads)
    }

    fn new_thread(&self, plan: ThreadPlan, counts: LaneCounts) -> Result<WiredThread> {
        // A doorbell that other processes can ring costs more to sleep on.
        let doorbell = match counts.in_mesh {
            0 => Doorbell::new(),
            _ => self.mesh()?.doorbell(plan.doorbell())?,
        };
        let components =
            plan.executors.iter().map(|&id| self.plan.placement.executors[id].component);
        let wanted: Vec<_> = components.map(|id| self.settings.components[id].wait).collect();
        let uses_ready_set = counts.inbound > MAX_LANES_TO_SCAN;
        let no_lanes = |&id| (id, ExecutorLanes { uses_ready_set, ..ExecutorLanes::default() });
        Ok(WiredThread {
            doorbell,
            wait: wait_strategy(&wanted, counts.from_other_threads),
            lanes: plan.executors.iter().map(no_lanes).collect(),
            plan,
        })
    }

    fn mesh(&self) -> Result<&Mesh> {
        Ok(self.mesh.ok_or("the supervisor sent no shared memory")?)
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
        let endpoint =
            || self.peers.map(|peers| &peers.endpoint).ok_or("the worker has no endpoint");
        let id = u64::from(placement.version) << 32 | index as u64;
        let writes_here = from == self.worker;
        Ok(match lane.transport {
            Transport::Ring => {
                let (writer, reader) = builder.build()?;
                (Some(writer), Some(reader))
            }
            Transport::Shm if writes_here => (Some(self.mesh()?.writer(index, &builder)?), None),
            Transport::Shm => (None, Some(self.mesh()?.reader(index, &builder)?)),
            Transport::Tcp if writes_here => {
                (Some(endpoint()?.writer(&to.to_string(), id, builder)?), None)
            }
            Transport::Tcp => (None, Some(endpoint()?.reader(&from.to_string(), id, builder)?)),
        })
    }
}

/// How many lanes of each kind one thread has.
#[derive(Clone, Copy, Default)]
struct LaneCounts {
    inbound: usize,
    /// The inbound lanes that another thread writes.
    from_other_threads: usize,
    in_mesh: usize,
}
