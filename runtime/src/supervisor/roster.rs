//! The coordinator's part that keeps every worker alive.

use std::time::{Duration, Instant};

use super::{WorkerId, after, coordinator::Coordinator, host::Order};
use crate::{
    ControlError, RunError,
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
    /// This many of its executors are still opening their tasks.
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
    /// How its predecessor ended, until it runs itself.
    mourning: Option<String>,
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

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.stage {
            Stage::Down(until) => Some(until),
            Stage::Launching => Some(self.born + LAUNCH_TIMEOUT),
            _ => None,
        }
    }
}

impl Coordinator {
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
            let due = self.workers[number].deadline().is_some_and(|deadline| deadline <= now);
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
        let placement = self.plan.placement.clone();
        let wiring = Wiring {
            imports: self
                .rebalancing
                .as_ref()
                .map(|r| r.imports_of(&placement, number))
                .unwrap_or_default(),
            placement,
            has_mesh: false,
            incarnation: self.memory.incarnation,
            is_successor: self.workers[number].mourning.is_some(),
            ended: self.memory.ended.clone(),
            orders: self.memory.orders.clone(),
        };
        self.workers[number].stage = Stage::Wiring;
        self.fleet.order(self.workers[number].id, Order::Tell(ToWorker::Wire(Box::new(wiring))));
    }

    pub(super) fn worker_said_hello(&mut self, number: usize, hello: Hello) {
        let ours = self.topology.0.identity();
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
            self.executor_ready(number);
        }
    }

    pub(super) fn executor_ready(&mut self, number: usize) {
        let worker = &mut self.workers[number];
        match worker.stage {
            Stage::Opening { left: 1 } => {
                worker.stage = Stage::Running;
                if let Some(cause) = worker.mourning.take() {
                    self.count_untracked_losses(number, &cause);
                    // More may have been sent before the senders knew.
                    self.fail_roots_through(number);
                }
            }
            Stage::Opening { left } => worker.stage = Stage::Opening { left: left - 1 },
            _ => {}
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
            Some((Exit::Stop, _)) => self.fail(error),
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
        worker.mourning = Some(cause.clone());

        let components = &self.topology.0.components;
        let precious = self.plan.placement.executors_in(number).find_map(|(_, executor)| {
            let mut tasks = executor.tasks.clone().filter(|task| !self.memory.ended.contains(task));
            tasks.next().filter(|_| !components[executor.component].replaceable)
        });
        if let Some(task) = precious.map(|task| self.plan.placement.name_of(task)) {
            self.lose(format!("worker {number} {cause}, and the state of {task} went with it"));
        }
        self.fail_roots_through(number);
        self.restart_drain(number);
        self.census.forget(number);
    }

    fn fail_roots_through(&mut self, number: usize) {
        for (_, executor) in self.plan.placement.executors_in(number) {
            for spout in self.topology.0.spouts_above(executor.component) {
                *self.memory.orders.deaths.entry(spout).or_default() += 1;
            }
        }
    }

    fn count_untracked_losses(&mut self, number: usize, cause: &str) {
        let graph = &self.topology.0;
        let components =
            self.plan.placement.executors_in(number).map(|(_, executor)| executor.component);
        let mut senders = components.flat_map(|own| graph.sources(own).into_iter().chain([own]));
        let sender = senders.find(|sender| self.memory.untracked.contains(sender));
        drop(senders);
        if let Some(name) = sender.map(|sender| graph.components[sender].name.clone()) {
            self.lose(format!(
                "worker {number} {cause}, perhaps with untracked tuples of {name:?}"
            ));
        }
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
