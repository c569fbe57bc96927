//! A model of a worker process. It speaks the real protocol, and does one small thing in each step,
//! so that a fault can fall between any two.

use std::collections::{BTreeMap, VecDeque};

use super::{
    checkpoints::{Attempt, Checkpoints, Progress},
    oracle::{self, Oracle, RunId, Violation},
    scenario::Scenario,
};
use crate::{
    RunError,
    ids::{ExecutorId, TaskId},
    plan::Placement,
    protocol::{
        Action, Exit, FileSummary, Hello, Orders, Quiet, Report, Round, Stats, ToWorker, Wiring,
    },
};

pub(super) fn disk_error() -> RunError {
    RunError::State { path: "simulated".into(), cause: "the disk failed".into() }
}

/// A round's marker, which an executor sends to the others.
#[derive(Clone, Copy)]
pub(super) struct Marker {
    run: RunId,
    version: u32,
    from: ExecutorId,
    round: u64,
}

/// What a worker can see and touch during a step.
pub(super) struct Surroundings<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) oracle: &'a mut Oracle,
    pub(super) checkpoints: &'a mut Checkpoints,
    /// True if the next write is to fail.
    pub(super) disk_fails: &'a mut bool,
    pub(super) input_has_ended: bool,
    pub(super) sent_marker: Option<Marker>,
}

struct Task {
    count: u64,
    ended: bool,
    /// True while a spout task has roots that only a flush will settle.
    has_pending: bool,
}

#[derive(Default)]
struct Executor {
    is_open: bool,
    /// True if it has yet to work under the current orders.
    has_work: bool,
    sent_marker: u64,
    marked: u64,
    reported: Option<Quiet>,
    /// A checkpoint, and the snapshots for it that have not been written yet.
    unwritten: Option<(u64, Vec<(TaskId, Progress)>)>,
}

pub(super) struct ModelWorker {
    number: usize,
    pub(super) run: RunId,
    pub(super) inbox: VecDeque<ToWorker>,
    /// What has been reported, and not yet read by the supervisor.
    pub(super) reports: VecDeque<Report>,
    pub(super) has_exited: bool,
    said_hello: bool,
    wiring: Option<Box<Wiring>>,
    exit: Option<Exit>,
    tasks: BTreeMap<TaskId, Task>,
    executors: BTreeMap<ExecutorId, Executor>,
    /// The last marker from each executor.
    markers: BTreeMap<ExecutorId, u64>,
}

impl ModelWorker {
    pub(super) fn new(number: usize, run: RunId) -> Self {
        Self {
            number,
            run,
            inbox: VecDeque::new(),
            reports: VecDeque::new(),
            has_exited: false,
            said_hello: false,
            wiring: None,
            exit: None,
            tasks: BTreeMap::new(),
            executors: BTreeMap::new(),
            markers: BTreeMap::new(),
        }
    }

    /// Returns a task that is taking tuples, if there is one.
    pub(super) fn working_task(&self) -> Option<TaskId> {
        let is_active = self.wiring.as_ref()?.orders.active && self.exit.is_none();
        self.tasks.iter().find(|(_, task)| is_active && !task.ended).map(|(&id, _)| id)
    }

    pub(super) fn receive_marker(&mut self, marker: Marker) {
        let version = self.wiring.as_ref().map(|wiring| wiring.placement.version);
        if marker.run == self.run && version == Some(marker.version) {
            self.markers.insert(marker.from, marker.round);
        }
    }

    /// Does one thing, and returns false if there was nothing to do. If `reads_first` is false, the
    /// executors act before the next message is read.
    pub(super) fn step(
        &mut self,
        reads_first: bool,
        around: &mut Surroundings<'_>,
    ) -> Result<bool, Violation> {
        if !self.said_hello {
            self.said_hello = true;
            let identity = around.scenario.identity.clone();
            self.reports.push_back(Report::Hello(Hello { identity, pid: 1, address: None }));
            return Ok(true);
        }
        if (!reads_first || self.inbox.is_empty()) && self.step_executors(around)? {
            return Ok(true);
        }
        let Some(message) = self.inbox.pop_front() else { return Ok(false) };
        match message {
            ToWorker::Setup(_) | ToWorker::Peers(_) => {}
            ToWorker::Poll => self.reports.push_back(Report::Stats(Stats::default())),
            ToWorker::Exit(exit) => self.exit = Some(exit),
            ToWorker::Wire(wiring) => self.rewire(wiring),
            ToWorker::Orders(orders) => {
                if let Some(wiring) = &mut self.wiring {
                    wiring.orders = orders;
                }
                for executor in self.executors.values_mut() {
                    executor.has_work = true;
                }
            }
        }
        Ok(true)
    }

