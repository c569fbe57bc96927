//! One simulated run. At each step it picks one of the things that could happen next, at random.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::{
    log::{Log, describe},
    observer::{Observer, Summary},
    oracle::Violation,
    parts::{Disk, Link, Process, Supervisor},
    scenario::Scenario,
    script::{Act, Fault, random_outage},
    worker::Surroundings,
};
use crate::{
    RunError,
    coordinator::{Event, Output, cluster::LEADER},
    protocol::{Message, Report, Request, WorkerEvent, WorkerId},
    status::State,
};

/// Far more steps than any run needs, to catch one that never lets time pass.
const MOST_STEPS: u64 = 200_000;

/// A mended fault that can be put back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Regression {
    /// The state is stored or removed even after a loss.
    StoresDespiteLoss,
    /// The followers are not told that the run is closing.
    ForgetsClosing,
}

/// Something that can happen now.
#[derive(Clone, Copy)]
enum Step {
    Timeout { host: usize },
    Work { host: usize, process: usize },
    WorkerEvent { host: usize, process: usize },
    Deliver { follower: usize, to: usize },
    Disk,
}

/// The end of a fault that lasts for a while.
#[derive(Debug)]
enum Repair {
    Start { host: usize },
    Resume { worker: WorkerId },
    Reconnect { follower: usize },
    Disk,
}

pub(super) struct World {
    rng: Rng,
    scenario: Scenario,
    regression: Option<Regression>,
    now: Instant,
    /// Indexed by host, and `None` where no supervisor runs.
    supervisors: Vec<Option<Supervisor>>,
    /// Indexed by follower. The leader's entry is unused.
    links: Vec<Link>,
    disk: Disk,
    repairs: Vec<(Instant, Repair)>,
    input_has_ended: bool,
    /// True once a supervisor has exited for good.
    is_ending: bool,
    last_request: u64,
    observer: Observer,
    log: Log,
}

impl World {
    pub(super) fn new(seed: u64, regression: Option<Regression>, keeps_log: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let scenario = Scenario::random(&mut rng);
        let hosts = 0..scenario.deployments.len();
        // Only differences from this time have any effect.
        let now = Instant::now();
        let start = |host| (now + Duration::from_millis(rng.u64(..5)), Repair::Start { host });
        Self {
            repairs: hosts.clone().map(start).collect(),
            supervisors: hosts.clone().map(|_| None).collect(),
            links: hosts.map(|_| Link::default()).collect(),
            disk: Disk::new(&scenario),
            rng,
            scenario,
            regression,
            now,
            input_has_ended: false,
            is_ending: false,
            last_request: 0,
            observer: Observer::new(),
            log: Log::new(keeps_log, now),
        }
    }

    pub(super) fn log(&self) -> &[String] {
        self.log.lines()
    }

    pub(super) fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    /// Returns whether a fault is still in effect.
    pub(super) fn has_outage(&self) -> bool {
        !self.repairs.is_empty()
    }

    /// Stops the supervisors that never heard of the end, and rightly wait for hosts that have gone.
    pub(super) fn stop_stragglers(&mut self) -> Result<(), Violation> {
        for host in 0..self.supervisors.len() {
            let is_unaware = self.supervisors[host].as_ref().is_some_and(|it| !it.knows_of_closing);
            if self.is_ending && is_unaware {
                self.request(host, Request::Stop(None))?;
            }
        }
        Ok(())
    }

    pub(super) fn conclude(&mut self) -> Result<Summary, Violation> {
        if self.supervisors.iter().any(Option::is_some) {
            return Err("the run did not end".to_owned());
        }
        Ok(std::mem::take(&mut self.observer.summary))
    }

    pub(super) fn run_for(&mut self, duration: Duration) -> Result<(), Violation> {
        let until = self.now + duration;
        while self.now < until && (self.step()? || self.skip_time()) {}
        Ok(())
    }

