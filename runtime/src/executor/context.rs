//! What an executor is given: its place in the plan, its lanes, and what its worker shares.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use eyewall_ring::lane::{Reader, Writer};

use crate::{
    RunError, TaskId,
    graph::{Component, Graph, Rank, TimeRoles},
    ids::ExecutorId,
    input::{InLane, InLanes},
    metrics::{ExecutorMetrics, TaskMetrics},
    plan::{ComponentSettings, Executor, Placement, Settings},
    protocol::{CheckpointSetup, Exit, Orders, Report, Reporter},
    scheduler::TimerThread,
    state::{self, BackgroundWriter, Checkpoint},
    sync::{Interrupts, Lock},
};

/// What all executors of one worker share, for as long as one placement holds.
pub(crate) struct WorkerContext {
    pub(crate) graph: Arc<Graph>,
    /// The rank of each component.
    pub(crate) ranks: Vec<Rank>,
    pub(crate) time_roles: TimeRoles,
    pub(crate) settings: Arc<Settings>,
    pub(crate) placement: Placement,
    pub(crate) incarnation: u8,
    /// True if this process replaces one that died, perhaps in the middle of a large tuple.
    pub(crate) is_successor: bool,
    /// The tasks that had reached their end before they came to this process.
    pub(crate) ended: BTreeSet<TaskId>,
    /// The state of the tasks that have moved here, or that were saved at the last stop.
    pub(crate) states_to_restore: Lock<BTreeMap<TaskId, Vec<u8>>>,
    /// This is `None` unless the run is exactly once.
    pub(crate) checkpoints: Option<Arc<WorkerCheckpoints>>,
    pub(crate) orders: Lock<CurrentOrders>,
    pub(crate) reporter: Reporter,
    pub(crate) timer: Arc<TimerThread>,
}

/// Where the executors of one worker get their state from, and where they put it.
pub(crate) struct WorkerCheckpoints {
    /// The checkpoint that the tasks start from.
    pub(super) restore: Option<Checkpoint>,
    pub(super) writer: BackgroundWriter,
}

impl WorkerCheckpoints {
    pub(crate) fn new(setup: CheckpointSetup, reporter: Reporter) -> Result<Self, RunError> {
        let directory = Path::new(&setup.directory);
        state::check_shared(directory)?;
        let writer = BackgroundWriter::start(&setup, reporter)?;
        Ok(Self {
            restore: setup.restore.map(|manifest| Checkpoint::new(directory, manifest)),
            writer,
        })
    }
}

/// What the worker last told its executors. It raises `Reason::Orders` after each change.
#[derive(Clone)]
pub(crate) struct CurrentOrders {
    pub(crate) orders: Arc<Orders>,
    pub(crate) exit: Option<Exit>,
}

/// One executor's place in its worker.
#[derive(Clone)]
pub(crate) struct ExecutorContext {
    pub(crate) worker: Arc<WorkerContext>,
    pub(crate) id: ExecutorId,
    /// The number of its thread, if it shares one.
    pub(crate) shared_thread: Option<usize>,
    pub(crate) interrupts: Arc<Interrupts>,
    pub(crate) metrics: Arc<ExecutorMetrics>,
    /// One for each of its tasks.
    pub(crate) task_metrics: Vec<Arc<TaskMetrics>>,
}

/// One executor's lanes, each with the executor at its other end, and in the order of those.
#[derive(Default)]
pub(crate) struct ExecutorLanes {
    pub(crate) readers: Vec<(ExecutorId, Reader)>,
    pub(crate) writers: Vec<(ExecutorId, Writer)>,
    /// True if the readers may have doorbells of their own, in place of their thread's.
    pub(crate) uses_ready_set: bool,
}

impl ExecutorContext {
    pub(crate) fn executor(&self) -> &Executor {
        &self.worker.placement.executors[self.id]
    }

    pub(crate) fn rank(&self) -> Rank {
        self.worker.ranks[self.executor().component]
    }

    pub(super) fn component(&self) -> &Component {
        &self.worker.graph.components[self.executor().component]
    }

    pub(super) fn settings(&self) -> &ComponentSettings {
        &self.worker.settings.components[self.executor().component]
    }

    pub(super) fn report(&self, report: Report) {
        self.worker.reporter.send(&report);
    }

    pub(super) fn orders(&self) -> CurrentOrders {
        self.worker.orders.lock().clone()
    }

    /// Takes the readers out of `lanes`.
    pub(super) fn in_lanes(&self, lanes: &mut ExecutorLanes) -> InLanes {
        let executors = &self.worker.placement.executors;
        let in_lane =
            |(from, reader): (ExecutorId, _)| InLane::new(reader, executors[from].tasks.start);
        let readers = lanes.readers.drain(..).map(in_lane).collect();
        if lanes.uses_ready_set {
            InLanes::with_ready_set(readers, self.interrupts.doorbell.clone())
        } else {
            InLanes::new(readers)
        }
    }
}
