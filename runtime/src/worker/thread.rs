//! Starts one of a worker's threads, with its scheduler and its executors.

use std::{collections::BTreeSet, sync::Arc, thread};

use eyewall_ring::{Doorbell, Wait};
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    unistd::Pid,
};

use crate::{
    RunError,
    executor::{
        ComponentCode, ExecutorContext, ExecutorLanes, ExecutorParts, Machine, ParkedTasks,
    },
    ids::ExecutorId,
    plan::ThreadPlan,
    protocol::Report,
    retry::spawn_thread,
    scheduler::{Executor, Scheduler},
};

/// A shared thread's stack holds a call of each rank when emits wait for room. Each gets the stack
/// of a thread of its own, up to this many.
const MAX_STACKS: usize = 64;
const STACK_BYTES: usize = 2 << 20;

/// Told of each executor's exit, on that executor's thread.
pub(super) type OnExit = Arc<dyn Fn(ExecutorId, ParkedTasks) + Send + Sync>;

pub(super) struct NewThread {
    pub(super) plan: ThreadPlan,
    pub(super) doorbell: Doorbell,
    pub(super) wait: Wait,
    pub(super) executors: Vec<NewExecutor>,
}

pub(super) struct NewExecutor {
    pub(super) context: ExecutorContext,
    pub(super) lanes: ExecutorLanes,
    pub(super) parked: ParkedTasks,
}

impl NewThread {
    pub(super) fn spawn(self, code: Arc<[ComponentCode]>, on_exit: OnExit) -> Result<(), RunError> {
        let first = &self.executors[0].context;
        let (name, stack_size) = match self.plan.shared {
            Some(number) => {
                let ranks: BTreeSet<_> =
                    self.executors.iter().map(|new| new.context.rank()).collect();
                (format!("shared-{number}"), Some(ranks.len().min(MAX_STACKS) * STACK_BYTES))
            }
            None => {
                let task = first.worker.placement.name_of(first.executor().tasks.start);
                (format!("{}-{}", task.component, task.id), None)
            }
        };
        let builder = || {
            let named = thread::Builder::new().name(name.clone());
            match stack_size {
                Some(bytes) => named.stack_size(bytes),
                None => named,
            }
        };
        spawn_thread(builder, move || self.run(&code, &on_exit)).map(drop)
    }

    fn run(self, code: &[ComponentCode], on_exit: &OnExit) {
        let reporter = self.executors[0].context.worker.reporter.clone();
        let scheduler = Scheduler::new(self.doorbell, self.wait);
        let mut machines = Vec::new();
        for NewExecutor { context, lanes, parked } in self.executors {
            let (id, rank, metrics) = (context.id, context.rank(), context.metrics.clone());
            let on_exit = on_exit.clone();
            let parts = ExecutorParts { context, lanes, parked, code, scheduler: &scheduler };
            let machine = Machine::start(parts, Box::new(move |parked| on_exit(id, parked)));
            machines.push((rank, Box::new(machine) as Box<dyn Executor>, metrics));
        }
        // The tasks are open by now, so threads that they have started do not inherit the one core.
        if let Some(Err(error)) = self.plan.pinned_to.map(pin_to) {
            reporter
                .send(&Report::Failed(RunError::while_trying_to("pin a thread to a core")(error)));
        }
        scheduler.run(machines);
    }
}

/// Pins this thread to the nth of the cores that it may use. The count wraps around.
fn pin_to(nth: usize) -> nix::Result<()> {
    let this_thread = Pid::from_raw(0);
    let allowed = sched_getaffinity(this_thread)?;
    let cores: Vec<_> =
        (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect();
    let mut only = CpuSet::new();
    only.set(cores[nth % cores.len()])?;
    sched_setaffinity(this_thread, &only)
}
