//! The keys that the runtime knows, and how it treats all others.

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
    STATE_DISCARD = "topology.state.discard",
    GUARANTEE = "topology.guarantee",
    CHECKPOINT_INTERVAL = "topology.state.checkpoint.interval.ms",
    STOP_TIMEOUT = "topology.stop.timeout.secs",
    MAX_RESTARTS = "topology.worker.max.restarts",
    METRICS_ADDRESS = "topology.metrics.address",
    STUCK_AFTER = "topology.task.stuck.secs",
    ON_LOSS = "topology.on.loss",
    ON_SIGTERM = "supervisor.on.sigterm",
    IDLE_AFTER = "topology.watermark.idle.secs",
}

keys! { PER_COMPONENT:
    RECEIVE_BUFFER = "topology.executor.receive.buffer.size",
    SEND_BUFFER = "topology.executor.send.buffer.size",
    OWN_THREADS = "topology.executor.own.threads",
    WAIT = "topology.wait.strategy",
    TIMEOUT = "topology.message.timeout.secs",
    TIMEOUTS_ENABLED = "topology.enable.message.timeouts",
    MAX_PENDING = "topology.max.spout.pending",
    TICK = "topology.tick.tuple.freq.secs",
    MAX_PARALLELISM = "topology.max.task.parallelism",
    MAX_DRIFT = "topology.watermark.max.drift.secs",
    SUBPROCESS_TIMEOUT = "topology.subprocess.timeout.secs",
    SUBPROCESS_MAX_RESTARTS = "topology.subprocess.max.restarts",
    SUBPROCESS_MAX_MESSAGE = "topology.subprocess.max.message.bytes",
    SUBPROCESS_ACKS_UNTRACKED = "topology.subprocess.acks.untracked",
    SUBPROCESS_DIR = "topology.subprocess.dir",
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

/// Returns every key that the runtime reads.
pub(crate) fn ours() -> impl Iterator<Item = &'static str> {
    TOPOLOGY_WIDE.iter().chain(PER_COMPONENT).copied()
}

pub(super) fn is_ours(key: &str) -> bool {
    ours().any(|our| our == key)
}

/// Whether `prefix` is the first few words of one of the runtime's keys.
pub(super) fn has_children(prefix: &str) -> bool {
    ours().any(|key| key.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('.')))
}

impl Config {
    /// Refuses a key that looks like a misspelling of one of the runtime's. Returns the keys that
    /// look like Storm's and are ignored.
    pub(crate) fn check_keys(&self) -> Result<Vec<&str>, ConfigError> {
        let mut ignored = Vec::new();
        for (key, entry) in self.entries.iter().filter(|(key, _)| !is_ours(key)) {
            let plain = key.trim().to_lowercase().replace(['_', '-'], ".");
            let distances = ours()
                .filter(|our| our.len().abs_diff(plain.len()) <= 2)
                .map(|our| (strsim::osa_distance(&plain, our), our));
            if let Some((_, meant)) = distances.filter(|(distance, _)| *distance <= 2).min() {
                let (place, key) = (entry.place.clone(), key.clone());
                return Err(ConfigError::NearMiss { place, key, meant: meant.to_owned() });
            }
            if key.split_once('.').is_some_and(|(section, _)| STORM_SECTIONS.contains(&section)) {
                ignored.push(key.as_str());
            }
        }
        Ok(ignored)
    }

    /// Checks one component's overrides, and refuses keys that only the whole topology can set.
    pub(crate) fn check_overrides(&self) -> Result<(), ConfigError> {
        self.check_keys()?;
        match TOPOLOGY_WIDE.iter().find(|key| self.find(key).is_some()) {
            Some(key) => Err(self.refuse(key, "only the whole topology can set it".into())),
            None => Ok(()),
        }
    }
}
