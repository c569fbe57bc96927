//! A worker's executors as its main thread sees them, and the tasks that are between two of them.

use std::{collections::BTreeMap, sync::Arc};

use eyewall_ring::lane::Meter;

use super::{
    thread::{NewExecutor, NewThread, OnExit},
    watchdog::{Watchdog, Watched, holds_tuples_back},
    wiring::WiredThread,
};
use crate::{
    RunError, TaskId,
    executor::{ComponentCode, CurrentOrders, ExecutorContext, ParkedTasks, WorkerContext},
    ids::ExecutorId,
    metrics::TaskMetrics,
    plan::Placement,
    protocol::{ExecutorStats, Exit, Orders, Stats},
    sync::{Interrupts, Reason},
};

pub(super) struct Executors {
    code: Arc<[ComponentCode]>,
    on_exit: OnExit,
    /// The context of the current placement, once there is one.
    worker: Option<Arc<WorkerContext>>,
    handles: BTreeMap<ExecutorId, Handle>,
    parked: ParkedTasks,
    task_metrics: BTreeMap<TaskId, Arc<TaskMetrics>>,
    watchdog: Option<Watchdog>,
}

struct Handle {
    context: ExecutorContext,
    /// True if other executors run on the same thread.
    has_company: bool,
    /// The inbound lanes, each with the first task of its writer.
    meters: Vec<(TaskId, Meter)>,
    is_running: bool,
}

impl Handle {
    fn first_task(&self) -> TaskId {
        self.context.executor().tasks.start
    }

    fn task_in_call(&self) -> Option<TaskId> {
        self.context.metrics.read().call.map(|call| call.task)
    }

    fn stats(&self) -> ExecutorStats {
        let metrics = &self.context.metrics;
        let mut stats = metrics.read();
        if let Some(call) = &mut stats.call {
            let task = &self.context.task_metrics[(call.task - self.first_task()) as usize];
            call.number = call.number.wrapping_add(task.executed.get());
        }
        ExecutorStats {
            backlogs: self.meters.iter().map(|(from, meter)| (*from, meter.backlog())).collect(),
            thread: self.context.shared_thread,
            holds_thread: self.has_company && metrics.has_run_long(),
            ..stats
        }
    }
}

impl Executors {
    pub(super) fn new(code: Arc<[ComponentCode]>, on_exit: OnExit) -> Self {
        Self {
            code,
            on_exit,
            worker: None,
            handles: BTreeMap::new(),
            parked: ParkedTasks::new(),
            task_metrics: BTreeMap::new(),
            watchdog: None,
        }
    }

    /// Starts the executors of a new placement. Those of the previous one must have exited.
    pub(super) fn start(
        &mut self,
        worker: WorkerContext,
        threads: Vec<WiredThread>,
    ) -> Result<(), RunError> {
        let worker = self.worker.insert(Arc::new(worker)).clone();
        let mut old_metrics = std::mem::take(&mut self.task_metrics);
        self.handles.clear();
        for WiredThread { plan, doorbell, wait, lanes } in threads {
            let mut executors = Vec::new();
            let mut handles = Vec::new();
            for (id, lanes) in lanes {
                let tasks = worker.placement.executors[id].tasks.clone();
                let task_metrics =
                    tasks.clone().map(|task| old_metrics.remove(&task).unwrap_or_default());
                let context = ExecutorContext {
                    worker: worker.clone(),
                    id,
                    shared_thread: plan.shared,
                    interrupts: Arc::new(Interrupts::new(doorbell.clone())),
                    metrics: Arc::default(),
                    task_metrics: task_metrics.collect(),
                };
                self.task_metrics.extend(tasks.clone().zip(context.task_metrics.clone()));
                let meters = lanes.readers.iter().map(|(from, reader)| {
                    (worker.placement.executors[*from].tasks.start, reader.meter())
                });
                handles.push(Handle {
                    context: context.clone(),
                    has_company: plan.executors.len() > 1,
                    meters: meters.collect(),
                    is_running: true,
                });
                let parked = tasks.filter_map(|task| self.parked.remove_entry(&task)).collect();
                executors.push(NewExecutor { context, lanes, parked });
            }
            let thread = NewThread { plan, doorbell, wait, executors };
            thread.spawn(self.code.clone(), self.on_exit.clone())?;
            self.handles.extend(handles.into_iter().map(|handle| (handle.context.id, handle)));
        }

        let watched = self.handles.values().filter(|handle| holds_tuples_back(&handle.context));
        let watched = watched.map(|handle| Watched {
            executor: handle.context.clone(),
            may_warn: handle.has_company,
        });
        let watched: Vec<_> = watched.collect();
        self.watchdog = if watched.is_empty() { None } else { Some(Watchdog::start(watched)?) };
        Ok(())
    }

    pub(super) fn handle_exit(&mut self, id: ExecutorId, parked: ParkedTasks) {
        if let Some(handle) = self.handles.get_mut(&id) {
            handle.is_running = false;
        }
        self.parked.extend(parked);
    }

    pub(super) fn any_running(&self) -> bool {
        self.handles.values().any(|handle| handle.is_running)
    }

    pub(super) fn order(&self, orders: Orders) {
        self.change_orders(|current| current.orders = Arc::new(orders));
    }

    pub(super) fn order_rewire(&self, next: &Placement) {
        let moving = self.worker.as_ref().map(|worker| worker.placement.moving(next));
        self.order_exit(Exit::Rewire { moving: moving.unwrap_or_default() });
    }

    pub(super) fn order_exit(&self, exit: Exit) {
        if exit == Exit::Abort {
            for handle in self.handles.values() {
                handle.context.interrupts.abort();
            }
        }
        self.change_orders(|current| current.exit = Some(exit));
    }

    fn change_orders(&self, change: impl FnOnce(&mut CurrentOrders)) {
        if let Some(worker) = &self.worker {
            change(&mut worker.orders.lock());
        }
        for handle in self.handles.values() {
            handle.context.interrupts.raise(Reason::Orders);
        }
    }

    pub(super) fn stats(&self) -> Stats {
        let handles = self.handles.values();
        Stats {
            tasks: self
                .task_metrics
                .iter()
                .map(|(&task, metrics)| (task, metrics.read()))
                .collect(),
            executors: handles.map(|handle| (handle.first_task(), handle.stats())).collect(),
            network: None,
        }
    }

    /// Names a task for each executor that has not exited. An executor that merely waits for its
    /// turn on a shared thread is not to blame, and is left out.
    pub(super) fn stuck(&self) -> Vec<TaskId> {
        let running = || self.handles.values().filter(|handle| handle.is_running);
        let in_call = running().filter(|handle| handle.task_in_call().is_some());
        let held_threads: Vec<_> =
            in_call.filter_map(|handle| handle.context.shared_thread).collect();
        let stuck_task = |handle: &Handle| {
            let is_held = handle.context.shared_thread.is_some_and(|it| held_threads.contains(&it));
            handle.task_in_call().or((!is_held).then(|| handle.first_task()))
        };
        running().filter_map(stuck_task).collect()
    }
}
