//! Event time: timestamps, and how far the time of a stream has come.

use serde::{Deserialize, Serialize};

/// A time in milliseconds, usually since the Unix epoch. As a watermark, `Timestamp::MIN` means that
/// there is none yet, and `Timestamp::MAX` that the input has ended.
pub type Timestamp = i64;

/// The time that a bolt's [windows](crate::Declarer::keeps_windows) are in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeDomain {
    /// The timestamps of the tuples, whose progress the watermarks tell.
    Event,
    /// The system's clock.
    Processing,
}

/// What a task, a lane or a component says about the tuples that it has yet to deliver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// None of those tuples is older than this.
    pub(crate) watermark: Timestamp,
    pub(crate) activity: Activity,
}

/// Being idle or finished is a state of its own, and not a watermark. An infinite watermark from a
/// finished source would end time for good as soon as the other sources went idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Activity {
    Active,
    Idle,
    Finished,
}

/// The part of a task's time that is saved with its state, with the names of its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedTime {
    /// The watermark that it has made from the timestamps that it assigns.
    pub(crate) promised: Timestamp,
    /// The watermark of its input.
    pub(crate) watermark: Timestamp,
}

impl SavedTime {
    /// Returns the time of a task that takes over from two. It calls no tuple late that either of
    /// them would have taken, and opens no window again that either has closed.
    pub(crate) fn merge(self, other: Self) -> Self {
        Self {
            promised: self.promised.min(other.promised),
            watermark: self.watermark.max(other.watermark),
        }
    }
}

impl Default for Progress {
    fn default() -> Self {
        Self { watermark: Timestamp::MIN, activity: Activity::Active }
    }
}

impl Activity {
    /// Undoes `activity as u32`.
    pub(crate) fn from_code(code: u32) -> Option<Self> {
        [Self::Active, Self::Idle, Self::Finished].get(code as usize).copied()
    }
}

impl Progress {
    /// Returns the progress of several streams together: the least watermark of the active ones, or
    /// the greatest of all if none is active.
    pub(crate) fn merge(all: impl IntoIterator<Item = Self>) -> Self {
        let merged = all.into_iter().reduce(|a, b| match (a.activity, b.activity) {
            (Activity::Active, Activity::Active) => {
                Self { watermark: a.watermark.min(b.watermark), ..a }
            }
            (Activity::Active, _) => a,
            (_, Activity::Active) => b,
            _ => Self {
                watermark: a.watermark.max(b.watermark),
                activity: a.activity.min(b.activity),
            },
        });
        merged.unwrap_or_default()
    }

    /// Returns the watermark for a status, which shows neither of the two infinite ones.
    pub(crate) fn finite_watermark(self) -> Option<Timestamp> {
        Some(self.watermark).filter(|time| ![Timestamp::MIN, Timestamp::MAX].contains(time))
    }
}

#[test]
fn only_active_streams_hold_time_back_and_a_finished_one_does_not_end_it() {
    use Activity::{Active, Finished, Idle};

    for (streams, expected) in [
        ([(5, Active), (3, Active), (1, Idle)], (3, Active)),
        ([(5, Active), (3, Finished), (9, Idle)], (5, Active)),
        ([(5, Idle), (7, Finished), (1, Idle)], (7, Idle)),
        ([(5, Finished), (7, Finished), (1, Finished)], (7, Finished)),
    ] {
        let progress = |(watermark, activity)| Progress { watermark, activity };
        let mut streams = streams.map(progress);
        for _ in 0..streams.len() {
            streams.rotate_left(1);
            assert_eq!(Progress::merge(streams), progress(expected), "{streams:?}");
        }
    }
}
