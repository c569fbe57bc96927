//! Makes every decision about a run. Events change its state, and `advance` then does whatever
//! that state calls for. Its parts are in `muster`, `roster`, `losses`, `drain`, `rebalance` and
//! `census`.

use std::{
    collections::BTreeSet,
    sync::{Arc, mpsc::Receiver},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{
    Event, News, WorkerId, after,
    census::Census,
    control::{Reply, Request},
    drain::Rounds,
    fleet::Fleet,
    link::{Dispatch, Message},
    next_event,
    rebalance::Rebalancing,
    roster::{Stage, Worker},
};
use crate::{
    ControlError, RunError, TaskId, Topology,
    config::keys,
    ids::ComponentId,
    plan::Settings,
    plan::{Placement, Plan},
    protocol::{Exit, Orders, Report, ToWorker},
    state::{Saved, Store},
    status::Status,
};

/// How long aborted workers have to exit before they are killed.
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);

/// What a coordinator that takes over must know. The other hosts keep a copy.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Memory {
    /// Rises with every change.
    pub(super) revision: u64,
    pub(super) placement: Placement,
    pub(super) orders: Orders,
    pub(super) secret: [u8; 32],
    pub(super) started: bool,
    pub(super) deactivated: bool,
    pub(super) stopping: bool,
    /// The source of the numbers of rounds and of workers' lives.
    pub(super) counter: u64,
    pub(super) incarnation: u8,
    /// Spout tasks that have finished with nothing pending, and bolt tasks after their last call.
    pub(super) ended: BTreeSet<TaskId>,
    /// The components that emit untracked tuples.
    pub(super) untracked: BTreeSet<ComponentId>,
    /// The first thing that was lost.
    pub(super) lost: Option<String>,
}

impl Memory {
    pub(super) fn count(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }
}

pub(super) struct Coordinator {
    pub(super) topology: Topology,
    pub(super) settings: Arc<Settings>,
    pub(super) plan: Plan,
    pub(super) fleet: Fleet,
    pub(super) memory: Memory,
    /// What the other hosts, and the workers, were last sent.
    pub(super) shared_memory: Option<Memory>,
    pub(super) sent_orders: Option<Orders>,
    /// Empty until every host has joined. It is longer than the placement's during a rebalance.
    pub(super) workers: Vec<Worker>,
    /// The live workers that the hosts have reported as they joined.
    pub(super) survivors: Vec<(WorkerId, Vec<News>)>,
    /// Processes that are no longer wanted, until they have exited. Their numbers are not free yet.
    pub(super) retired: Vec<WorkerId>,
    pub(super) store: Option<Store>,
    /// What tasks have saved, for the rebalance or the stop that is under way.
    pub(super) saved: Saved,
    pub(super) rounds: Rounds,
    pub(super) rebalancing: Option<Rebalancing>,
    pub(super) census: Census,
    awaiting_start: Vec<Reply>,
    /// When a stop runs out, and how long it was given.
    pub(super) stop: Option<(Instant, Duration)>,
    /// How the workers were told to exit, and when they will be killed.
    pub(super) exit: Option<(Exit, Option<Instant>)>,
    pub(super) error: Option<RunError>,
}

