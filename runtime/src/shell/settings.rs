//! The configuration keys of a shell component.

use std::{path::PathBuf, time::Duration};

use crate::{Config, ConfigError, config::keys};

const SERIALIZER: &str = "topology.multilang.serializer";

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// How long a child may be silent while it owes an answer.
    pub(super) timeout: Duration,
    pub(super) max_restarts: usize,
    pub(super) max_message: usize,
    /// If this is false, an untracked input is done once the child has been through it.
    pub(super) acks_untracked: bool,
    pub(crate) directory: Option<PathBuf>,
    pub(super) message_timeout: Duration,
    pub(super) tick: Option<Duration>,
}

impl Settings {
    pub(crate) fn new(config: &Config) -> Result<Self, ConfigError> {
        if config.get::<String>(SERIALIZER)?.is_some_and(|name| !name.ends_with("JsonSerializer")) {
            return Err(config.refuse(SERIALIZER, "children can only speak JSON here".into()));
        }
        let seconds = |key| Ok(config.seconds(key)?.unwrap_or(Duration::from_secs(30)));
        let max_message = config.number(keys::SUBPROCESS_MAX_MESSAGE, 1..=1 << 30)?;
        Ok(Self {
            timeout: seconds(keys::SUBPROCESS_TIMEOUT)?,
            max_restarts: config.number(keys::SUBPROCESS_MAX_RESTARTS, 0..=1 << 30)?.unwrap_or(10),
            max_message: max_message.unwrap_or(64 << 20),
            acks_untracked: config.get(keys::SUBPROCESS_ACKS_UNTRACKED)?.unwrap_or(true),
            directory: config.get(keys::SUBPROCESS_DIR)?,
            message_timeout: seconds(keys::TIMEOUT)?,
            tick: config.seconds(keys::TICK)?,
        })
    }
}
