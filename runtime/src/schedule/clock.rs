//! One task's view of event time or of processing time.

use std::{
    cell::Cell,
    time::{Duration, Instant, SystemTime},
};

use eyewall_runtime::{Context, TimeDomain, Timestamp};

/// The system's clock can be set while a task sleeps, so no sleep is longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub(super) struct Clock {
    task: Context,
    domain: TimeDomain,
    /// The last processing time that was read. It keeps the time from going back.
    last_read: Cell<Timestamp>,
    /// The time that the task is to be woken for, and when that will happen.
    alarm: Option<(Timestamp, Instant)>,
}

impl Clock {
    pub(super) fn new(task: &Context, domain: TimeDomain) -> Self {
        if domain == TimeDomain::Processing {
            // Timers that are restored may be overdue.
            task.wake_at(Instant::now());
        }
        Self { task: task.clone(), domain, last_read: Cell::new(0), alarm: None }
    }

    #[inline]
    pub(super) fn now(&self) -> Timestamp {
        if self.domain == TimeDomain::Event {
            self.task.watermark()
        } else {
            self.read_system_clock()
        }
    }

    fn read_system_clock(&self) -> Timestamp {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.last_read.update(|last| last.max(since_epoch.as_millis() as Timestamp));
        self.last_read.get()
    }

    /// In processing time, makes sure that the task is woken once `time` has come.
    #[inline]
    pub(super) fn wake_by(&mut self, time: Timestamp) {
        if self.domain == TimeDomain::Processing {
            self.set_alarm(time);
        }
    }

    fn set_alarm(&mut self, time: Timestamp) {
        let now = Instant::now();
        if self.alarm.is_none_or(|(set_for, rings_at)| time < set_for || rings_at <= now) {
            let wait = time.saturating_sub(self.now()).max(0).cast_unsigned();
            let rings_at = now + Duration::from_millis(wait).min(LONGEST_SLEEP);
            self.alarm = Some((time, rings_at));
            self.task.wake_at(rings_at);
        }
    }
}
