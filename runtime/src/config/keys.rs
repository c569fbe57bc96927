//! The keys that the runtime knows, and what it makes of those that it does not.

use super::{Config, ConfigError};

macro_rules! keys {
    ($list:ident: $($name:ident = $key:literal,)*) => {
        $(pub(crate) const $name: &str = $key;)*
        const $list: &[&str] = &[$($name),*];
    };
}

keys! { TOPOLOGY_WIDE:
    WORKERS = "topology.workers",
    THREADS = "topology.worker.threads",
    PIN_THREADS = "topology.worker.pin.threads",
    SLOTS = "supervisor.slots.ports",
    TRANSPORT = "topology.transport",
    RECEIVER_BUFFER = "topology.receiver.buffer.size",
    TRANSFER_BUFFER = "topology.transfer.buffer.size",
    HOSTS = "topology.hosts",
    HOST = "supervisor.host.name",
    TLS_DIR = "topology.tls.dir",
    INSECURE = "topology.insecure",
    MAX_TUPLE = "topology.max.tuple.bytes",
    ACKERS = "topology.acker.executors",
    STATE_DIR = "topology.state.dir",
    STOP_TIMEOUT = "topology.stop.timeout.secs",
    MAX_RESTARTS = "topology.worker.max.restarts",
    METRICS_ADDRESS = "topology.metrics.address",
    STUCK_AFTER = "topology.task.stuck.secs",
    ON_LOSS = "topology.on.loss",
    ON_SIGTERM = "supervisor.on.sigterm",
}

keys! { PER_COMPONENT:
    RECEIVE_BUFFER = "topology.executor.receive.buffer.size",
    SEND_BUFFER = "topology.executor.send.buffer.size",
    OWN_THREAD = "topology.executor.own.thread",
    WAIT = "topology.wait.strategy",
    TIMEOUT = "topology.message.timeout.secs",
    TIMEOUTS_ENABLED = "topology.enable.message.timeouts",
    MAX_PENDING = "topology.max.spout.pending",
    TICK = "topology.tick.tuple.freq.secs",
    MAX_PARALLELISM = "topology.max.task.parallelism",
}

/// The first words of Storm's keys.
const STORM_SECTIONS: &[&str] = &[
    "backpressure",
    "blacklist",
    "client",
    "dev",
    "drpc",
    "executor",
    "java",
    "logs",
    "logviewer",
    "nimbus",
    "num",
    "pacemaker",
    "resource",
    "scheduler",
    "storm",
    "supervisor",
    "task",
    "topology",
    "transactional",
    "ui",
    "worker",
    "zmq",
];

pub(crate) fn ours() -> impl Iterator<Item = &'static str> {
    TOPOLOGY_WIDE.iter().chain(PER_COMPONENT).copied()
}

/// Whether `prefix` is the first few words of one of our keys.
pub(super) fn has_children(prefix: &str) -> bool {
    ours().any(|key| key.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('.')))
}

impl Config {
    /// Refuses near misses of our keys, and lists Storm's keys that mean nothing here.
    pub(crate) fn check_keys(&self) -> Result<Vec<&str>, ConfigError> {
        let mut passed_over = Vec::new();
        for (key, entry) in self.entries.iter().filter(|(key, _)| ours().all(|our| our != *key)) {
            let plain = key.trim().to_lowercase().replace(['_', '-'], ".");
            let distances = ours()
                .filter(|our| our.len().abs_diff(plain.len()) <= 2)
                .map(|our| (strsim::osa_distance(&plain, our), our));
            if let Some((_, meant)) = distances.filter(|(distance, _)| *distance <= 2).min() {
                let (place, key) = (entry.place.clone(), key.clone());
                return Err(ConfigError::NearMiss { place, key, meant: meant.to_owned() });
            }
            if key.split_once('.').is_some_and(|(section, _)| STORM_SECTIONS.contains(&section)) {
                passed_over.push(key.as_str());
            }
        }
        Ok(passed_over)
    }

    /// Refuses, among one component's overrides, what only the whole topology can set.
    pub(crate) fn check_overrides(&self) -> Result<(), ConfigError> {
        self.check_keys()?;
        match TOPOLOGY_WIDE.iter().find(|key| self.find(key).is_some()) {
            Some(key) => Err(self.refuse(key, "only the whole topology can set it".into())),
            None => Ok(()),
        }
    }
}
