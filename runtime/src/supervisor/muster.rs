//! The coordinator's part that takes in the other hosts, and takes over from a predecessor.

use std::time::Instant;

use super::{
    News, WorkerId,
    coordinator::{Coordinator, Memory},
    host::Order,
    roster::{Stage, Worker},
};
use crate::{plan::Plan, protocol::Report};

impl Coordinator {
    /// Takes in a host's supervisor, which is new or has found us to be.
    pub(super) fn welcome(
        &mut self,
        host: usize,
        session: u64,
        memory: Option<Box<Memory>>,
        alive: Vec<(WorkerId, Vec<News>)>,
    ) {
        self.fleet.sessions.insert(host, session);
        self.shared_memory = None;
        let settings = self.settings.clone();
        let is_there = |number| {
            number < settings.hosts.most_workers() && settings.hosts.host_of(number) == host
        };
        let is_alive = |id: WorkerId| alive.iter().any(|(living, _)| *living == id);
        self.retired.retain(|&id| !is_there(id.number) || is_alive(id));
        if self.workers.is_empty() {
            self.survivors.retain(|(id, _)| !is_there(id.number));
            self.survivors.extend(alive.into_iter().filter(|(id, _)| is_there(id.number)));
            let newer =
                memory.filter(|memory| memory.started && memory.revision > self.memory.revision);
            return newer.into_iter().for_each(|memory| self.memory = *memory);
        }
        // What was ordered in its last session may have been ignored.
        self.sent_orders = None;
        self.tell_addresses();
        self.retired.iter().for_each(|&id| self.fleet.order(id, Order::Kill));
        for number in (0..self.workers.len()).filter(|&number| is_there(number)) {
            self.census.forget(number);
            let Some(worker) = self.workers.get_mut(number) else { break };
            if !worker.is_alive() || is_alive(worker.id) {
                continue;
            }
            if self.memory.started || worker.stage != Stage::Launching {
                self.worker_exited(number, "died with its host's supervisor".into());
            } else {
                // The order to start it belonged to a session that has ended.
                worker.stage = Stage::Down(Instant::now());
            }
        }
    }

    /// Makes the roster once every host has joined. If this coordinator is a successor, it adopts
    /// the workers that run the current placement and restarts the rest.
    pub(super) fn muster(&mut self) {
        match Plan::new(&self.topology.graph, &self.settings, self.memory.placement.clone()) {
            Ok(plan) => self.plan = plan,
            Err(error) => return self.fail(error),
        }
        self.workers = (0..self.plan.placement.workers).map(Worker::new).collect();
        // Our predecessor may have used numbers that the other hosts had yet to hear of.
        self.memory.counter += u64::from(self.memory.started) << 16;
        self.memory.orders.phase += 1;
        let version = self.plan.placement.version;
        for (id, news) in std::mem::take(&mut self.survivors) {
            let current = news.iter().any(|news| match news {
                News::Report(Report::Wired { version: wired }) => *wired == version,
                _ => false,
            });
            match self.workers.get_mut(id.number) {
                Some(worker) if self.memory.started && current => {
                    (worker.id, worker.stage) = (id, Stage::Wiring);
                    news.into_iter().for_each(|news| self.hear(id, news));
                }
                _ if matches!(news.last(), Some(News::Exited(_))) => {}
                _ => self.retire(id, Order::Kill),
            }
        }
        self.memory.orders.round = None;
        if self.memory.stopping {
            self.begin_stop(None);
        }
        for number in 0..self.workers.len() {
            if self.memory.started && self.workers[number].id.life == 0 {
                self.restart(number, "died with its host's supervisor".into());
            }
        }
    }
}
