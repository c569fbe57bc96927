//! The innermost loops of a spout. They are out of line, so that the spout's code has the registers
//! to itself.

use crate::{
    Failure, Next, Result, Spout, SpoutOutput,
    acking::Outcome,
    metrics::{CallTracker, ExecutorMetrics, TaskMetrics},
    sync::Interrupts,
    task::PendingMessage,
};

/// Calls `next` while it emits, and returns its last answer and the number of calls. An emit that
/// leaves no room for another interrupts the executor.
#[inline(never)]
pub(super) fn call_next<S: Spout>(
    spout: &mut S,
    out: &mut SpoutOutput<S>,
    interrupts: &Interrupts,
    tracker: &CallTracker,
    max_calls: u32,
) -> Result<(Next, u32)> {
    let mut calls = 0;
    loop {
        calls += 1;
        let answer = spout.next(out)?;
        if answer != Next::Emitted || calls == max_calls || interrupts.is_raised() {
            return Ok((answer, calls));
        }
        tracker.next_call();
    }
}

/// Calls `ack` or `fail` for each outcome, and returns whether any was a failure.
#[inline(never)]
pub(super) fn deliver<S: Spout>(
    spout: &mut S,
    out: &mut SpoutOutput<S>,
    outcomes: &[Outcome],
    task_metrics: &TaskMetrics,
    executor_metrics: &ExecutorMetrics,
) -> Result<bool> {
    let task = out.streams.emitter.task();
    let mut latency = executor_metrics.latency.runs();
    let mut any_failed = false;
    for outcome in outcomes {
        let PendingMessage { id, emitted_at } = out.pending[task].remove(outcome.key);
        executor_metrics.call.next_call();
        match outcome.failure {
            None => {
                task_metrics.acked.add(1);
                latency.record(out.now.saturating_sub(emitted_at));
                spout.ack(id, out)?;
            }
            Some(why) => {
                any_failed = true;
                task_metrics.failed.add(1);
                task_metrics.timed_out.add(u64::from(why == Failure::TimedOut));
                spout.fail(id, why, out)?;
            }
        }
    }
    Ok(any_failed)
}
