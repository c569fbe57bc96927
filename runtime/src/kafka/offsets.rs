//! How far a partition may be committed.

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use eyewall_runtime::{Tuple, spouts::Replay, tuple::TupleError};

use super::Record;

/// One spell of holding a partition. Dropping it revokes its records, so that a late ack cannot
/// move the offset of a later spell.
#[derive(Default)]
pub(super) struct PartitionAssignment {
    /// One, and more for a while if offsets go back, as they do when a log is cut short.
    trackers: Vec<Arc<OffsetTracker>>,
    last_fetched: i64,
    last_stored: Option<u64>,
}

/// A run of rising offsets, each kept until it is acked. `None` once the partition is taken away.
struct OffsetTracker(Mutex<Option<Replay<()>>>);

impl OffsetTracker {
    fn offsets(&self) -> MutexGuard<'_, Option<Replay<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PartitionAssignment {
    pub(super) fn add(&mut self, record: &Record<'_>) -> Result<Fetched, TupleError> {
        let mut bytes = vec![0; Record::size(record)].into_boxed_slice();
        Record::write(record, &mut bytes)?;
        let tracker = match self.trackers.last() {
            Some(tracker) if record.offset > self.last_fetched => tracker.clone(),
            _ => self
                .trackers
                .push_mut(Arc::new(OffsetTracker(Mutex::new(Some(Replay::new())))))
                .clone(),
        };
        self.last_fetched = record.offset;
        let offset = record.offset.cast_unsigned();
        if let Some(offsets) = &mut *tracker.offsets() {
            offsets.add(offset, ());
        }
        Ok(Fetched { tracker, offset, bytes })
    }

    /// The offset to commit, if it has changed: every record before it is acked.
    pub(super) fn new_offset(&mut self) -> Option<i64> {
        let latest = self.trackers.pop()?;
        self.trackers
            .retain(|tracker| tracker.offsets().iter().any(|offsets| offsets.unresolved() > 0));
        self.trackers.push(latest);
        let next = self.last_fetched.cast_unsigned() + 1;
        let offsets =
            self.trackers.iter().filter_map(|c| Some(c.offsets().as_ref()?.resume_at(next)));
        let offset = offsets.min()?;
        (self.last_stored.replace(offset) != Some(offset)).then_some(offset.cast_signed())
    }
}

impl Drop for PartitionAssignment {
    fn drop(&mut self) {
        self.trackers.iter().for_each(|tracker| *tracker.offsets() = None);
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

    /// Whether its partition was taken away. Whoever has that now will read the record again.
    pub(super) fn is_revoked(&self) -> bool {
        self.tracker.offsets().is_none()
    }

    pub(super) fn ack(self) {
        self.tracker.offsets().as_mut().and_then(|offsets| offsets.ack(self.offset));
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
