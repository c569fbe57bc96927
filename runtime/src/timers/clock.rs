//! One task's view of event time or of processing time.

use std::time::{Duration, Instant, SystemTime};

use crate::{Context, Timestamp, graph::Domain};

/// The system's clock can be set while a task sleeps, so no sleep is longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub(super) struct Clock {
    task: Context,
    domain: Domain,
    /// The last processing time that was read. It keeps the time from going back.
    last_read: Timestamp,
    /// The time that the task is to be woken for, and when that will happen.
    alarm: Option<(Timestamp, Instant)>,
}

impl Clock {
    pub(super) fn new(task: &Context, domain: Domain) -> Self {
        if domain == Domain::Processing {
            // Timers that are restored may be overdue.
            task.wake_at(Instant::now());
        }
        Self { task: task.clone(), domain, last_read: 0, alarm: None }
    }

    #[inline]
    pub(super) fn now(&mut self) -> Timestamp {
        match self.domain {
            Domain::Event => self.task.watermark(),
            Domain::Processing => {
                let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                self.last_read = self.last_read.max(since_epoch.as_millis() as Timestamp);
                self.last_read
            }
        }
    }

    /// Makes sure that the task has a call no later than `time`. In event time the watermark does.
    pub(super) fn call_by(&mut self, time: Timestamp) {
        if self.domain == Domain::Event {
            return;
        }
        let now = Instant::now();
        if self.alarm.is_none_or(|(set_for, rings_at)| time < set_for || rings_at <= now) {
            let wait = time.saturating_sub(self.now()).max(0).cast_unsigned();
            let rings_at = now + Duration::from_millis(wait).min(LONGEST_SLEEP);
            self.alarm = Some((time, rings_at));
            self.task.wake_at(rings_at);
        }
    }
}
