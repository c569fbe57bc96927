//! Logs for one task, and limits the rate of warnings so that an outage does not flood the log.

use std::{
    collections::HashMap,
    fmt::Display,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use eyewall_runtime::Context;
use rdkafka::{config::RDKafkaLogLevel, error::KafkaError, types::RDKafkaErrorCode};

/// The least time between two warnings of one kind.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Logger {
    task: String,
    /// When each kind of warning was last logged. The map stays small: a kind is one of this
    /// module's labels, or one of librdkafka's error codes or log facilities.
    warned: Mutex<HashMap<String, Instant>>,
}

impl Logger {
    pub(super) fn new(task: &Context) -> Self {
        let task = format!("{:?} (task {})", task.component(), task.task_id());
        Self { task, warned: Mutex::default() }
    }

    pub(super) fn info(&self, message: impl Display) {
        tracing::info!("{}: {message}", self.task);
    }

    /// Logs a warning, unless one of its kind was logged lately.
    pub(super) fn warn(&self, kind: &str, message: impl Display) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        if warned.get(kind).is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            warned.insert(kind.to_owned(), Instant::now());
            tracing::warn!("{}: {message}", self.task);
        }
    }

    /// Passes on a line of librdkafka's own log.
    pub(super) fn line(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        match level {
            RDKafkaLogLevel::Debug => tracing::debug!("{}: {facility} {line}", self.task),
            RDKafkaLogLevel::Info | RDKafkaLogLevel::Notice => self.info(line),
            // Each of these warnings is about a different property, so none is suppressed.
            _ if facility == "CONFWARN" => tracing::warn!("{}: {line}", self.task),
            _ => self.warn(facility, line),
        }
    }

    /// Logs an error that librdkafka reports for the client as a whole.
    pub(super) fn error(&self, error: &KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::PartitionEOF) => {}
            code => self.warn(&format!("{code:?}"), reason),
        }
    }
}
