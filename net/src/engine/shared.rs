//! What an endpoint's handle and its engine have in common.

use std::{
    collections::HashSet,
    net::SocketAddr,
    process,
    sync::{Arc, Mutex},
    task::Wake,
    time::Duration,
};

use super::command::{Answer, Command, Commands, Request};
use crate::{
    Counters, Driver, Error, Event, MAX_LANES,
    counters::AtomicCounters,
    driver::Alarm,
    ids::{LaneKey, Name},
    protocol::{Goal, NewSession},
    queue::Queue,
    settings::check_name,
    sync::lock,
};

const MAX_EVENTS: usize = 1024;

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) name: Name,
    pub(crate) address: SocketAddr,
    pub(crate) driver: Driver,
    /// The id of the process that bound the endpoint.
    pub(super) process: u32,
    pub(crate) keeps_to_loopback: bool,
    pub(super) alarm: Arc<Alarm>,
    pub(super) counters: Arc<AtomicCounters>,
    pub(crate) commands: Commands,
    /// The lanes that are in use, so that opening one again can fail at once.
    pub(super) lanes: Mutex<HashSet<LaneKey>>,
    /// The events that the application has not taken yet.
    pub(crate) events: Arc<Queue<Event>>,
    /// The sessions that the application has not taken yet. The limit on sessions bounds them.
    pub(crate) sessions: Arc<Queue<Result<NewSession, Error>>>,
}

impl Shared {
    /// Whether this is a forked child, whose destructors must leave its parent's endpoint alone.
    pub(crate) fn is_inherited(&self) -> bool {
        self.process != process::id()
    }

    pub(crate) fn counters(&self) -> Counters {
        Counters { lanes: lock(&self.lanes).len() as u64, ..self.counters.read() }
    }

    /// Checks the name of a peer.
    pub(crate) fn peer(&self, name: &str) -> Result<Name, Error> {
        check_name(name)?;
        if *name == *self.name { Err(Error::OwnName(name.to_owned())) } else { Ok(name.into()) }
    }

    pub(crate) fn command(&self, command: Command) -> Result<(), Error> {
        self.commands.send(command)?;
        self.alarm.wake_by_ref();
        Ok(())
    }

    /// Claims a lane, and sends the command that opens it.
    pub(crate) fn open(&self, key: LaneKey, command: Command) -> Result<(), Error> {
        self.claim_lane(key.clone())?;
        self.command(command).inspect_err(|_| self.free_lane(&key))
    }

    pub(crate) fn flush(&self, peer: Name, goal: Goal, timeout: Duration) -> Result<Answer, Error> {
        let (request, answer) = Request::new(timeout);
        self.command(Command::Flush(peer, goal, request))?;
        Ok(answer)
    }

    pub(crate) fn close(&self, timeout: Duration) -> Result<Answer, Error> {
        let (request, answer) = Request::new(timeout);
        self.command(Command::Close(request))?;
        Ok(answer)
    }

    fn claim_lane(&self, key: LaneKey) -> Result<(), Error> {
        let mut lanes = lock(&self.lanes);
        if lanes.contains(&key) {
            return Err(Error::LaneInUse { peer: key.peer.to_string(), lane: key.lane });
        }
        if lanes.len() == MAX_LANES {
            return Err(Error::TooManyLanes);
        }
        lanes.insert(key);
        Ok(())
    }

    pub(super) fn free_lane(&self, key: &LaneKey) {
        let mut lanes = lock(&self.lanes);
        lanes.remove(key);
        if lanes.is_empty() {
            lanes.shrink_to_fit();
        }
    }

    /// Queues `event`. If the queue is full, the oldest of the least important events is dropped.
    pub(super) fn push_event(&self, event: Event) {
        self.events.update(|events| {
            events.push_back(event);
            if events.len() > MAX_EVENTS {
                let least = (0..events.len()).min_by_key(|&index| importance(&events[index]));
                events.remove(least.unwrap_or(0));
                self.counters.events_dropped.add(1);
            }
        });
    }

    /// Shows that the engine has stopped, and with it every lane and connection.
    pub(super) fn record_stop(&self) {
        self.commands.record_closed();
        lock(&self.lanes).clear();
        self.counters.peers.set(0);
        self.events.close();
        self.sessions.close();
    }
}

/// Strangers can cause refusals, so those count least. Events about lost messages count most.
fn importance(event: &Event) -> u8 {
    match event {
        Event::Refused { .. } => 0,
        Event::Connected { .. } | Event::Disconnected { .. } | Event::Unreachable { .. } => 1,
        Event::Mismatched { .. } | Event::Restarted { .. } | Event::Unread { .. } => 2,
    }
}
