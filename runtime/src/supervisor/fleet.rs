//! The coordinator's way to every worker, on its own host or on another.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use super::{
    Event, WorkerId,
    control::Reply,
    host::{Host, Order},
    link::{Dispatch, Link, Message},
};
use crate::{RunError, plan::Settings};

pub(super) struct Fleet {
    settings: Arc<Settings>,
    host: Host,
    link: Option<Link>,
    /// The hosts that have joined.
    pub(super) sessions: BTreeMap<usize, u64>,
    /// What this host could not do. It cannot post that to its own thread's inbox, which may be full.
    pub(super) news: VecDeque<Event>,
    /// The first message that could not be sent to a host.
    pub(super) trouble: Option<RunError>,
}

impl Fleet {
    pub(super) fn new(settings: Arc<Settings>, host: Host, link: Option<Link>) -> Self {
        let (sessions, news) = Default::default();
        let mut fleet = Self { settings, host, link, sessions, news, trouble: None };
        for host in 1..fleet.settings.hosts.list.len() {
            fleet.send(host, 0, Message::Summons);
        }
        fleet
    }

    pub(super) fn all_joined(&self) -> bool {
        self.sessions.len() + 1 == self.settings.hosts.list.len()
    }

    pub(super) fn order(&mut self, worker: WorkerId, order: Order) {
        let host = self.settings.hosts.host_of(worker.number);
        match self.sessions.get(&host) {
            Some(&session) => self.send(host, session, Message::Order(worker, order)),
            None => self.news.extend(
                self.host.obey(worker, order).into_iter().map(|news| Event::Worker(worker, news)),
            ),
        }
    }

    pub(super) fn tell_hosts(&mut self, message: impl Fn() -> Message) {
        for (host, session) in self.sessions.clone() {
            self.send(host, session, message());
        }
    }

    fn send(&mut self, host: usize, session: u64, message: Message) {
        let error = self.link.as_ref().and_then(|link| link.send(host, session, message).err());
        self.trouble = self.trouble.take().or(error);
    }

    /// Answers a request that came from another host.
    pub(super) fn reply_to(&self, host: usize, session: u64, request: u64) -> Reply {
        let sender = self.link.as_ref().map(|link| link.sender(host));
        Box::new(move |response| {
            let dispatch = Dispatch { session, message: Message::Response(request, response) };
            let _ = sender.map(|sender| sender.try_send(dispatch).is_ok());
        })
    }
}
