//! A receiver's count of the messages that it skipped or missed.
//!
//! Every message that is sent to a receiver comes to it once: as a record in its lane, or in the
//! count of a gap. The receiver counts what it passes, and hands that count to the user with the
//! next newest message or as `Lagged`. The count stays exact because the receiver never takes a
//! broadcast's latest message while that message is still on its way through the lane.

use crate::protocol::{Gap, LatestEntry, Stamp};

/// What the receiver has passed last.
#[derive(Clone, Copy, Debug, Default)]
enum Place {
    /// Nothing that was sent to it has come yet.
    #[default]
    Start,
    /// It has passed a gap that ended with this entry, and has not reported it.
    AfterGap(Stamp),
    /// It has passed a record, or has reported a gap.
    AfterMessage,
}

/// How a broadcast's latest message relates to a receiver whose lane has no record and no gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// It was sent before the receiver joined.
    BeforeJoining,
    /// It is the last message of the gap that the receiver has just passed.
    LastMissed,
    /// Its sender is about to deliver it, or died before it could.
    Undelivered,
}

#[derive(Debug, Default)]
pub(super) struct SkipCounter {
    /// The messages that have been passed, and that the user has not been told of.
    unreported: u64,
    place: Place,
    /// The value of `place` before the last call of `report`.
    place_before_report: Place,
    /// The number of the last entry that the receiver took from before it joined.
    taken_entry: u64,
}

impl SkipCounter {
    /// Takes note that the lane has a record, which is newer than any gap that has been passed.
    #[inline(always)]
    pub(super) fn reach_record(&mut self) {
        self.place = Place::AfterMessage;
    }

    /// Counts `messages` that were dropped from the lane.
    pub(super) fn skip(&mut self, messages: u64) {
        self.unreported = self.unreported.saturating_add(messages);
    }

    pub(super) fn pass_gap(&mut self, gap: Gap) {
        self.skip(gap.messages);
        self.place = Place::AfterGap(gap.last_entry);
    }

    #[inline(always)]
    pub(super) fn has_unreported(&self) -> bool {
        self.unreported != 0
    }

    /// Returns the count for the user, and starts a new one. None of these messages can be taken as
    /// the latest after that.
    pub(super) fn report(&mut self) -> u64 {
        self.place_before_report = std::mem::replace(&mut self.place, Place::AfterMessage);
        std::mem::take(&mut self.unreported)
    }

    /// Undoes the last call of `report`, whose result of `messages` has not reached the user.
    pub(super) fn withdraw_report(&mut self, messages: u64) {
        self.place = self.place_before_report;
        self.skip(messages);
    }

    /// Returns `None` if the receiver has no use for `entry`. `was_addressed` says whether the entry
    /// is of a message that was sent to this receiver.
    pub(super) fn standing(
        &self,
        entry: &LatestEntry,
        was_addressed: impl FnOnce() -> bool,
    ) -> Option<Standing> {
        match self.place {
            Place::Start if entry.number == self.taken_entry => None,
            Place::Start if !was_addressed() => Some(Standing::BeforeJoining),
            Place::AfterGap(last) if last == Stamp::of(entry.number) => Some(Standing::LastMissed),
            Place::Start | Place::AfterGap(_) => Some(Standing::Undelivered),
            Place::AfterMessage => None,
        }
    }

    /// Takes note that the receiver gets `entry`, and returns how many it skipped to reach that.
    pub(super) fn take_entry(&mut self, entry: &LatestEntry, standing: Standing) -> u64 {
        match standing {
            Standing::BeforeJoining => {
                self.taken_entry = entry.number;
                0
            }
            Standing::LastMissed => self.report().saturating_sub(1),
            Standing::Undelivered => self.report(),
        }
    }
}
