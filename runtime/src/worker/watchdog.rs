//! Keeps an executor from holding on to a shared thread, or to packed and combined tuples.
//!
//! A burst is sized by how long earlier calls took, so it runs far too long when calls turn slow.
//! The watchdog then ends the burst. A single call cannot be ended, and is named in the log.

use std::{
    sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel},
    thread,
    time::Duration,
};

use crate::{
    RunError, config::keys, executor::ExecutorContext, retry::spawn_thread, routing::COMBINING,
    sync::Reason,
};

const PERIOD: Duration = Duration::from_millis(40);
/// A burst that has taken this long is ended after the current call.
const LONG_BURST: Duration = Duration::from_millis(10);

/// Its thread ends when it is dropped.
pub(super) struct Watchdog {
    _keep_running: SyncSender<()>,
}

pub(super) struct Watched {
    pub(super) executor: ExecutorContext,
    /// True if the executor has others on its thread, and has not been named in the log yet.
    pub(super) may_warn: bool,
}

/// Returns whether an executor packs or combines, so that its tuples wait for the end of its step.
pub(super) fn holds_tuples_back(executor: &ExecutorContext) -> bool {
    let mut inputs = executor.worker.graph.components.iter().flat_map(|bolt| &bolt.inputs);
    let component = executor.executor().component;
    executor.shared_thread.is_some()
        || inputs.any(|input| input.source == component && input.grouping_name == COMBINING)
}

impl Watchdog {
    pub(super) fn start(mut watched: Vec<Watched>) -> Result<Self, RunError> {
        let (keep_running, stopped) = sync_channel(0);
        let builder = || thread::Builder::new().name("eyewall-watch".into());
        spawn_thread(builder, move || {
            while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                for Watched { executor, may_warn } in &mut watched {
                    if executor.metrics.running_for() > LONG_BURST {
                        executor.interrupts.raise(Reason::Yield);
                    }
                    if *may_warn && executor.metrics.has_run_long() {
                        *may_warn = false;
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
        keys::OWN_THREADS,
    );
}