    fn rewire(&mut self, wiring: Box<Wiring>) {
        let placement = &wiring.placement;
        self.tasks.retain(|&task, _| placement.executor_of(task).worker == self.number);
        let executors = placement.executors_in(self.number);
        self.executors = executors.map(|(id, _)| (id, Executor::default())).collect();
        self.markers.clear();
        self.reports.extend([Report::Wired { version: placement.version }, Report::Ready]);
        self.wiring = Some(wiring);
    }

    fn step_executors(&mut self, around: &mut Surroundings<'_>) -> Result<bool, Violation> {
        if self.exit.is_some() {
            self.close_next_task(around.scenario);
            return Ok(true);
        }
        let Some(wiring) = &self.wiring else { return Ok(false) };
        for (&id, executor) in &mut self.executors {
            let mut step = ExecutorStep {
                id,
                executor,
                wiring,
                run: self.run,
                tasks: &mut self.tasks,
                markers: &self.markers,
                reports: &mut self.reports,
                around,
            };
            if step.take()? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close_next_task(&mut self, scenario: &Scenario) {
        match self.tasks.pop_first() {
            Some((id, task)) if self.exit == Some(Exit::Stop) => {
                self.reports.push_back(save(id, &task, scenario));
            }
            Some(_) => {}
            None => {
                self.reports.push_back(Report::Bye { stats: Stats::default(), stuck: Vec::new() });
                self.has_exited = true;
            }
        }
    }
}

fn save(id: TaskId, task: &Task, scenario: &Scenario) -> Report {
    Report::Saved { task: id, state: scenario.tasks_save.then(|| oracle::encode(task.count)) }
}

/// One executor's turn.
struct ExecutorStep<'a, 'b> {
    id: ExecutorId,
    executor: &'a mut Executor,
    wiring: &'a Wiring,
    run: RunId,
    tasks: &'a mut BTreeMap<TaskId, Task>,
    markers: &'a BTreeMap<ExecutorId, u64>,
    reports: &'a mut VecDeque<Report>,
    around: &'a mut Surroundings<'b>,
}

impl<'a> ExecutorStep<'a, '_> {
    fn placement(&self) -> &'a Placement {
        &self.wiring.placement
    }

    fn task_ids(&self) -> std::ops::Range<TaskId> {
        self.placement().executors[self.id].tasks.clone()
    }

    fn component(&self) -> usize {
        self.placement().executors[self.id].component
    }

    fn is_spout(&self) -> bool {
        self.component() == 0
    }

    /// Returns false if the executor had nothing to do.
    fn take(&mut self) -> Result<bool, Violation> {
        let orders = &self.wiring.orders;
        if !self.executor.is_open {
            self.open()?;
            return Ok(true);
        }
        if let Some(setup) = &self.wiring.checkpoints {
            for task in self.task_ids() {
                self.progress(task)?;
                self.around.checkpoints.tell(task, orders.committed)?;
            }
            if let Some((checkpoint, snapshots)) = self.executor.unwritten.take() {
                self.write(setup.token, checkpoint, &snapshots);
                return Ok(true);
            }
        }
        if let Some(round) = orders.round.as_ref().filter(|it| it.number > self.executor.marked)
            && self.take_part(round)?
        {
            return Ok(true);
        }
        if orders.barrier().is_some() {
            return Ok(false);
        }
        if orders.active && !orders.halted {
            if std::mem::take(&mut self.executor.has_work) {
                self.work()?;
            }
            if self.is_spout() && self.around.input_has_ended {
                for (_, task) in self.tasks.range_mut(self.task_ids()) {
                    task.ended = true;
                }
            }
        }
        Ok(self.is_spout() && self.report_quiescence(orders))
    }

    fn attempt(&self) -> Attempt {
        (self.run, self.placement().version)
    }

    /// Returns a task's progress, if the run takes checkpoints.
    fn progress(&mut self, task: TaskId) -> Result<Option<&mut Progress>, Violation> {
        let attempt = self.attempt();
        let progress =
            self.wiring.checkpoints.as_ref().map(|_| self.around.checkpoints.task(attempt, task));
        progress.transpose()
    }

    fn write(&mut self, token: u64, checkpoint: u64, snapshots: &[(TaskId, Progress)]) {
        let mut files = Err(disk_error());
        if !std::mem::take(self.around.disk_fails) {
            for &(task, progress) in snapshots {
                self.around.checkpoints.write((token, checkpoint), self.attempt(), task, progress);
            }
            files = Ok(self.task_ids().map(|task| (task, FileSummary::default())).collect());
        }
        self.reports.push_back(Report::Stored { executor: self.id, checkpoint, files });
    }

