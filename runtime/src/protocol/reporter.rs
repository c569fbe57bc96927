//! The worker's sending end of the socket to its supervisor.

use std::{os::unix::net::UnixStream, sync::Arc};

use super::{codec, worker::Report};
use crate::sync::Lock;

/// Sends reports from any of a worker's threads. Clones share one socket.
#[derive(Clone)]
pub(crate) struct Reporter(Arc<Lock<UnixStream>>);

impl Reporter {
    pub(crate) fn new(socket: UnixStream) -> Self {
        Self(Arc::new(Lock::new(socket)))
    }

    pub(crate) fn send(&self, report: &Report) {
        // If the supervisor has gone, the worker's reading thread finds out too and ends the worker.
        let _ = codec::send(&*self.0.lock(), report);
    }
}
