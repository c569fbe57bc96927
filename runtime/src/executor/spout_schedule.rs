//! When a spout task's `next` is to be called again.

use std::time::{Duration, Instant};

use crate::Next;

/// An idle spout that cannot be woken is polled after this long, and then less and less often.
const FIRST_POLL: Duration = Duration::from_millis(1);
const LONGEST_POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Default)]
pub(super) struct SpoutSchedule {
    /// True if the task's last `activate` came after its last `deactivate`.
    pub(super) is_active: bool,
    next_call: NextCall,
    /// True if an ack ends the current wait.
    waits_for_ack: bool,
    /// True if the task's last answer was not `Next::Emitted`.
    pub(super) was_idle: bool,
    poll_interval: Duration,
}

#[derive(Clone, Copy, Default)]
enum NextCall {
    #[default]
    Now,
    At(Instant),
    WhenWoken,
}

impl SpoutSchedule {
    pub(super) fn new(is_active: bool) -> Self {
        Self { is_active, ..Self::default() }
    }

    pub(super) fn is_due(&self, now: Instant) -> bool {
        match self.next_call {
            NextCall::Now => true,
            NextCall::At(time) => time <= now,
            NextCall::WhenWoken => false,
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.next_call {
            NextCall::At(time) => Some(time),
            NextCall::Now | NextCall::WhenWoken => None,
        }
    }

    /// Ends any wait, after a wake-up or the failure of a message.
    pub(super) fn wake(&mut self) {
        self.next_call = NextCall::Now;
    }

    pub(super) fn handle_ack(&mut self) {
        if self.waits_for_ack {
            self.wake();
        }
    }

    /// Takes the last answer of a burst of `calls` calls.
    pub(super) fn handle_answer(&mut self, answer: Next, calls: u32, can_be_woken: bool) {
        let after =
            |delay| Instant::now().checked_add(delay).map_or(NextCall::WhenWoken, NextCall::At);
        let had_nothing = self.was_idle && calls == 1 && answer == Next::Idle;
        self.was_idle = answer != Next::Emitted;
        let doubled = if had_nothing { 2 * self.poll_interval } else { Duration::ZERO };
        self.poll_interval = doubled.clamp(FIRST_POLL, LONGEST_POLL);
        self.waits_for_ack = answer == Next::Idle;
        self.next_call = match answer {
            Next::Emitted => NextCall::Now,
            Next::Idle if !can_be_woken => after(self.poll_interval),
            Next::IdleFor(delay) => after(delay),
            Next::Idle | Next::Finished => NextCall::WhenWoken,
        };
    }
}
