//! Works out how far each partition may be committed.

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use eyewall_runtime::{Tuple, spouts::Replay, tuple::TupleError};

use super::Record;

/// One partition, from its assignment to this task until its revocation. Dropping this marks its
/// records as revoked, so that a late ack cannot move the offset of a later assignment.
#[derive(Default)]
pub(super) struct PartitionAssignment {
    /// Normally there is one tracker. When offsets go backwards, as they do after the log is
    /// truncated, a new one starts, and the older ones stay until their records are acked.
    trackers: Vec<Arc<OffsetTracker>>,
    last_fetched: i64,
    last_stored: Option<u64>,
}

/// A run of rising offsets, each kept until it is acked. Holds `None` once the partition is revoked.
struct OffsetTracker(Mutex<Option<Replay<()>>>);

impl OffsetTracker {
    fn new() -> Self {
        Self(Mutex::new(Some(Replay::new())))
    }

    fn has_unacked(&self) -> bool {
        self.offsets().as_ref().is_some_and(|offsets| offsets.unresolved() > 0)
    }

    fn offsets(&self) -> MutexGuard<'_, Option<Replay<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PartitionAssignment {
    /// Copies a record out of librdkafka's buffer, and tracks its offset until it is acked.
    pub(super) fn add(&mut self, record: &Record<'_>) -> Result<Fetched, TupleError> {
        let mut bytes = vec![0; Record::size(record)].into_boxed_slice();
        Record::write(record, &mut bytes)?;
        let tracker = match self.trackers.last() {
            Some(tracker) if record.offset > self.last_fetched => tracker.clone(),
            _ => self.trackers.push_mut(Arc::new(OffsetTracker::new())).clone(),
        };
        self.last_fetched = record.offset;
        let offset = record.offset.cast_unsigned();
        if let Some(offsets) = &mut *tracker.offsets() {
            offsets.add(offset, ());
        }
        Ok(Fetched { tracker, offset, bytes })
    }

    /// Returns the offset to commit, if it has changed. Every record before that offset is acked.
    pub(super) fn new_offset(&mut self) -> Option<i64> {
        let latest = self.trackers.pop()?;
        self.trackers.retain(|tracker| tracker.has_unacked());
        self.trackers.push(latest);

        let next = self.last_fetched.cast_unsigned() + 1;
        let first_unacked =
            |tracker: &Arc<OffsetTracker>| Some(tracker.offsets().as_ref()?.resume_at(next));
        let offset = self.trackers.iter().filter_map(first_unacked).min()?;
        if self.last_stored == Some(offset) {
            return None;
        }
        self.last_stored = Some(offset);
        Some(offset.cast_signed())
    }
}

impl Drop for PartitionAssignment {
    fn drop(&mut self) {
        for tracker in &self.trackers {
            *tracker.offsets() = None;
        }
    }
}

/// A record that holds its partition's offset back until it is acked.
pub(super) struct Fetched {
    tracker: Arc<OffsetTracker>,
    offset: u64,
    bytes: Box<[u8]>,
}

impl Fetched {
    pub(super) fn record(&self) -> Record<'_> {
        Record::read(&self.bytes).expect("a record can be read as it was written")
    }

    /// Whether the record's partition was revoked. Its new owner will read the record again.
    pub(super) fn is_revoked(&self) -> bool {
        self.tracker.offsets().is_none()
    }

    pub(super) fn ack(self) {
        if let Some(offsets) = &mut *self.tracker.offsets() {
            offsets.ack(self.offset);
        }
    }
}

impl fmt::Display for Fetched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Record { topic, partition, offset, .. } = self.record();
        write!(f, "{topic} [{partition}] at {offset}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(assignment: &mut PartitionAssignment, offset: i64) -> Fetched {
        assignment.add(&Record { offset, ..Record::default() }).unwrap()
    }

    #[test]
    fn records_from_before_a_log_was_cut_short_still_hold_the_offset_back() {
        let mut assignment = PartitionAssignment::default();
        let [five, nine, seven] = [5, 9, 7].map(|offset| add(&mut assignment, offset));
        seven.ack();
        assert!(!five.is_revoked());
        assert_eq!(assignment.new_offset(), Some(5));
        five.ack();
        assert_eq!(assignment.new_offset(), Some(8));
        nine.ack();
        add(&mut assignment, 20).ack();
        assert_eq!(assignment.new_offset(), Some(21));
    }

    #[test]
    fn offset_is_that_of_the_first_record_not_acked_in_any_order_and_with_gaps() {
        for seed in 0..200 {
            let (mut random, mut assignment) =
                (fastrand::Rng::with_seed(seed), PartitionAssignment::default());
            let mut given = None;
            let (mut open, mut last) = (Vec::new(), random.i64(0..1 << 40));
            for step in 0..100 {
                if open.is_empty() || (step < 60 && random.u8(..3) > 0) {
                    last += *random.choice(&[1, 1, 2, 1000]).unwrap();
                    open.push(add(&mut assignment, last));
                } else {
                    open.remove(random.usize(..open.len())).ack();
                }
                let expected = open.first().map_or(last + 1, |first| first.record().offset);
                given = assignment.new_offset().or(given);
                assert_eq!(given, Some(expected), "seed {seed}, step {step}");
            }
        }
    }
}
