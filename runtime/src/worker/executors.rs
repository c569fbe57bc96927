//! A worker's executor threads, and its tasks while they are between two of them.

use std::{
    collections::BTreeMap,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc::SyncSender},
    thread,
};

use eyewall_ring::lane::Meter;

use super::{Event, wiring::Ends};
use crate::{
    RunError, TaskId,
    executor::{ExecutorGauges, Parked, Post, Reason, Shared, Site, TaskGauges, panic_message},
    ids::ExecutorId,
    plan::Placement,
    protocol::{ExecutorStats, Exit, Orders, Report, Stats},
};

pub(super) struct Executors {
    events: SyncSender<Event>,
    shared: Option<Arc<Shared>>,
    threads: BTreeMap<ExecutorId, Thread>,
    parked: BTreeMap<TaskId, Parked>,
    gauges: BTreeMap<TaskId, Arc<TaskGauges>>,
}

struct Thread {
    first_task: TaskId,
    post: Arc<Post>,
    gauges: Arc<ExecutorGauges>,
    /// Its inbound lanes, each with the first task of its writer.
    meters: Vec<(TaskId, Meter)>,
    running: bool,
}

impl Thread {
    fn stats(&self) -> ExecutorStats {
        let backlogs = self.meters.iter().map(|(from, meter)| (*from, meter.backlog()));
        ExecutorStats { backlogs: backlogs.collect(), ..self.gauges.read() }
    }
}

impl Executors {
    pub(super) fn new(events: SyncSender<Event>) -> Self {
        let (threads, parked, gauges) = Default::default();
        Self { events, shared: None, threads, parked, gauges }
    }

    pub(super) fn start(
        &mut self,
        shared: Shared,
        ends: BTreeMap<ExecutorId, Ends>,
    ) -> io::Result<()> {
        let shared = &*self.shared.insert(Arc::new(shared));
        let mut old_gauges = std::mem::take(&mut self.gauges);
        self.threads.clear();
        for (id, Ends { doorbell, readers, writers }) in ends {
            let tasks = shared.plan.placement.executors[id].tasks.clone();
            let task_gauges: Vec<_> =
                tasks.clone().map(|t| old_gauges.remove(&t).unwrap_or_default()).collect();
            self.gauges.extend(tasks.clone().zip(task_gauges.clone()));
            let parked = tasks.clone().filter_map(|task| self.parked.remove_entry(&task)).collect();
            let (post, gauges) = (Arc::new(Post::new(doorbell)), Arc::<ExecutorGauges>::default());
            let meters = readers.iter().map(|(from, reader)| {
                (shared.plan.placement.executors[*from].tasks.start, reader.meter())
            });
            let thread = Thread {
                first_task: tasks.start,
                post: post.clone(),
                gauges: gauges.clone(),
                meters: meters.collect(),
                running: true,
            };
            let site =
                Site { shared: shared.clone(), id, post, gauges, task_gauges, readers, writers };
            spawn(site, parked, self.events.clone())?;
            self.threads.insert(id, thread);
        }
        Ok(())
    }

    pub(super) fn ended(&mut self, id: ExecutorId, parked: Vec<(TaskId, Parked)>) {
        self.threads.entry(id).and_modify(|thread| thread.running = false);
        self.parked.extend(parked);
    }

    pub(super) fn any_running(&self) -> bool {
        self.threads.values().any(|thread| thread.running)
    }

    pub(super) fn order(&self, orders: Orders) {
        self.change_orders(|shared| shared.orders.lock().0 = Arc::new(orders));
    }

    pub(super) fn order_rewire(&self, next: &Placement) {
        let moving = self.shared.as_ref().map(|shared| shared.plan.placement.moving(next));
        self.order_exit(Exit::Rewire { moving: moving.unwrap_or_default() });
    }

    pub(super) fn order_exit(&self, exit: Exit) {
        if exit == Exit::Abort {
            self.threads.values().for_each(|thread| thread.post.abort());
        }
        self.change_orders(|shared| shared.orders.lock().1 = Some(exit));
    }

    fn change_orders(&self, change: impl FnOnce(&Shared)) {
        self.shared.as_deref().map(change);
        self.threads.values().for_each(|thread| thread.post.raise(Reason::Orders));
    }

    pub(super) fn stats(&self) -> Stats {
        Stats {
            tasks: self.gauges.iter().map(|(&task, gauges)| (task, gauges.read())).collect(),
            executors: self.threads.values().map(|t| (t.first_task, t.stats())).collect(),
            network: None,
        }
    }

    /// The task that each executor is in that has not ended.
    pub(super) fn stuck(&self) -> Vec<TaskId> {
        let running = self.threads.values().filter(|thread| thread.running);
        running.map(|t| t.gauges.read().call.map_or(t.first_task, |call| call.task)).collect()
    }
}

fn spawn(
    site: Site,
    parked: BTreeMap<TaskId, Parked>,
    events: SyncSender<Event>,
) -> io::Result<()> {
    let (shared, id) = (site.shared.clone(), site.id);
    let executor = &shared.plan.placement.executors[id];
    let (component, task) =
        (executor.component, shared.plan.placement.name_of(executor.tasks.start));
    let thread = thread::Builder::new().name(format!("{}-{}", task.component, task.id));
    let run = move || {
        let launch = &shared.topology.code[component].launch;
        // Tasks' calls are guarded one by one. This is for the rest, such as a message id's `drop`.
        let parked =
            catch_unwind(AssertUnwindSafe(|| launch.run(site, parked))).unwrap_or_else(|panic| {
                let message = panic_message(&*panic);
                shared.reporter.send(&Report::Failed(RunError::Panic { task, message }));
                Vec::new()
            });
        drop(shared);
        let _ = events.send(Event::ExecutorEnded(id, parked));
    };
    thread.spawn(run).map(drop)
}