    /// Moves the clock to the next deadline or repair. Returns false if there is none.
    pub(super) fn skip_time(&mut self) -> bool {
        let deadlines = self.supervisors.iter().flatten().filter_map(|it| it.deadline);
        let next = deadlines.chain(self.repairs.iter().map(|&(at, _)| at)).min();
        self.now = self.now.max(next.unwrap_or(self.now));
        next.is_some()
    }

    /// Returns false if nothing can happen until more time has passed.
    pub(super) fn step(&mut self) -> Result<bool, Violation> {
        if let Some(index) = self.repairs.iter().position(|&(at, _)| at <= self.now) {
            let (_, repair) = self.repairs.remove(index);
            self.repair(repair)?;
            return Ok(true);
        }
        let steps = self.possible_steps();
        let Some(&step) = self.rng.choice(&steps) else { return Ok(false) };
        self.now += Duration::from_micros(self.rng.u64(..500));
        self.observer.summary.steps += 1;
        if self.observer.summary.steps > MOST_STEPS {
            return Err("the run did not end, and never came to rest".to_owned());
        }
        match step {
            Step::Timeout { host } => self.dispatch(host, Event::Timeout)?,
            Step::Work { host, process } => self.step_worker(host, process)?,
            Step::WorkerEvent { host, process } => {
                let processes = &mut self.supervisors[host].as_mut().unwrap().processes;
                let id = processes[process].id;
                let event = processes[process].next_event();
                if let WorkerEvent::Exited(_) = event {
                    processes.remove(process);
                }
                self.dispatch(host, Event::Worker(id, event))?;
            }
            Step::Deliver { follower, to } => self.deliver(follower, to)?,
            Step::Disk => {
                let command = self.disk.commands.pop_front().unwrap();
                let event = self.disk.execute(command, &self.scenario)?;
                let leader = self.supervisors[LEADER].as_mut().unwrap();
                leader.has_changed_state |= matches!(event, Event::StateStored(Ok(())));
                self.dispatch(LEADER, event)?;
            }
        }
        Ok(true)
    }

    fn possible_steps(&self) -> Vec<Step> {
        let mut steps = Vec::with_capacity(16);
        for host in 0..self.supervisors.len() {
            let Some(supervisor) = &self.supervisors[host] else { continue };
            if supervisor.deadline.is_some_and(|deadline| deadline <= self.now) {
                steps.push(Step::Timeout { host });
            }
            for (process, state) in supervisor.processes.iter().enumerate() {
                if state.can_step() {
                    steps.push(Step::Work { host, process });
                }
                if state.has_event() {
                    steps.push(Step::WorkerEvent { host, process });
                }
            }
            let link = &self.links[host];
            if link.is_connected && !link.to_leader.is_empty() {
                steps.push(Step::Deliver { follower: host, to: LEADER });
            }
            if link.is_connected && !link.to_follower.is_empty() {
                steps.push(Step::Deliver { follower: host, to: host });
            }
        }
        if self.disk.stalls == 0 && !self.disk.commands.is_empty() {
            steps.push(Step::Disk);
        }
        steps
    }

    fn step_worker(&mut self, host: usize, index: usize) -> Result<(), Violation> {
        let process = &mut self.supervisors[host].as_mut().unwrap().processes[index];
        let mut around = Surroundings {
            scenario: &self.scenario,
            oracle: self.observer.oracle(process.model.run),
            checkpoints: &mut self.disk.checkpoints,
            disk_fails: &mut self.disk.fails_next,
            input_has_ended: self.input_has_ended,
            sent_marker: None,
        };
        process.is_idle = !process.model.step(self.rng.bool(), &mut around)?;
        if process.model.has_exited {
            process.end(false);
        }
        if let Some(marker) = around.sent_marker {
            for process in self.processes() {
                process.model.receive_marker(marker);
                process.is_idle = false;
            }
        }
        Ok(())
    }

    fn processes(&mut self) -> impl Iterator<Item = &mut Process> {
        self.supervisors.iter_mut().flatten().flat_map(|supervisor| &mut supervisor.processes)
    }

