//! An executor's life: it opens its tasks, runs, perhaps fails, and exits when its worker says so.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Instant,
};

use eyewall_ring::Look;

use super::{
    call::panic_message,
    code::ExecutorParts,
    context::ExecutorContext,
    role::{Fatal, ParkedTasks, Role, StepInput},
};
use crate::{
    RunError,
    metrics::Waiting,
    protocol::{Orders, Report},
    scheduler::{Executor, Step},
    sync::Reason,
};

pub(crate) struct Machine {
    context: ExecutorContext,
    phase: Phase,
    orders: Arc<Orders>,
    /// Called once the executor has closed its tasks and its lanes, with the tasks that go on.
    on_exit: Box<dyn Fn(ParkedTasks)>,
}

enum Phase {
    Running(Box<dyn Role>),
    /// It has reported an error, and keeps its lanes open until it is told to exit.
    Failed(Box<dyn Role>),
    Exited,
}

impl Machine {
    /// Makes the executor and opens its tasks.
    pub(crate) fn start(parts: ExecutorParts<'_>, on_exit: Box<dyn Fn(ParkedTasks)>) -> Self {
        let context = parts.context.clone();
        let orders = context.orders().orders;
        let mut machine = Self { context, phase: Phase::Exited, orders, on_exit };
        machine.catch_panic(|machine| {
            let mut role = parts.code[machine.context.executor().component].factory.create(parts);
            machine.phase = match role.start() {
                Ok(()) => Phase::Running(role),
                Err(Fatal) => Phase::Failed(role),
            };
        });
        machine
    }

    /// Tasks' calls are guarded one by one. This is for the rest of the users' code, such as the
    /// destructor of a message id. It must not end the other executors on the thread.
    fn catch_panic<R>(&mut self, run: impl FnOnce(&mut Self) -> R) -> Option<R> {
        let panic = match catch_unwind(AssertUnwindSafe(|| run(self))) {
            Ok(result) => return Some(result),
            Err(panic) => panic,
        };
        let task = self.context.worker.placement.name_of(self.context.executor().tasks.start);
        let message = panic_message(&*panic);
        self.context.report(Report::Failed(RunError::Panic { task, message }));
        // A second panic has nothing to add to the first.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(self.take_role())));
        (self.on_exit)(ParkedTasks::new());
        None
    }

    fn take_role(&mut self) -> Option<Box<dyn Role>> {
        match std::mem::replace(&mut self.phase, Phase::Exited) {
            Phase::Running(role) | Phase::Failed(role) => Some(role),
            Phase::Exited => None,
        }
    }

    fn step_unguarded(&mut self, now: Instant, look: Look) -> Step {
        let raised = self.context.interrupts.take();
        if raised.has(Reason::Orders) {
            let current = self.context.orders();
            self.orders = current.orders;
            if let Some(exit) = current.exit
                && let Some(role) = self.take_role()
            {
                (self.on_exit)(role.exit(&exit));
            }
        }
        // The alarm may have gone off after `now` was read, and nothing would raise it again.
        let now = if raised.has(Reason::Timer) { Instant::now() } else { now };

        if let Phase::Running(role) = &mut self.phase {
            match role.step(&StepInput { now, look, raised, orders: &self.orders }) {
                Ok(step) => return step,
                Err(Fatal) => self.phase = self.take_role().map_or(Phase::Exited, Phase::Failed),
            }
        }
        match self.phase {
            Phase::Exited => Step::Exited,
            _ => Step::Idle { waiting: Waiting::ForWork, deadline: None },
        }
    }
}

impl Executor for Machine {
    fn step(&mut self, now: Instant, look: Look) -> Step {
        self.catch_panic(|machine| machine.step_unguarded(now, look)).unwrap_or(Step::Exited)
    }

    fn has_work(&mut self, look: Look) -> bool {
        match &mut self.phase {
            _ if self.context.interrupts.is_raised() => true,
            Phase::Running(role) => role.has_work(look),
            Phase::Failed(_) | Phase::Exited => false,
        }
    }

    fn send_resets(&mut self, look: Look) {
        if let Phase::Running(role) = &mut self.phase
            && role.out_lanes().is_resetting()
            && role.out_lanes().send_waiting(look)
        {
            // It may have gone idle to wait for just that.
            self.context.interrupts.request_yield();
        }
    }
}
