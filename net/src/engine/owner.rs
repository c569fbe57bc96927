//! The owner of an engine, which stops it when it is dropped.

use std::{
    mem,
    ops::Deref,
    sync::Arc,
    thread::{self, JoinHandle},
};

use super::{command::Command, shared::Shared};

/// Stops the engine when it is dropped, and waits for the engine's thread if it has one.
#[derive(Debug)]
pub(crate) struct EngineOwner {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl EngineOwner {
    pub(crate) fn new(shared: Arc<Shared>, thread: Option<JoinHandle<()>>) -> Self {
        Self { shared, thread }
    }
}

impl Deref for EngineOwner {
    type Target = Arc<Shared>;

    fn deref(&self) -> &Arc<Shared> {
        &self.shared
    }
}

impl Drop for EngineOwner {
    fn drop(&mut self) {
        // A forked child has no thread to stop.
        if self.shared.is_inherited() {
            return mem::forget(self.thread.take());
        }
        // An error here means that the engine has stopped already.
        let _ = self.shared.command(Command::Stop);
        // An event callback may drop the owner, on the engine's own thread.
        if let Some(thread) = self.thread.take_if(|it| it.thread().id() != thread::current().id()) {
            let _ = thread.join();
        }
    }
}
