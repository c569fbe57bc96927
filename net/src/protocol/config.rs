//! What the protocol knows about its own endpoint.

use std::{collections::BTreeMap, time::Duration};

use eyewall_ring::Wait;

use crate::{
    BATCH,
    ids::Name,
    settings::{Role, Settings},
};

pub(super) struct Config {
    pub(super) name: Name,
    pub(super) role: Role,
    /// How the ends of a session's lanes wait.
    pub(super) wait: Wait,
    /// A random number that tells this process from others that have had its name.
    pub(super) incarnation: u64,
    /// The incarnation to give instead to each peer that must take this process for a new one.
    pub(super) renewed: BTreeMap<Name, u64>,
    /// The hash of the application's identity.
    pub(super) identity: [u8; 32],
    pub(super) secret: Vec<u8>,
    /// The most bytes that may be sent to all peers together and not yet acknowledged.
    pub(super) transfer_limit: usize,
    pub(super) silence_timeout: Duration,
    pub(super) handshake_timeout: Duration,
}

impl Config {
    pub(super) fn new(settings: &Settings, incarnation: u64) -> Self {
        Self {
            name: settings.name.as_str().into(),
            role: settings.role.clone(),
            wait: settings.wait,
            incarnation,
            renewed: BTreeMap::new(),
            identity: hmac_sha256::Hash::hash(&settings.identity),
            secret: settings.secret.clone(),
            transfer_limit: settings.transfer_limit.saturating_mul(BATCH),
            silence_timeout: settings.silence_timeout,
            handshake_timeout: settings.handshake_timeout,
        }
    }

    /// Whether this side chooses which connection with `peer` is kept.
    pub(super) fn is_arbiter_for(&self, peer: &str) -> bool {
        match self.role {
            Role::Peer => *self.name < *peer,
            Role::Server(_) => true,
            Role::Client(_) => false,
        }
    }

    pub(super) fn incarnation_for(&self, peer: &str) -> u64 {
        self.renewed.get(peer).copied().unwrap_or(self.incarnation)
    }
}