    fn deliver(&mut self, follower: usize, to: usize) -> Result<(), Violation> {
        let Some(mut packet) = self.links[follower].lane_to(to).pop_front() else { return Ok(()) };
        if let Message::Replicate(state) = &mut packet.message
            && self.regression == Some(Regression::ForgetsClosing)
        {
            state.run.closing = None;
        }
        let host = if to == LEADER { follower } else { LEADER };
        self.dispatch(to, Event::Received { host, packet })
    }

    /// Gives a host's supervisor an event, if it is running, and carries out its outputs.
    fn dispatch(&mut self, host: usize, event: Event) -> Result<(), Violation> {
        self.log.add(self.now, || format!("host {host} gets {}", describe(&event)));
        let Some(supervisor) = &mut self.supervisors[host] else { return Ok(()) };
        self.observer.see_event(host, supervisor, &event);
        supervisor.machine.handle(event, self.now);
        supervisor.deadline = supervisor.machine.deadline();
        while let Some(output) = supervisor.machine.poll_output() {
            self.observer.see_output(
                host,
                supervisor,
                &output,
                &self.scenario,
                &self.disk.checkpoints,
            )?;
            match output {
                Output::Command(id, command) => supervisor.execute(id, command)?,
                Output::Send { host: to, packet } => {
                    self.links[host.max(to)].lane_to(to).push_back(packet);
                }
                Output::Store(command) => self.disk.commands.push_back(command),
                Output::Reply(..) | Output::ReportLoss(_) => {}
                Output::End(outcome) => {
                    let outcome = outcome.map(|status| status.state);
                    self.log.add(self.now, || format!("host {host} ends with {outcome:?}"));
                    if outcome == Ok(State::Left) {
                        self.schedule(Repair::Start { host });
                    } else {
                        self.is_ending = true;
                    }
                    return self.remove_supervisor(host, true);
                }
            }
        }
        Ok(())
    }

    /// Ends a supervisor and its workers. One that `flushes` loses no message on a working link.
    fn remove_supervisor(&mut self, host: usize, flushes: bool) -> Result<(), Violation> {
        self.supervisors[host] = None;
        self.observer.see_exit(host);
        if host == LEADER {
            // The disk may or may not complete what it had begun.
            if let Some(command) = self.disk.commands.pop_front().filter(|_| self.rng.bool()) {
                self.disk.execute(command, &self.scenario)?;
            }
            self.disk.checkpoints.change_leader();
            self.disk.commands.clear();
        }
        for follower in (1..self.links.len()).filter(|&it| host == LEADER || host == it) {
            let peer = if host == LEADER { follower } else { LEADER };
            let arriving = self.links[follower].lose_messages(host, peer, flushes, &mut self.rng);
            for _ in 0..arriving {
                self.deliver(follower, peer)?;
            }
        }
        self.update_links()
    }

    /// Tells the supervisors of the connections that have been made or have broken.
    fn update_links(&mut self) -> Result<(), Violation> {
        for follower in 1..self.links.len() {
            let both_run =
                self.supervisors[LEADER].is_some() && self.supervisors[follower].is_some();
            let link = &mut self.links[follower];
            let connected = both_run && link.cuts == 0;
            if std::mem::replace(&mut link.is_connected, connected) != connected {
                self.dispatch(LEADER, Event::Link { host: follower, connected })?;
                let connected = self.links[follower].is_connected;
                self.dispatch(follower, Event::Link { host: LEADER, connected })?;
            }
        }
        Ok(())
    }

    fn request(&mut self, host: usize, request: Request) -> Result<(), Violation> {
        let Some(supervisor) = &mut self.supervisors[host] else { return Ok(()) };
        self.last_request += 1;
        supervisor.unanswered.insert(self.last_request);
        self.observer.see_request(&request, self.has_outage() || self.is_ending);
        self.dispatch(host, Event::Request(self.last_request, request))
    }