impl Coordinator {
    pub(super) fn new(
        topology: Topology,
        settings: Arc<Settings>,
        plan: Plan,
        fleet: Fleet,
    ) -> Result<Self, RunError> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(RunError::while_trying_to("draw a secret"))?;
        let store = settings.state_dir.as_ref().map(|root| Store::open(root, topology.name()));
        let store = store.transpose()?;
        let memory = Memory {
            revision: 0,
            placement: plan.placement.clone(),
            orders: Orders::default(),
            secret,
            started: false,
            deactivated: false,
            stopping: false,
            counter: 0,
            incarnation: 0,
            ended: BTreeSet::new(),
            untracked: BTreeSet::new(),
            lost: None,
        };
        Ok(Self {
            topology,
            settings,
            plan,
            fleet,
            memory,
            shared_memory: None,
            sent_orders: None,
            workers: Vec::new(),
            survivors: Vec::new(),
            retired: Vec::new(),
            store,
            saved: Saved::new(),
            rounds: Rounds::default(),
            rebalancing: None,
            census: Census::new(),
            awaiting_start: Vec::new(),
            stop: None,
            exit: None,
            error: None,
        })
    }

    pub(super) fn run(mut self, inbox: Receiver<Event>) -> Result<Status, RunError> {
        while !self.advance(Instant::now()) {
            match self.fleet.news.pop_front().or_else(|| next_event(&inbox, self.deadlines())) {
                Some(Event::Worker(worker, news)) => self.hear(worker, news),
                Some(Event::Request(request, reply)) => self.serve(request, reply),
                Some(Event::Host(host, dispatch)) => self.hear_host(host, dispatch),
                None => {}
            }
        }
        self.error = self.error.take().or_else(|| self.store_state().err());
        let lost = self.memory.lost.take().map(|cause| RunError::Lost { cause });
        let outcome = self.error.take().or(lost).map_or_else(|| Ok(self.status()), Err);
        self.fleet.tell_hosts(|| Message::End(Box::new(outcome.clone())));
        (self.rebalancing, self.census, self.awaiting_start) = (None, Census::new(), Vec::new());
        // Watchers may be waiting to post, and dropping the fleet waits for them.
        drop(inbox);
        outcome
    }

    fn deadlines(&self) -> impl Iterator<Item = Option<Instant>> {
        self.workers.iter().map(|worker| self.deadline_of(worker)).chain([
            self.stop.map(|(deadline, _)| deadline),
            self.exit.as_ref().and_then(|(_, deadline)| *deadline),
            self.rebalancing.as_ref().and_then(Rebalancing::deadline),
            self.census.deadline(),
        ])
    }

    /// Writes what the tasks saved at a stop. A run that has finished leaves nothing to go on from.
    fn store_state(&mut self) -> Result<(), RunError> {
        if let Some((Exit::EndOfInput, _)) = self.exit {
            self.saved = self.plan.placement.tasks().map(|task| (task, None)).collect();
        }
        if let Some(store) = self.store.take() {
            return store.write(&self.plan.placement, &self.saved);
        }
        if let Some((&task, _)) = self.saved.iter().find(|(_, state)| state.is_some()) {
            let (task, key) = (self.plan.placement.name_of(task), keys::STATE_DIR);
            tracing::warn!("the state of {task} and any others is dropped, as {key} is not set");
        }
        Ok(())
    }

    /// Does what is due, and says whether the run is over.
    fn advance(&mut self, now: Instant) -> bool {
        if let Some((_, timeout)) = self.stop.take_if(|(deadline, _)| *deadline <= now) {
            self.fail(RunError::StopTimedOut { timeout, tasks: self.culprits() });
        }
        if self.exit.is_none() && self.fleet.all_joined() {
            self.tend_workers(now);
            self.advance_rebalance(now);
            if self.exit.is_none() && self.all_running() {
                self.memory.started = true;
                self.end_mourning();
                self.census.start(now);
                self.awaiting_start.drain(..).for_each(|reply| reply(Ok(None)));
                self.set_halted(self.stop.is_some() || self.is_draining_to_rebalance());
                self.advance_drain();
            }
            let Memory { orders, started, deactivated, .. } = &mut self.memory;
            orders.active = *started && !*deactivated && self.stop.is_none();
            self.publish();
        }
        self.take_census(now);
        if let Some(error) = self.fleet.trouble.take() {
            self.fail(error);
        }
        self.exit.as_ref().is_some_and(|(_, deadline)| {
            deadline.is_some_and(|deadline| deadline <= now)
                || self.workers.iter().all(|worker| !worker.is_alive())
        })
    }

    /// Sends the other hosts and the workers what has changed.
    fn publish(&mut self) {
        self.share_memory();
        if self.sent_orders.as_ref() != Some(&self.memory.orders) {
            self.sent_orders = Some(self.memory.orders.clone());
            self.tell_all(&ToWorker::Orders(self.memory.orders.clone()));
        }
    }

    pub(super) fn share_memory(&mut self) {
        if !self.fleet.sessions.is_empty() && self.shared_memory.as_ref() != Some(&self.memory) {
            self.memory.revision += 1;
            let memory = self.shared_memory.insert(self.memory.clone());
            self.fleet.tell_hosts(|| Message::Remember(Box::new(memory.clone())));
        }
    }

    fn hear_host(&mut self, host: usize, Dispatch { session, message }: Dispatch) {
        match message {
            Message::Join { memory, workers } => self.welcome(host, session, memory, workers),
            _ if self.fleet.sessions.get(&host) != Some(&session) => {}
            Message::News(worker, news) => self.hear(worker, news),
            Message::Request(id, request) => {
                self.serve(request, self.fleet.reply_to(host, session, id))
            }
            _ => {}
        }
    }

    pub(super) fn hear(&mut self, id: WorkerId, news: News) {
        if let News::Exited(_) = news {
            self.retired.retain(|retired| *retired != id);
        }
        let Some(worker) = self.workers.get_mut(id.number).filter(|worker| worker.id == id) else {
            // Until every host has joined, the news of a surviving worker is kept with it.
            let survivor = self.survivors.iter_mut().find(|(survivor, _)| *survivor == id);
            return survivor.into_iter().for_each(|(_, kept)| kept.push(news.clone()));
        };
        // Executors' numbers mean something only under the placement that they were given for.
        let current = matches!(worker.stage, Stage::Opening { .. } | Stage::Running);
        let report = match news {
            News::Report(report) => report,
            News::Exited(cause) => return self.worker_exited(id.number, cause),
        };
        match report {
            Report::Hello(hello) => self.worker_said_hello(id.number, hello),
            Report::Wired { version } => self.worker_wired(id.number, version),
            Report::Ready => self.part_ready(id.number),
            Report::InDoubt { worker } => self.doubt(worker),
            Report::Quiet { executor, quiet } if current => self.spout_quiet(executor, quiet),
            Report::Marked { executor, round } if current => self.executor_marked(executor, round),
            Report::Quiet { .. } | Report::Marked { .. } => {}
            Report::Stalled => self.rounds.stalled = true,
            Report::Untracked { component } => drop(self.memory.untracked.insert(component)),
            Report::Dropped(task) => {
                self.lose(format!("an untracked tuple was lost when {task} failed"))
            }
            Report::Saved { task, state } => drop(self.saved.insert(task, state)),
            Report::Failed(error) => self.worker_failed(id.number, error),
            Report::Stats(stats) => self.census.record(id.number, stats),
            Report::Bye { stats, stuck } => {
                worker.stage = Stage::Leaving;
                self.census.record(id.number, stats);
                self.blame(&stuck);
            }
        }
    }

    fn serve(&mut self, request: Request, reply: Reply) {
        match request {
            Request::AwaitStart if !self.memory.started => return self.awaiting_start.push(reply),
            Request::AwaitStart => {}
            Request::Status => return self.census.ask(reply),
            Request::Rebalance(rebalance) => return self.begin_rebalance(&rebalance, reply),
            Request::SetActive(_) if self.stop.is_some() => {
                return reply(Err(ControlError::Busy { doing: "stopping".into() }));
            }
            Request::SetActive(active) => self.memory.deactivated = !active,
            Request::Stop(timeout) if self.memory.started => self.begin_stop(timeout),
            Request::Stop(_) | Request::Abort => self.fail(RunError::Aborted),
        }
        reply(Ok(None));
    }

    pub(super) fn begin_stop(&mut self, timeout: Option<Duration>) {
        let timeout = timeout.unwrap_or(self.settings.stop_timeout);
        // The last of the time is kept for closing the tasks, should the drain not finish.
        let deadline = after(timeout - ABORT_TIMEOUT.min(timeout / 4));
        self.stop = self.stop.into_iter().chain([(deadline, timeout)]).min();
        self.memory.stopping = true;
        self.call_off_rebalance(ControlError::Busy { doing: "stopping".into() });
    }

    /// Ends the run with this error, unless there was an earlier one, which is likelier the cause.
    pub(super) fn fail(&mut self, error: RunError) {
        self.error.get_or_insert(error);
        if !matches!(self.exit, Some((Exit::Abort, _))) {
            self.end(Exit::Abort);
        }
    }

    pub(super) fn end(&mut self, exit: Exit) {
        self.saved.clear();
        self.dismiss_workers(&exit);
        let deadline = (exit == Exit::Abort).then(|| after(ABORT_TIMEOUT));
        self.exit = Some((exit, deadline));
    }

    /// Puts the tasks that were found stuck in their calls first among those that held a stop up.
    fn blame(&mut self, stuck: &[TaskId]) {
        for name in stuck.iter().map(|&task| self.plan.placement.name_of(task)) {
            tracing::warn!("{name} did not come out of its call, and was not closed");
            if let Some(RunError::StopTimedOut { tasks, .. }) = &mut self.error {
                tasks.retain(|task| *task != name);
                tasks.insert(0, name);
            }
        }
    }
}
