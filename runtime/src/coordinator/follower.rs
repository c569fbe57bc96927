//! The supervisor of a host other than the first.
//!
//! It passes the leader's commands to its workers, and their events and its clients' requests to
//! the leader. It also keeps what a new leader needs to take the run over.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    closing::ABORT_TIMEOUT,
    cluster::LEADER,
    deployment::Deployment,
    history::History,
    machine::{Event, Output, RequestId, StateMachine},
    recovery,
    stats::{StatsCollector, StatusRequests},
    status::StatusSources,
    time::{Uptime, after, earliest},
};
use crate::{
    ControlError, RunError,
    config::{Value, keys},
    plan::Settings,
    protocol::{
        CHECKPOINT_TIMEOUT, Hello, HostCommand, Join, Message, Outcome, Packet, ReplicatedState,
        Report, Request, RunRecord, Setup, ToWorker, Token, WorkerEvent, WorkerId,
    },
    status::{State, Status},
};

/// How long the leader has to answer, beyond what the request itself may take.
const LEADER_TIMEOUT: Duration = Duration::from_secs(5);

/// A request that has been passed to the leader, or waits for one.
struct Forwarded {
    request: Request,
    deadline: Option<Instant>,
}

pub(crate) struct Follower {
    /// This host's own settings. The deployment has the leader's, once a worker has been started.
    settings: Arc<Settings>,
    deployment: Deployment,
    /// The leader whose settings the deployment has.
    settings_from: Option<Token>,
    token: Token,
    /// The leader that this follower has joined.
    leader: Option<Token>,
    /// Since when there has been no connection to the leading host.
    disconnected_at: Option<Instant>,
    /// The highest term that any leader may have used.
    term: u32,
    state: Option<ReplicatedState>,
    uptime: Option<Uptime>,
    /// By the worker's number.
    histories: BTreeMap<usize, History>,
    /// The workers whose metrics the leader is waiting for.
    polled_by_leader: BTreeSet<usize>,
    stats: StatsCollector,
    status_requests: StatusRequests<RequestId>,
    forwarded: BTreeMap<RequestId, Forwarded>,
    /// When to exit without the leader, after a stop or an abort was asked for on this host.
    stop_deadline: Option<Instant>,
    has_ended: bool,
    outputs: VecDeque<Output>,
}

impl StateMachine for Follower {
    fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::Worker(id, event) => self.handle_worker_event(id, event, now),
            Event::Request(id, request) => self.handle_request(id, request, now),
            Event::Received { packet, .. } => self.handle_packet(packet, now),
            Event::Link { connected: true, .. } => self.disconnected_at = None,
            Event::Link { .. } => self.disconnected_at = self.disconnected_at.or(Some(now)),
            Event::Failed(error) => self.exit(Err(error)),
            Event::Timeout
            | Event::StateLoaded(..)
            | Event::StateStored(_)
            | Event::CheckpointCommitted(_)
            | Event::CheckpointCopied(_) => {}
        }
        if !self.has_ended {
            self.advance(now);
        }
    }

    fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    fn deadline(&self) -> Option<Instant> {
        let requests = self.forwarded.values().map(|forwarded| forwarded.deadline);
        earliest(requests.chain([self.give_up_at(), self.status_requests.deadline()]))
    }
}

impl Follower {
    /// `token` must be random.
    pub(crate) fn new(deployment: Deployment, token: Token, now: Instant) -> Self {
        let packet = Packet { from: token, to: None, message: Message::Hello };
        Self {
            settings: deployment.settings.clone(),
            deployment,
            settings_from: None,
            token,
            leader: None,
            disconnected_at: Some(now),
            term: 0,
            state: None,
            uptime: None,
            histories: BTreeMap::new(),
            polled_by_leader: BTreeSet::new(),
            stats: StatsCollector::default(),
            status_requests: StatusRequests::new(),
            forwarded: BTreeMap::new(),
            stop_deadline: None,
            has_ended: false,
            outputs: VecDeque::from([Output::Send { host: LEADER, packet }]),
        }
    }

    fn run(&self) -> Option<&RunRecord> {
        self.state.as_ref().map(|state| &state.run)
    }

    fn handle_packet(&mut self, packet: Packet, now: Instant) {
        let is_from_leader = self.leader == Some(packet.from);
        let result = match packet.message {
            Message::Hello if !is_from_leader => return self.join(packet.from),
            _ if !is_from_leader || packet.to != Some(self.token) => return,
            Message::Replicate(state) => self.handle_state(*state, now),
            Message::Command(id, command) => self.handle_command(id, command),
            Message::Response(id, response) => {
                if self.forwarded.remove(&id).is_some() {
                    self.outputs.push_back(Output::Reply(id, response));
                }
                return;
            }
            Message::End(outcome) => return self.exit(*outcome),
            _ => return,
        };
        if let Err(error) = result {
            self.exit(Err(error));
        }
    }