    pub(super) fn perform(&mut self, act: Act) -> Result<(), Violation> {
        self.log.add(self.now, || format!("the script has {act:?}"));
        match act {
            Act::Request(request) => {
                let host = self.rng.usize(..self.supervisors.len());
                self.request(host, request)
            }
            Act::EndInput => {
                self.input_has_ended = true;
                for process in self.processes() {
                    process.is_idle = false;
                }
                Ok(())
            }
            Act::Fault(fault) => {
                self.observer.see_fault(fault);
                self.inject(fault)
            }
        }
    }

    /// Does nothing if there is nothing for the fault to hit.
    fn inject(&mut self, fault: Fault) -> Result<(), Violation> {
        match (fault, self.rng.choice(1..self.links.len())) {
            (Fault::KillLeader, _) => return self.kill_supervisor(LEADER),
            (Fault::KillFollower, Some(follower)) => return self.kill_supervisor(follower),
            (Fault::CutLink, Some(follower)) => {
                self.links[follower].cuts += 1;
                self.schedule(Repair::Reconnect { follower });
                return self.update_links();
            }
            (Fault::KillFollower | Fault::CutLink, None) => {}
            (Fault::StallDisk, _) => {
                self.disk.stalls += 1;
                self.schedule(Repair::Disk);
            }
            (Fault::FailDisk, _) => self.disk.fails_next = true,
            _ => self.inject_into_worker(fault),
        }
        Ok(())
    }

    fn inject_into_worker(&mut self, fault: Fault) {
        let count = self.processes().filter(|process| process.is_alive()).count();
        let Some(index) = self.rng.choice(0..count) else { return };
        let processes = self.supervisors.iter_mut().flatten().flat_map(|it| &mut it.processes);
        let process = processes.filter(|process| process.is_alive()).nth(index).unwrap();
        let deployment = &self.scenario.deployments[LEADER];
        let worker = process.id;
        match (fault, process.model.working_task()) {
            (Fault::KillWorker, _) => process.end(true),
            (Fault::CrashWorker, _) => process.end(false),
            (Fault::PauseWorker, _) => {
                process.paused = true;
                self.schedule(Repair::Resume { worker });
            }
            (Fault::FailTask, _) => {
                let task = deployment.placement.name_of(1);
                let error = RunError::Task { task, cause: "failed".into() };
                process.model.reports.push_back(Report::Failed(error));
            }
            (Fault::DropTuple, Some(task)) if !deployment.is_exactly_once() => {
                self.observer.oracle(process.model.run).drop_tuple();
                process
                    .model
                    .reports
                    .push_back(Report::Dropped(deployment.placement.name_of(task)));
            }
            _ => {}
        }
    }

    fn kill_supervisor(&mut self, host: usize) -> Result<(), Violation> {
        if self.supervisors[host].is_none() {
            return Ok(());
        }
        self.schedule(Repair::Start { host });
        self.remove_supervisor(host, false)
    }

    fn schedule(&mut self, repair: Repair) {
        self.repairs.push((self.now + random_outage(&mut self.rng), repair));
    }

    fn repair(&mut self, repair: Repair) -> Result<(), Violation> {
        self.log.add(self.now, || format!("{repair:?}"));
        match repair {
            Repair::Start { host } => {
                let is_faulty = self.regression == Some(Regression::StoresDespiteLoss);
                let supervisor =
                    Supervisor::new(host, &self.scenario, is_faulty, &mut self.rng, self.now);
                self.supervisors[host] = Some(supervisor);
                self.request(host, Request::AwaitStart)?;
            }
            Repair::Resume { worker } => {
                if let Some(process) = self.processes().find(|process| process.id == worker) {
                    process.paused = false;
                }
            }
            Repair::Reconnect { follower } => self.links[follower].cuts -= 1,
            Repair::Disk => self.disk.stalls -= 1,
        }
        self.update_links()
    }
}
