//! Where one task stands in event time. Only the task's executor writes it.

use super::Cell;
use crate::progress::{Activity, Progress, SavedTime, Timestamp};

#[derive(Debug, Default)]
pub(crate) struct TaskTime {
    /// The newest timestamp that the task has assigned, less the disorder that it allowed then.
    pub(crate) promised: TimeCell,
    /// How many timestamps it has assigned.
    pub(crate) assigned: Cell,
    /// The watermark of its input.
    pub(crate) watermark: TimeCell,
    /// This is 1 if the task has set a timer that is due already, and has not been told since.
    has_overdue_timer: Cell,
    shown_watermark: TimeCell,
    shown_activity: Cell,
}

/// A timestamp that starts as `Timestamp::MIN`.
#[derive(Debug, Default)]
pub(crate) struct TimeCell(Cell);

impl TimeCell {
    #[inline]
    pub(crate) fn get(&self) -> Timestamp {
        self.0.get().cast_signed() ^ Timestamp::MIN
    }

    #[inline]
    pub(crate) fn set(&self, time: Timestamp) {
        self.0.set((time ^ Timestamp::MIN).cast_unsigned());
    }
}

impl TaskTime {
    pub(crate) fn set_overdue_timer(&self, is_overdue: bool) {
        self.has_overdue_timer.set(is_overdue.into());
    }

    pub(crate) fn has_overdue_timer(&self) -> bool {
        self.has_overdue_timer.get() != 0
    }

    /// Sets what the status shows.
    pub(crate) fn show(&self, progress: Progress) {
        self.shown_watermark.set(progress.watermark);
        self.shown_activity.set(progress.activity as u64);
    }

    pub(super) fn shown(&self) -> Progress {
        let activity = Activity::from_code(self.shown_activity.get() as u32);
        Progress {
            watermark: self.shown_watermark.get(),
            activity: activity.unwrap_or(Activity::Active),
        }
    }

    pub(crate) fn save(&self) -> SavedTime {
        SavedTime { promised: self.promised.get(), watermark: self.watermark.get() }
    }

    pub(crate) fn restore(&self, saved: SavedTime) {
        self.promised.set(saved.promised);
        self.watermark.set(saved.watermark);
    }
}