    /// Joins a new leader, and asks it what the last one left unanswered.
    fn join(&mut self, leader: Token) {
        self.leader = Some(leader);
        self.polled_by_leader.clear();
        let workers = self.histories.values().map(|it| (it.id(), it.events().to_vec())).collect();
        let join = Join { term: self.term, state: self.state.clone(), workers };
        self.send(Message::Join(Box::new(join)));
        // This leader may use its term and die before it has replicated anything.
        self.term += 1;
        let requests = self.forwarded.iter().map(|(&id, it)| (id, it.request.clone()));
        for (id, request) in requests.collect::<Vec<_>>() {
            self.send(Message::Request(id, request));
        }
    }

    fn handle_state(&mut self, state: ReplicatedState, now: Instant) -> Result<(), RunError> {
        let run = &state.run;
        if run.placement != self.deployment.placement {
            self.deployment = self.deployment.with_placement((*run.placement).clone())?;
            self.stats.forget_executors();
        }
        let knew_of_loss = self.run().is_some_and(|run| run.recovery.lost.is_some());
        if let Some(loss) = run.recovery.lost.as_ref().filter(|_| !knew_of_loss) {
            self.outputs.push_back(Output::ReportLoss(loss.clone()));
        }
        self.term = self.term.max(state.term);
        self.uptime = run.started.then(|| Uptime::new(state.uptime, now));
        self.state = Some(state);
        Ok(())
    }

    fn handle_command(&mut self, id: WorkerId, mut command: HostCommand) -> Result<(), RunError> {
        match &mut command {
            HostCommand::Spawn(setup) => {
                self.adopt_config(setup)?;
                self.histories.insert(id.number, History::new(id, Vec::new()));
            }
            HostCommand::Tell(ToWorker::Poll) => {
                self.polled_by_leader.insert(id.number);
            }
            HostCommand::Tell(_) | HostCommand::Kill => {}
        }
        self.outputs.push_back(Output::Command(id, command));
        Ok(())
    }

    /// Workers get the leader's configuration, except for the keys that differ from host to host.
    fn adopt_config(&mut self, setup: &mut Setup) -> Result<(), RunError> {
        for key in [keys::HOST, keys::TLS_DIR] {
            let own = self.settings.config.value(key).cloned().unwrap_or(Value::Null);
            setup.config = std::mem::take(&mut setup.config).set(key, own);
        }
        if self.settings_from != self.leader {
            let Deployment { graph, placement, .. } = &self.deployment;
            let settings = Arc::new(Settings::new(graph, &setup.config)?);
            self.deployment = Deployment::new(graph.clone(), settings, (**placement).clone())?;
            self.settings_from = self.leader;
        }
        Ok(())
    }

    fn handle_worker_event(&mut self, id: WorkerId, event: WorkerEvent, now: Instant) {
        if let Some(history) = self.histories.get_mut(&id.number).filter(|it| it.id() == id) {
            history.record(&event);
            match &event {
                WorkerEvent::Report(Report::Stats(stats)) => {
                    self.stats.record(id.number, stats.clone(), &self.deployment, now);
                    // Answers to this host's own polls would pile up while the leader is away.
                    if !self.polled_by_leader.remove(&id.number) {
                        return;
                    }
                }
                WorkerEvent::Exited(_) => self.stats.forget_worker(id.number),
                WorkerEvent::Report(_) => {}
            }
        }
        self.send(Message::Event(id, event));
    }

    fn handle_request(&mut self, id: RequestId, request: Request, now: Instant) {
        let allow = |duration: Duration| Some(after(now, duration.saturating_add(LEADER_TIMEOUT)));
        let stop_timeout = self.settings.stop_timeout;
        let (deadline, stop_deadline) = match &request {
            Request::HostStatus => {
                self.stats.refresh(self.histories.keys().copied(), now);
                return self.status_requests.push(id, now);
            }
            Request::Terminate if self.can_leave() => {
                self.outputs.push_back(Output::Reply(id, Ok(None)));
                return self.exit(Ok(Status { state: State::Left, ..self.status(now) }));
            }
            Request::Terminate => return self.handle_request(id, Request::Stop(None), now),
            Request::AwaitStart => (None, None),
            Request::Status | Request::SetActive(_) => (allow(Duration::ZERO), None),
            Request::Rebalance(rebalance) => (allow(rebalance.timeout_or(stop_timeout)), None),
            Request::Checkpoint(_) if self.disconnected_at.is_some() => {
                (allow(Duration::ZERO), None)
            }
            Request::Checkpoint(_) => (allow(CHECKPOINT_TIMEOUT), None),
            Request::Stop(timeout) if self.state.is_some() => {
                (allow(Duration::ZERO), allow(timeout.unwrap_or(stop_timeout)))
            }
            Request::Stop(_) | Request::Abort => (None, Some(now + ABORT_TIMEOUT)),
        };
        self.stop_deadline = earliest([self.stop_deadline, stop_deadline]);
        self.send(Message::Request(id, request.clone()));
        self.forwarded.insert(id, Forwarded { request, deadline });
    }

