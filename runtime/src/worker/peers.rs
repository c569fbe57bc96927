//! A worker's network thread, and its connections to the other workers.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::{Arc, mpsc::SyncSender},
    thread,
    time::{Duration, Instant},
};

use eyewall_net::{Endpoint, Error};

use super::event::Event;
use crate::{
    RunError,
    config::keys,
    plan::Settings,
    protocol::{Report, Reporter, Setup},
    status::NetworkStatus,
    sync::Lock,
    transport,
};

/// How long to look for a free port. The kernel holds on to a killed worker's port for a moment.
const BIND_TIMEOUT: Duration = Duration::from_secs(2);
/// The unit of `topology.receiver.buffer.size` and `topology.transfer.buffer.size`.
const BATCH_BYTES: u64 = 64 << 10;

pub(super) struct Peers {
    pub(super) endpoint: Endpoint,
    /// This worker's number.
    own: usize,
    /// Where each worker listens, as far as this one has been told.
    addresses: Vec<Option<SocketAddr>>,
    /// For each worker that this one has been connected to at some time, whether it still is.
    connected: Arc<Lock<BTreeMap<usize, bool>>>,
    /// The workers that a rebalance has retired, and that have yet to say goodbye.
    retired: BTreeSet<usize>,
}

impl Peers {
    /// Listens on the first of the worker's ports that is free.
    pub(super) fn bind(
        identity: &str,
        settings: &Settings,
        setup: &Setup,
        reporter: Reporter,
        events: SyncSender<Event>,
    ) -> Result<Self, RunError> {
        let connected = Arc::<Lock<BTreeMap<usize, bool>>>::default();
        let shared = connected.clone();
        let set_connected = move |peer: &str, is_connected| {
            if let Ok(worker) = peer.parse() {
                shared.lock().insert(worker, is_connected);
            }
            // If the queue is full, the worker sees the change after the events that fill it.
            let _ = events.try_send(Event::ConnectionChanged);
        };
        let on_event = move |event| match event {
            eyewall_net::Event::Connected { peer, .. } => set_connected(&peer, true),
            eyewall_net::Event::Disconnected { peer, .. } => set_connected(&peer, false),
            eyewall_net::Event::Restarted { peer, in_doubt, .. } => {
                let may_have_lost = in_doubt.iter().any(|lane| !lane.messages.is_empty());
                if may_have_lost && let Ok(worker) = peer.parse() {
                    reporter.send(&Report::InDoubt { worker });
                }
            }
            _ => {}
        };
        let ip = transport::own_address(&settings.hosts)?.ip();
        let builder = transport::endpoint(&setup.worker.to_string(), identity, &settings.hosts)?
            .secret(setup.secret)
            .receive_buffers(settings.receiver_buffers)
            .transfer_limit(settings.transfer_batches)
            .bind_timeout(Duration::ZERO)
            .on_event(on_event);
        let deadline = Instant::now() + BIND_TIMEOUT;
        while Instant::now() < deadline {
            for &port in &setup.ports {
                match builder.clone().listen((ip, port)).bind() {
                    Ok(endpoint) => {
                        return Ok(Self {
                            endpoint,
                            own: setup.worker,
                            addresses: Vec::new(),
                            connected,
                            retired: BTreeSet::new(),
                        });
                    }
                    Err(Error::AddressInUse(_)) => {}
                    Err(error) => return Err(transport::explain(error)),
                }
            }
            thread::sleep(Duration::from_millis(5));
        }
        let cause = format!("found no free slot: every port of {} is in use on {ip}", keys::SLOTS);
        Err(RunError::Worker { worker: setup.worker, cause })
    }

    /// Closes the connections in an orderly way, so that the other workers do not see a death. Every
    /// lane has been drained or given up by now, so a failure to close loses nothing.
    pub(super) fn close(self) {
        let _ = self.endpoint.close(Duration::from_millis(200));
    }

    pub(super) fn has_met(&self, worker: usize) -> bool {
        self.connected.lock().contains_key(&worker)
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.endpoint.local_addr()
    }

    /// Dials the other workers, and notes those that a rebalance has retired. Both sides dial,
    /// because after a host has vanished the other side's connection to it can still look alive.
    pub(super) fn update(&mut self, addresses: Vec<Option<SocketAddr>>) -> Result<(), RunError> {
        let retired = addresses.len()..self.addresses.len();
        self.retired.extend(retired.filter(|&worker| worker != self.own));
        for (worker, &address) in addresses.iter().enumerate() {
            // The number is in use again, and a late goodbye must not end the new worker's lanes.
            if self.retired.contains(&worker) {
                self.forget(worker)?;
            }
            let has_moved = self.addresses.get(worker) != Some(&address);
            if worker != self.own
                && has_moved
                && let Some(new) = address
            {
                self.endpoint.connect(&worker.to_string(), new).map_err(transport::explain)?;
            }
        }
        self.addresses = addresses;
        Ok(())
    }

    /// Forgets the retired workers whose connections have ended. To do so sooner would break a
    /// connection that its worker is about to close in an orderly way.
    pub(super) fn forget_departed(&mut self) -> Result<(), RunError> {
        for worker in self.retired.clone() {
            if self.connected.lock().get(&worker) != Some(&true) {
                self.forget(worker)?;
            }
        }
        Ok(())
    }

    fn forget(&mut self, worker: usize) -> Result<(), RunError> {
        self.retired.remove(&worker);
        self.endpoint.give_up(&worker.to_string()).map_err(transport::explain)
    }

    pub(super) fn status(&self, settings: &Settings) -> NetworkStatus {
        let counters = self.endpoint.counters();
        NetworkStatus {
            driver: self.endpoint.driver().to_string(),
            receive_bytes: settings.receiver_buffers as u64 * BATCH_BYTES,
            peak_receive_bytes: counters.peak_receive_buffers * BATCH_BYTES,
            transfer_bytes: settings.transfer_batches as u64 * BATCH_BYTES,
            peak_transfer_bytes: counters.peak_in_flight,
        }
    }
}
