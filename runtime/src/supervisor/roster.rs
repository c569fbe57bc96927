//! The coordinator's part that keeps every worker alive.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde_bytes::ByteBuf;

use super::{WorkerId, after, coordinator::Coordinator, host::Order};
use crate::{
    ControlError, RunError, TaskId,
    protocol::{Exit, Hello, Setup, ToWorker, Wiring},
};

/// How long a new process has to reach its topology.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
/// A worker that dies younger than this is in a crash loop.
const GROWN_UP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// To be started at this time.
    Down(Instant),
    /// Started, and not heard from.
    Launching,
    /// It has said hello, and has no placement.
    Bound,
    /// It has been sent the placement.
    Wiring,
    /// It has this many `Report::Ready` still to make: one for each executor, and its own.
    Opening {
        left: usize,
    },
    Running,
    /// It has said goodbye.
    Leaving,
    Gone,
}

pub(super) struct Worker {
    pub(super) id: WorkerId,
    pub(super) stage: Stage,
    pub(super) hello: Option<Hello>,
    born: Instant,
    pub(super) restarts: u32,
    deaths_in_a_row: u32,
    /// How its predecessor ended, until every worker runs again.
    pub(super) mourning: Option<String>,
}

impl Worker {
    pub(super) fn new(number: usize) -> Self {
        let (id, born) = (WorkerId { number, life: 0 }, Instant::now());
        Self {
            id,
            stage: Stage::Down(born),
            hello: None,
            born,
            restarts: 0,
            deaths_in_a_row: 0,
            mourning: None,
        }
    }

    pub(super) fn is_alive(&self) -> bool {
        !matches!(self.stage, Stage::Down(_) | Stage::Gone)
    }

    pub(super) fn listens(&self) -> bool {
        matches!(self.stage, Stage::Bound | Stage::Wiring | Stage::Opening { .. } | Stage::Running)
    }
}

impl Coordinator {
    /// When it is to be started, or to have started.
    pub(super) fn deadline_of(&self, worker: &Worker) -> Option<Instant> {
        let free = self.retired.iter().all(|retired| retired.number != worker.id.number);
        match worker.stage {
            Stage::Down(until) if free => Some(until),
            Stage::Launching => Some(worker.born + LAUNCH_TIMEOUT),
            _ => None,
        }
    }

    pub(super) fn all_running(&self) -> bool {
        let placed = self.workers.get(..self.plan.placement.workers);
        placed.is_some_and(|workers| workers.iter().all(|worker| worker.stage == Stage::Running))
    }

    pub(super) fn tell_all(&mut self, message: &ToWorker) {
        for worker in self.workers.iter().filter(|worker| worker.listens()) {
            self.fleet.order(worker.id, Order::Tell(message.clone()));
        }
    }

    pub(super) fn tell_addresses(&mut self) {
        let addresses = self.workers.iter().map(|worker| worker.hello.as_ref()?.address).collect();
        self.tell_all(&ToWorker::Peers(addresses));
    }

    /// Starts the workers that are due, and gives those that have started their placement.
    pub(super) fn tend_workers(&mut self, now: Instant) {
        if self.workers.is_empty() {
            self.muster();
        }
        for number in 0..self.workers.len() {
            let due =
                self.deadline_of(&self.workers[number]).is_some_and(|deadline| deadline <= now);
            match self.workers[number].stage {
                _ if self.exit.is_some() => {}
                Stage::Down(_) if due => self.spawn(number),
                Stage::Launching if due => {
                    let cause =
                        format!("did not come to its topology's `run` within {LAUNCH_TIMEOUT:?}");
                    self.fail(RunError::Worker { worker: number, cause });
                }
                Stage::Bound if number < self.plan.placement.workers => self.wire(number),
                _ => {}
            }
        }
    }

    fn spawn(&mut self, number: usize) {
        let worker = &mut self.workers[number];
        (worker.id.life, worker.stage, worker.born) =
            (self.memory.count(), Stage::Launching, Instant::now());
        let (config, ports) = (self.settings.config.clone(), self.settings.hosts.ports_of(number));
        let setup = Setup { worker: number, config, ports, secret: self.memory.secret };
        self.fleet.order(worker.id, Order::Spawn(Box::new(setup)));
    }

    pub(super) fn wire(&mut self, number: usize) {
        self.memory.incarnation = self.memory.incarnation.wrapping_add(1);
        let imports = match self.imports_of(number) {
            Ok(imports) => imports,
            Err(error) => return self.fail(error),
        };
        let wiring = Wiring {
            imports,
            placement: self.plan.placement.clone(),
            has_mesh: false,
            incarnation: self.memory.incarnation,
            is_successor: self.workers[number].mourning.is_some(),
            ended: self.memory.ended.clone(),
            orders: self.memory.orders.clone(),
        };
        self.workers[number].stage = Stage::Wiring;
        self.fleet.order(self.workers[number].id, Order::Tell(ToWorker::Wire(Box::new(wiring))));
    }