    fn can_leave(&self) -> bool {
        let is_allowed = self.settings.leaves_on_sigterm && self.stop_deadline.is_none();
        is_allowed
            && match self.run() {
                Some(run) if run.stopping || run.closing.is_some() => false,
                Some(run) if run.started => {
                    recovery::can_leave(&run.recovery, &run.rounds, &self.deployment)
                }
                _ => true,
            }
    }

    /// Returns when to exit without the leader's word. A leader that has gone while the run was
    /// closing may have ended it, and then no successor will come.
    fn give_up_at(&self) -> Option<Instant> {
        let is_closing = self.run().is_some_and(|run| run.closing.is_some());
        let gone_since = self.disconnected_at.filter(|_| is_closing);
        let timeout = self.settings.stop_timeout;
        earliest([self.stop_deadline, gone_since.map(|since| after(since, timeout))])
    }

    fn advance(&mut self, now: Instant) {
        self.stats.send_polls(now, |number| {
            let history = &self.histories[&number];
            let listens = hello_of(history).is_some();
            if listens {
                let poll = HostCommand::Tell(ToWorker::Poll);
                self.outputs.push_back(Output::Command(history.id(), poll));
            }
            listens
        });
        self.stats.warn_of_silent_workers(&self.deployment, now);
        for id in self.status_requests.take_due(&self.stats, now) {
            let status = Box::new(self.status(now));
            self.outputs.push_back(Output::Reply(id, Ok(Some(status))));
        }

        let leader = self.deployment.host_name(LEADER);
        let has_passed = |deadline: Option<Instant>| deadline.is_some_and(|it| it <= now);
        for (id, _) in self.forwarded.extract_if(.., |_, it| has_passed(it.deadline)) {
            let error = ControlError::Unreachable { host: leader.to_owned() };
            self.outputs.push_back(Output::Reply(id, Err(error)));
        }
        if has_passed(self.give_up_at()) {
            let doing = format!("end the run together with the host {leader:?}");
            let silence = RunError::System { doing, cause: "it does not answer".to_owned() };
            let error = self.run().and_then(|run| run.closing.as_ref()?.error.clone());
            self.exit(Err(error.unwrap_or(silence)));
        }
    }

    /// Returns a status whose metrics cover only this host's workers.
    fn status(&self, now: Instant) -> Status {
        let sources = StatusSources {
            deployment: &self.deployment,
            run: self.run(),
            stats: &self.stats,
            hello: &|number| hello_of(self.histories.get(&number)?),
            is_rebalancing: self.run().is_some_and(|run| run.rounds.draining),
            unreachable_hosts: self.disconnected_at.map(|_| LEADER).into_iter().collect(),
            uptime: self.uptime.map_or(Duration::ZERO, |uptime| uptime.at(now)),
            now,
        };
        sources.build()
    }

    /// Does nothing until a leader has been joined.
    fn send(&mut self, message: Message) {
        if let to @ Some(_) = self.leader {
            let packet = Packet { from: self.token, to, message };
            self.outputs.push_back(Output::Send { host: LEADER, packet });
        }
    }

    fn exit(&mut self, outcome: Outcome) {
        let forwarded = std::mem::take(&mut self.forwarded).into_keys();
        for id in forwarded.chain(self.status_requests.take_all()) {
            self.outputs.push_back(Output::Reply(id, Err(ControlError::Ended)));
        }
        self.outputs.push_back(Output::End(Box::new(outcome)));
        self.has_ended = true;
    }
}

/// Returns what a worker said when it started, unless it has exited since.
fn hello_of(history: &History) -> Option<&Hello> {
    let hello = history.reports().find_map(|report| match report {
        Report::Hello(hello) => Some(hello),
        _ => None,
    });
    hello.filter(|_| !history.has_exited())
}
