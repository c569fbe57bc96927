//! Starts the supervisor's threads.

use std::thread::{self, JoinHandle};

use crate::RunError;

pub(super) fn spawn<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, RunError> {
    let thread = thread::Builder::new().name(name.to_owned());
    thread.spawn(run).map_err(RunError::while_trying_to("start a thread"))
}
