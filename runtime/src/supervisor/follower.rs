//! The supervisor of a host other than the first. It decides nothing, but keeps what a new leader
//! needs to take over the run.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    sync::{Arc, mpsc::Receiver},
    time::{Duration, Instant},
};

use super::{
    Event, News, WorkerId, after,
    control::{Reply, Request},
    coordinator::Memory,
    host::{Host, Order},
    link::{Dispatch, Link, Message},
    next_event,
};
use crate::{ControlError, RunError, plan::Settings, protocol::Report, status::Status};

/// How long the leader has to answer, beyond what the request itself may take.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Follower {
    settings: Arc<Settings>,
    host: Host,
    link: Link,
    session: u64,
    memory: Option<Box<Memory>>,
    /// For each live worker, the reports that it makes only once.
    workers: BTreeMap<usize, (WorkerId, Vec<News>)>,
    /// The requests that are with the leader, each with its deadline.
    requests: BTreeMap<u64, (Request, Reply, Option<Instant>)>,
    last_request: u64,
    /// When to leave without the leader's word, after a stop or an abort was asked for here.
    leave_at: Option<Instant>,
}

impl Follower {
    pub(super) fn new(settings: Arc<Settings>, host: Host, link: Link) -> Self {
        let (workers, requests) = Default::default();
        Self {
            settings,
            host,
            link,
            session: 0,
            memory: None,
            workers,
            requests,
            last_request: 0,
            leave_at: None,
        }
    }

    pub(super) fn run(mut self, inbox: Receiver<Event>) -> Result<Status, RunError> {
        let outcome = self.follow(&inbox);
        // Watchers may be waiting to post, and dropping the host waits for them.
        drop(inbox);
        outcome
    }

    fn follow(&mut self, inbox: &Receiver<Event>) -> Result<Status, RunError> {
        self.join()?;
        loop {
            let deadlines = self.requests.values().map(|(.., deadline)| *deadline);
            match next_event(inbox, deadlines.chain([self.leave_at])) {
                Some(Event::Worker(worker, news)) => self.pass_up(worker, news)?,
                Some(Event::Request(request, reply)) => self.ask_leader(request, reply)?,
                Some(Event::Host(_, Dispatch { message: Message::Summons, .. })) => self.join()?,
                Some(Event::Host(_, Dispatch { session, message })) if session == self.session => {
                    match message {
                        Message::Remember(memory) => self.memory = Some(memory),
                        Message::Order(worker, order) => self.obey(worker, order)?,
                        Message::Response(id, response) => {
                            self.requests
                                .remove(&id)
                                .into_iter()
                                .for_each(|(_, reply, _)| reply(response.clone()));
                        }
                        Message::End(outcome) => return *outcome,
                        _ => {}
                    }
                }
                Some(Event::Host(..)) | None => {}
            }
            let (now, leader) = (Instant::now(), &self.settings.hosts.list[0].name);
            for (_, (_, reply, _)) in
                self.requests.extract_if(.., |_, (.., at)| at.is_some_and(|at| at <= now))
            {
                reply(Err(ControlError::Unreachable { host: leader.clone() }));
            }
            if self.leave_at.is_some_and(|at| at <= now) {
                let doing = format!("end the run together with the host {leader:?}");
                return Err(RunError::System { doing, cause: "it does not answer".into() });
            }
        }
    }

    fn send(&self, message: Message) -> Result<(), RunError> {
        self.link.send(0, self.session, message)
    }

    /// Begins a session, and asks again what the last one left unanswered.
    fn join(&mut self) -> Result<(), RunError> {
        self.session = RandomState::new().hash_one(self.session);
        let workers = self.workers.values().cloned().collect();
        self.send(Message::Join { memory: self.memory.clone(), workers })?;
        self.requests
            .iter()
            .try_for_each(|(&id, (request, ..))| self.send(Message::Request(id, request.clone())))
    }

    fn obey(&mut self, worker: WorkerId, order: Order) -> Result<(), RunError> {
        if let Order::Spawn(_) = order {
            self.workers.insert(worker.number, (worker, Vec::new()));
        }
        self.host.obey(worker, order).into_iter().try_for_each(|news| self.pass_up(worker, news))
    }

    fn pass_up(&mut self, worker: WorkerId, news: News) -> Result<(), RunError> {
        use Report::{Dropped, Failed, Hello, Ready, Untracked, Wired};

        if let Some((_, kept)) =
            self.workers.get_mut(&worker.number).filter(|(id, _)| *id == worker)
        {
            if let News::Report(Wired { .. }) = news {
                kept.retain(|news| matches!(news, News::Report(Hello(_))));
            }
            match news {
                News::Report(
                    Hello(_) | Wired { .. } | Ready | Untracked { .. } | Dropped(_) | Failed(_),
                ) => {
                    kept.push(news.clone());
                }
                News::Report(_) => {}
                News::Exited(_) => drop(self.workers.remove(&worker.number)),
            }
        }
        self.send(Message::News(worker, news))
    }

    fn ask_leader(&mut self, request: Request, reply: Reply) -> Result<(), RunError> {
        let drain = |timeout: Option<Duration>| timeout.unwrap_or(self.settings.stop_timeout);
        let by = |allowance: Duration| Some(after(allowance.saturating_add(PATIENCE)));
        let (deadline, leave_at) = match &request {
            Request::AwaitStart => (None, None),
            Request::Status | Request::SetActive(_) => (by(Duration::ZERO), None),
            Request::Rebalance(rebalance) => (by(drain(rebalance.timeout)), None),
            Request::Stop(timeout) if self.memory.is_some() => {
                (by(Duration::ZERO), by(drain(*timeout)))
            }
            Request::Stop(_) | Request::Abort => (None, Some(after(Duration::from_secs(2)))),
        };
        self.leave_at = self.leave_at.into_iter().chain(leave_at).min();
        self.last_request += 1;
        self.requests.insert(self.last_request, (request.clone(), reply, deadline));
        self.send(Message::Request(self.last_request, request))
    }
}