    /// The state of the tasks that a worker is about to open: what they had in the process that they
    /// are moving from, or else at the last stop.
    fn imports_of(&self, number: usize) -> Result<BTreeMap<TaskId, ByteBuf>, RunError> {
        let (placement, mut imports) = (&self.plan.placement, BTreeMap::new());
        let store = self.store.as_ref().filter(|_| self.workers[number].stage == Stage::Bound);
        for task in placement.tasks_in(number) {
            let state = match store {
                _ if self.has_moved(task) => self.saved.get(&task).cloned().flatten(),
                Some(store) => store.read(placement, task)?,
                None => None,
            };
            imports.extend(state.map(|state| (task, state)));
        }
        Ok(imports)
    }

    pub(super) fn worker_said_hello(&mut self, number: usize, hello: Hello) {
        let ours = self.topology.graph.identity();
        if hello.identity != ours {
            let cause = format!("built another topology: {}, not {ours}", hello.identity);
            return self.worker_failed(number, RunError::Worker { worker: number, cause });
        }
        let worker = &mut self.workers[number];
        worker.hello = Some(hello);
        if worker.stage == Stage::Launching {
            worker.stage = Stage::Bound;
        }
        self.tell_addresses();
    }

    pub(super) fn worker_wired(&mut self, number: usize, version: u32) {
        if version == self.plan.placement.version && self.workers[number].stage == Stage::Wiring {
            let left = self.plan.placement.executors_in(number).count();
            self.workers[number].stage = Stage::Opening { left: left + 1 };
        }
    }

    pub(super) fn part_ready(&mut self, number: usize) {
        let stage = &mut self.workers[number].stage;
        if let Stage::Opening { left } = *stage {
            *stage = if left == 1 { Stage::Running } else { Stage::Opening { left: left - 1 } };
        }
    }

    pub(super) fn worker_failed(&mut self, number: usize, error: RunError) {
        if number >= self.plan.placement.workers && self.is_about_to_rebalance() {
            self.call_off_rebalance(ControlError::CalledOff(error));
        } else {
            self.fail(error);
        }
    }

    pub(super) fn worker_exited(&mut self, number: usize, cause: String) {
        let stage = std::mem::replace(&mut self.workers[number].stage, Stage::Gone);
        let error = RunError::Worker { worker: number, cause: cause.clone() };
        match &self.exit {
            _ if stage == Stage::Leaving => {}
            // Its tasks may not have been saved, or closed.
            Some((Exit::Stop, _)) if self.store.is_some() => self.fail(error),
            Some(_) if self.precious_tasks(number).next().is_some() => self.fail(error),
            Some(_) => {}
            None if !self.memory.started && stage == Stage::Launching => {
                let cause = format!("{cause} before it came to its topology's `run`");
                self.fail(RunError::Worker { worker: number, cause });
            }
            None if !self.memory.started || self.settings.max_restarts == 0 => self.fail(error),
            None => {
                self.call_off_rebalance(ControlError::CalledOff(error));
                if number < self.plan.placement.workers {
                    self.restart(number, cause);
                }
            }
        }
    }

    pub(super) fn restart(&mut self, number: usize, cause: String) {
        let worker = &mut self.workers[number];
        let young = worker.born.elapsed() < GROWN_UP;
        worker.deaths_in_a_row = if young { worker.deaths_in_a_row + 1 } else { 1 };
        let deaths = worker.deaths_in_a_row;
        if deaths > self.settings.max_restarts {
            return self.fail(RunError::CrashLoop { worker: number, deaths, cause });
        }
        let backoff = (FIRST_BACKOFF * (1 << (deaths - 1).min(16))).min(LONGEST_BACKOFF);
        tracing::warn!("worker {number} {cause}; restarting it in {backoff:?}");
        (worker.stage, worker.hello) = (Stage::Down(after(backoff)), None);
        worker.restarts += 1;
        self.mourn(number, cause);
    }

    /// Takes a process off the roster. `order` must make it exit.
    pub(super) fn retire(&mut self, id: WorkerId, order: Order) {
        self.retired.push(id);
        self.fleet.order(id, order);
    }

    pub(super) fn dismiss_workers(&mut self, exit: &Exit) {
        self.tell_all(&ToWorker::Exit(exit.clone()));
        for worker in &mut self.workers {
            if worker.stage == Stage::Launching {
                self.fleet.order(worker.id, Order::Kill);
            }
            if matches!(worker.stage, Stage::Launching | Stage::Down(_)) {
                worker.stage = Stage::Gone;
            }
        }
    }
}
