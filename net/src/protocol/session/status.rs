//! How a session stands, as the engine shows it to the application.

use std::{
    ops::Range,
    sync::{Arc, Mutex},
};

use eyewall_ring::Doorbell;

use crate::{SessionEnd, sync::lock};

#[derive(Debug)]
pub(crate) struct Status {
    state: Mutex<State>,
    /// Rings when the session ends.
    pub(crate) doorbell: Doorbell,
    /// The server counts the clones of this. So a session counts against its limit until the protocol
    /// and the application have both let go of it.
    _permit: Arc<()>,
}

#[derive(Debug, Default)]
struct State {
    is_connected: bool,
    is_best_effort: bool,
    end: Option<SessionEnd>,
    losses: Option<Losses>,
}

/// What became of the messages that this side wrote.
#[derive(Clone, Debug)]
pub(crate) struct Losses {
    /// Whether some are not known to have arrived.
    pub(crate) undelivered: bool,
    /// The numbers of those that are not known to have been read.
    pub(crate) unread: Option<Range<u64>>,
}

impl Status {
    pub(in crate::protocol) fn new(permit: Arc<()>) -> Self {
        Self { state: Mutex::default(), doorbell: Doorbell::new(), _permit: permit }
    }

    pub(crate) fn is_connected(&self) -> bool {
        lock(&self.state).is_connected
    }

    pub(crate) fn end(&self) -> Option<SessionEnd> {
        lock(&self.state).end
    }

    /// This is known shortly after the end, unless the engine was stopped.
    pub(crate) fn losses(&self) -> Option<Losses> {
        lock(&self.state).losses.clone()
    }

    /// Whether the server may close without this client having received everything.
    pub(in crate::protocol) fn is_best_effort(&self) -> bool {
        lock(&self.state).is_best_effort
    }

    pub(crate) fn set_best_effort(&self) {
        lock(&self.state).is_best_effort = true;
    }

    pub(in crate::protocol) fn set_connected(&self, is_connected: bool) {
        lock(&self.state).is_connected = is_connected;
    }

    /// Only the first cause counts. It is set before the lanes end, so that whoever sees a lane end
    /// can ask why.
    pub(in crate::protocol) fn set_end(&self, cause: SessionEnd) {
        let mut state = lock(&self.state);
        state.is_connected = false;
        state.end.get_or_insert(cause);
        drop(state);
        self.doorbell.ring();
    }

    pub(in crate::protocol) fn set_losses(&self, losses: Losses) {
        lock(&self.state).losses = Some(losses);
    }
}
