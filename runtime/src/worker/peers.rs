//! A worker's network thread, and its connections to the other workers.

use std::{net::SocketAddr, time::Duration};

use eyewall_net::{Endpoint, Error};

use crate::{
    RunError,
    config::{Settings, keys},
    network,
    protocol::Setup,
    status::NetworkStatus,
};

/// The unit of the receiver's and the transfer buffer's sizes.
const BATCH_BYTES: u64 = 64 << 10;

pub(super) struct Peers {
    pub(super) endpoint: Endpoint,
    own: usize,
    addresses: Vec<Option<SocketAddr>>,
}

impl Peers {
    /// Listens on the first of the worker's ports that is free.
    pub(super) fn bind(
        identity: &str,
        settings: &Settings,
        setup: &Setup,
    ) -> Result<Self, RunError> {
        let ip = network::own_address(&settings.hosts)?.ip();
        let builder = network::endpoint(&setup.worker.to_string(), identity, &settings.hosts)?
            .secret(setup.secret)
            .receive_buffers(settings.receiver_buffers)
            .transfer_limit(settings.transfer_batches)
            .on_event(drop);
        // The kernel holds the port of a killed predecessor for a moment, so if all are taken the
        // worker's own is worth waiting for.
        let quick = setup.ports.iter().map(|&port| (port, Duration::ZERO));
        for (port, patience) in
            quick.chain(setup.ports.first().map(|&p| (p, Duration::from_secs(1))))
        {
            match builder.clone().listen((ip, port)).bind_timeout(patience).bind() {
                Ok(endpoint) => {
                    return Ok(Self { endpoint, own: setup.worker, addresses: Vec::new() });
                }
                Err(Error::AddressInUse(_)) => {}
                Err(error) => return Err(network::explain(error)),
            }
        }
        let cause = format!("found no free slot: every port of {} is in use on {ip}", keys::SLOTS);
        Err(RunError::Worker { worker: setup.worker, cause })
    }

    /// Says goodbye, so that the other workers do not take this for a death. Every lane has been
    /// drained or given up by now, so it does not matter whether that arrives.
    pub(super) fn close(self) {
        let _ = self.endpoint.close(Duration::from_millis(200));
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.endpoint.local_addr()
    }

    /// Dials the workers with lower numbers, and forgets those that a rebalance has retired.
    pub(super) fn update(&mut self, addresses: Vec<Option<SocketAddr>>) -> Result<(), RunError> {
        for retired in (addresses.len()..self.addresses.len()).filter(|&worker| worker != self.own)
        {
            self.endpoint.give_up(&retired.to_string()).map_err(network::explain)?;
        }
        for (worker, &address) in addresses.iter().enumerate().take(self.own) {
            if let Some(new) = address.filter(|_| self.addresses.get(worker) != Some(&address)) {
                self.endpoint.connect(&worker.to_string(), new).map_err(network::explain)?;
            }
        }
        self.addresses = addresses;
        Ok(())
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
