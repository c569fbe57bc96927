//! The text of a run's events, for replaying a seed.

use std::time::Instant;

use crate::coordinator::Event;

pub(super) struct Log {
    began: Instant,
    /// `None` if nothing is to be kept, since formatting would take most of a seed's time.
    lines: Option<Vec<String>>,
}

impl Log {
    pub(super) fn new(is_kept: bool, began: Instant) -> Self {
        Self { began, lines: is_kept.then(Vec::new) }
    }

    pub(super) fn add(&mut self, now: Instant, line: impl FnOnce() -> String) {
        if let Some(lines) = &mut self.lines {
            lines.push(format!("{:10.4?} {}", now - self.began, line()));
        }
    }

    pub(super) fn lines(&self) -> &[String] {
        self.lines.as_deref().unwrap_or_default()
    }
}

pub(super) fn describe(event: &Event) -> String {
    match event {
        Event::Timeout => "a time-out".to_owned(),
        Event::Worker(id, event) => format!("{id:?} {}", serde_json::json!(event)),
        Event::Request(id, request) => format!("request {id}: {request:?}"),
        Event::Received { host, packet } => format!("from {host} {}", serde_json::json!(packet)),
        Event::Link { host, connected } => format!("the link to {host}, connected: {connected}"),
        Event::StateLoaded(id, result) => format!("the state of {id:?}: {result:?}"),
        Event::StateStored(result) => format!("the end of storing: {result:?}"),
        Event::CheckpointCommitted(result) => format!("the end of a commit: {result:?}"),
        Event::CheckpointCopied(result) => format!("the end of a copy: {result:?}"),
        Event::Failed(error) => error.to_string(),
    }
}
