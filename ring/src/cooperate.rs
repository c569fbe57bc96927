//! Makes futures that are always ready yield to their executor now and then.
//!
//! A loop of sends that never have to wait would otherwise keep its thread for good, and no timer
//! or other task on that thread would run.

use std::{
    cell::Cell,
    future::poll_fn,
    task::{Context, Poll},
};

/// How many async calls a thread makes between two yields.
const CALLS: u8 = 128;

// The budget is the thread's and not a channel's, so that all branches of a `select!` run out of it
// together. A task yields only if every branch is pending.
thread_local!(static BUDGET: Cell<u8> = const { Cell::new(CALLS) });

/// Counts one async call, and yields once if the thread's budget is spent. Await it before the call
/// does anything, so that a cancel at this point has no effect.
pub async fn cooperate() {
    let mut cooperation = Cooperation::default();
    poll_fn(|cx| cooperation.poll_proceed(cx)).await;
}

/// The form of [`cooperate`] for a stream or a sink, which keeps it from call to call.
#[derive(Debug, Default)]
pub struct Cooperation {
    has_yielded: bool,
}

impl Cooperation {
    /// Counts one call. If the budget is spent, it wakes the task and is pending, once.
    #[inline]
    pub fn poll_proceed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // Loom runs a model many times on one thread, and each run must behave alike.
        if cfg!(eyewall_loom) {
            return Poll::Ready(());
        }
        if std::mem::take(&mut self.has_yielded) {
            BUDGET.set(CALLS);
        } else if let Some(rest) = BUDGET.get().checked_sub(1) {
            BUDGET.set(rest);
        } else {
            self.has_yielded = true;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }
}

impl Drop for Cooperation {
    /// A caller that polls each new future only once must still make progress.
    #[inline]
    fn drop(&mut self) {
        if self.has_yielded {
            BUDGET.set(CALLS);
        }
    }
}
