//! What an executor is given: its place in the plan, its lanes, and what its worker shares.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use eyewall_ring::{
    Interest, Wait,
    lane::{Reader, Writer},
};

use super::{
    Clock, Emitter, ExecutorGauges, Outbox, Outlet, Parts, Patience, Post, TaskGauges, Trees,
};
use crate::{
    TaskId, Topology, Tuple,
    graph::{Component, Graph},
    ids::ComponentId,
    ids::ExecutorId,
    plan::{ComponentSettings, Settings},
    plan::{Executor, Plan},
    protocol::{Exit, Orders, Report, Reporter},
    sync::Lock,
};

/// A task between two executors, during a rebalance.
pub(crate) type Parked = Box<dyn Any + Send>;

/// A component's way to run an executor, with its types erased.
pub(crate) trait Launch: Send + Sync {
    /// Runs until it is ordered to exit, and returns the tasks that are to go on.
    fn run(&self, site: Site, parked: BTreeMap<TaskId, Parked>) -> Vec<(TaskId, Parked)>;
}

/// The users' code for one component.
pub(crate) struct ComponentCode {
    pub(crate) launch: Box<dyn Launch>,
    /// One for each output stream.
    pub(crate) routers: Vec<super::MakeRouter>,
    pub(crate) inputs: Vec<InputCode>,
}

/// The users' code for one of a bolt's inputs.
pub(crate) struct InputCode {
    /// A `Grouping<T>`, for the stream's `T`.
    pub(crate) grouping: Box<dyn Any + Send + Sync>,
    /// A `Handler<B>` for the bolt's `B`, unless `Bolt::execute` takes this input.
    pub(crate) handler: Option<Box<dyn Any + Send + Sync>>,
}

/// What all executors of one worker share, for as long as one placement holds.
pub(crate) struct Shared {
    pub(crate) topology: Topology,
    pub(crate) settings: Arc<Settings>,
    pub(crate) plan: Plan,
    pub(crate) incarnation: u8,
    /// Its predecessor may have left a large tuple half written.
    pub(crate) is_successor: bool,
    /// Tasks that had reached their end before they came to this process.
    pub(crate) ended: BTreeSet<TaskId>,
    /// The state of tasks that have moved here, or were saved at the last stop.
    pub(crate) imports: Lock<BTreeMap<TaskId, Vec<u8>>>,
    pub(crate) orders: Lock<(Arc<Orders>, Option<Exit>)>,
    pub(crate) reporter: Reporter,
    pub(crate) clock: Arc<Clock>,
}

pub(crate) struct Site {
    pub(crate) shared: Arc<Shared>,
    pub(crate) id: ExecutorId,
    pub(crate) post: Arc<Post>,
    pub(crate) gauges: Arc<ExecutorGauges>,
    pub(crate) task_gauges: Vec<Arc<TaskGauges>>,
    /// Each with the executor at its other end.
    pub(crate) readers: Vec<(ExecutorId, Reader)>,
    /// In the order of those executors.
    pub(crate) writers: Vec<(ExecutorId, Writer)>,
}

/// The stream behind one of a bolt's inputs.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) component: ComponentId,
    pub(crate) stream: &'static str,
}

impl Site {
    pub(super) fn graph(&self) -> &Graph {
        &self.shared.topology.graph
    }

    pub(super) fn executor(&self) -> &Executor {
        &self.shared.plan.placement.executors[self.id]
    }

    pub(super) fn component(&self) -> &Component {
        &self.graph().components[self.executor().component]
    }

    pub(super) fn settings(&self) -> &ComponentSettings {
        &self.shared.settings.components[self.executor().component]
    }

    pub(super) fn report(&self, report: Report) {
        self.shared.reporter.send(&report);
    }

    pub(super) fn orders(&self) -> (Arc<Orders>, Option<Exit>) {
        self.shared.orders.lock().clone()
    }

    /// Waits to be told how to exit.
    pub(super) fn await_exit(&self) -> Exit {
        let exit =
            self.post.doorbell.wait_until(Wait::Sleep, Interest::DATA, None, |_| self.orders().1);
        exit.unwrap_or(Exit::Abort)
    }

    /// The index of the outbound lane to `executor`.
    pub(super) fn lane_to(&self, executor: ExecutorId) -> Option<u32> {
        self.writers.binary_search_by_key(&executor, |(to, _)| *to).ok().map(|index| index as u32)
    }

    /// Turns the outbound lanes into streams.
    pub(super) fn outlet<T: Tuple + ?Sized>(&mut self, trees: Trees) -> Outlet<T> {
        const SPOUT_OVERFLOW_BYTES: usize = 64 << 10;

        let inbound = self.readers.len() + trees.lanes();
        let outputs = self.component().outputs.iter().enumerate();
        let mut routers: Vec<_> = outputs
            .map(|(i, o)| {
                (o.name, self.shared.topology.code[self.executor().component].routers[i](self, i))
            })
            .collect();
        let default = routers.remove(0).1.downcast().expect("the first stream is the default");

        let mut ack_lanes = Vec::new();
        for (lane, (to, _)) in self.writers.iter().enumerate() {
            let Executor { component, tasks, .. } = &self.shared.plan.placement.executors[*to];
            if self.graph().components[*component].is_spout {
                ack_lanes.resize(tasks.start as usize, None);
                ack_lanes.resize(tasks.end as usize, Some(lane as u32));
            }
        }

        let overflow = if self.component().is_spout { SPOUT_OVERFLOW_BYTES } else { 0 };
        let lanes = self.writers.drain(..).map(|(_, writer)| writer).collect();
        let (post, gauges) = (self.post.clone(), self.gauges.clone());
        let patience = Patience::new(self.settings().wait, inbound);
        let (reporter, component) = (self.shared.reporter.clone(), self.executor().component);
        let mut emitter = Emitter::new(Parts {
            outbox: Outbox::new(lanes, overflow, trees, post, gauges, patience),
            ack_lanes,
            first_task: self.executor().tasks.start,
            gauges: self.task_gauges.clone(),
            max_tuple: self.shared.settings.max_tuple,
            acking: self.shared.settings.acking,
            on_untracked: Box::new(move || reporter.send(&Report::Untracked { component })),
        });
        if self.shared.is_successor {
            // Any whole message makes the reader discard a part of one.
            emitter.outbox.mark(0);
        }
        Outlet::new(emitter, *default, routers)
    }
}
