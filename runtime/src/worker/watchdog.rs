//! Keeps an executor from holding on to a shared thread, as far as that can be done from outside.
//!
//! A burst is sized by how long earlier calls took, so it runs far too long when calls turn slow.
//! The watchdog then ends the burst. A single call cannot be ended, and is named in the log.

use std::{
    io,
    sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel},
    thread,
    time::Duration,
};

use crate::{config::keys, executor::ExecutorContext, sync::Reason};

const PERIOD: Duration = Duration::from_millis(40);
/// A burst that has taken this long is ended after the current call.
const LONG_BURST: Duration = Duration::from_millis(10);

/// Its thread ends when it is dropped.
pub(super) struct Watchdog {
    _keep_running: SyncSender<()>,
}

impl Watchdog {
    /// Takes executors that share their threads with others.
    pub(super) fn start(executors: Vec<ExecutorContext>) -> io::Result<Self> {
        let (keep_running, stopped) = sync_channel(0);
        thread::Builder::new().name("eyewall-watch".into()).spawn(move || {
            let mut has_warned = vec![false; executors.len()];
            while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                for (executor, has_warned) in executors.iter().zip(&mut has_warned) {
                    if executor.metrics.running_for() > LONG_BURST {
                        executor.interrupts.raise(Reason::Yield);
                    }
                    if !*has_warned && executor.metrics.has_run_long() {
                        *has_warned = true;
                        warn(executor);
                    }
                }
            }
        })?;
        Ok(Self { _keep_running: keep_running })
    }
}

fn warn(executor: &ExecutorContext) {
    let placed = executor.executor();
    let task = executor.metrics.read().call.map_or(placed.tasks.start, |call| call.task);
    tracing::warn!(
        "{} holds up shared thread {} of worker {}; if its calls block, give the component threads \
         of its own with `own_threads` or {}",
        executor.worker.placement.name_of(task),
        executor.shared_thread.unwrap_or_default(),
        placed.worker,
        keys::OWN_THREAD,
    );
}
