//! Starts the supervisor's threads.

use std::thread::{self, JoinHandle};

use crate::{RunError, retry::spawn_thread};

/// Starts a thread, and waits out a shortage.
pub(super) fn spawn<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, RunError> {
    spawn_thread(|| thread::Builder::new().name(name.to_owned()), run)
}

/// Starts a thread or fails at once. This is for the driver, which must not wait during a run.
pub(super) fn try_spawn<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, RunError> {
    let thread = thread::Builder::new().name(name.to_owned());
    thread.spawn(run).map_err(RunError::while_trying_to("start a thread"))
}