    fn take_snapshots(&mut self, checkpoint: u64) -> Result<(), Violation> {
        let mut snapshots = Vec::new();
        for task in self.task_ids() {
            snapshots.extend(self.progress(task)?.map(|progress| (task, *progress)));
        }
        self.executor.unwritten = Some((checkpoint, snapshots));
        Ok(())
    }

    fn last_call(&mut self, task: TaskId) -> Result<(), Violation> {
        let Some(progress) = self.progress(task)? else {
            return self.around.oracle.last_call(task);
        };
        if std::mem::replace(&mut progress.had_last_call, true) {
            return Err(format!("task {task} got its last call twice"));
        }
        Ok(())
    }

    fn open(&mut self) -> Result<(), Violation> {
        let deployment = &self.around.scenario.deployments[0];
        for id in self.task_ids() {
            if let Some(setup) = &self.wiring.checkpoints {
                let count = self.around.checkpoints.open(self.attempt(), id, setup)?;
                let ended = self.wiring.ended.contains(&id);
                self.tasks.insert(id, Task { count, ended, has_pending: false });
            }
            self.tasks.entry(id).or_insert_with(|| {
                let count = self.wiring.imports.get(&id).map_or(0, oracle::decode);
                let ended = self.wiring.ended.contains(&id);
                if !deployment.component_of(id).replaceable && !ended {
                    self.around.oracle.open(id, count);
                }
                Task { count, ended, has_pending: false }
            });
        }
        self.executor.is_open = true;
        self.executor.has_work = true;
        self.reports.push_back(Report::Ready);
        Ok(())
    }

    fn work(&mut self) -> Result<(), Violation> {
        let takes_checkpoints = self.wiring.checkpoints.is_some();
        let leaves_pending =
            self.is_spout() && self.around.scenario.bolts_keep && !takes_checkpoints;
        let attempt = self.attempt();
        for (&id, task) in self.tasks.range_mut(self.task_ids()).filter(|(_, task)| !task.ended) {
            task.count += 1;
            task.has_pending = leaves_pending;
            self.around.oracle.work(id);
            if takes_checkpoints {
                self.around.checkpoints.task(attempt, id)?.count = task.count;
            }
        }
        Ok(())
    }

    fn report_quiescence(&mut self, orders: &Orders) -> bool {
        let all = |test: fn(&Task) -> bool| self.tasks.range(self.task_ids()).all(|it| test(it.1));
        let finished = all(|task| task.ended);
        let quiet = Quiet { phase: orders.phase, finished, settled: all(|task| !task.has_pending) };
        let is_news = (finished || orders.halted) && self.executor.reported != Some(quiet);
        if is_news {
            self.executor.reported = Some(quiet);
            self.reports.push_back(Report::Quiet { executor: self.id, quiet });
        }
        is_news
    }

    /// A spout sends its marker first, and is done when every bolt has passed it on. A bolt acts
    /// when it has the marker from all its sources.
    fn take_part(&mut self, round: &Round) -> Result<bool, Violation> {
        if self.is_spout() && self.executor.sent_marker != round.number {
            self.send_marker(round.number);
            return Ok(true);
        }
        let own = self.component();
        let is_awaited = |component| if own == 0 { component > 0 } else { component == own - 1 };
        let mut executors = self.placement().executors.iter().enumerate();
        let is_missing = |id| self.markers.get(&id) != Some(&round.number);
        if executors.any(|(id, executor)| is_awaited(executor.component) && is_missing(id)) {
            return Ok(false);
        }

        if !self.is_spout() && !matches!(round.action, Action::Barrier { .. }) {
            self.work()?;
        }
        if let Action::Checkpoint(checkpoint) = round.action {
            self.take_snapshots(checkpoint)?;
        }
        for id in self.task_ids() {
            let task = self.tasks.get_mut(&id).expect("the executor is open");
            match &round.action {
                Action::Flush(_) => task.has_pending = false,
                Action::Finish(_) if own > 0 => {
                    if !std::mem::replace(&mut task.ended, true) {
                        self.last_call(id)?;
                    }
                    self.around.oracle.pass_finish_round(id, round.number);
                }
                Action::Barrier { moving } if moving.contains(&id) => {
                    self.reports.push_back(save(id, task, self.around.scenario));
                }
                _ => {}
            }
        }
        self.executor.marked = round.number;
        self.reports.push_back(Report::Marked { executor: self.id, round: round.number });
        if !self.is_spout() {
            self.send_marker(round.number);
        }
        Ok(true)
    }

    fn send_marker(&mut self, round: u64) {
        self.executor.sent_marker = round;
        let version = self.placement().version;
        self.around.sent_marker = Some(Marker { run: self.run, version, from: self.id, round });
    }
}
