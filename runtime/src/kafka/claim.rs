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
pub(super) struct Holding {
    /// One, and more for a while if offsets go back, as they do when a log is cut short.
    claims: Vec<Arc<Claim>>,
    last_fetched: i64,
    last_given: Option<u64>,
}

/// A run of rising offsets, each kept until it is acked. `None` once the partition is taken away.
struct Claim(Mutex<Option<Replay<()>>>);

impl Claim {
    fn offsets(&self) -> MutexGuard<'_, Option<Replay<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Holding {
    pub(super) fn add(&mut self, record: &Record<'_>) -> Result<Fetched, TupleError> {
        let mut bytes = vec![0; Record::size(record)].into_boxed_slice();
        Record::write(record, &mut bytes)?;
        let claim = match self.claims.last() {
            Some(claim) if record.offset > self.last_fetched => claim.clone(),
            _ => self.claims.push_mut(Arc::new(Claim(Mutex::new(Some(Replay::new()))))).clone(),
        };
        self.last_fetched = record.offset;
        let offset = record.offset.cast_unsigned();
        if let Some(offsets) = &mut *claim.offsets() {
            offsets.add(offset, ());
        }
        Ok(Fetched { claim, offset, bytes })
    }

    /// The offset to commit, if it has changed: every record before it is acked.
    pub(super) fn new_offset(&mut self) -> Option<i64> {
        let latest = self.claims.pop()?;
        self.claims.retain(|claim| claim.offsets().iter().any(|offsets| offsets.unresolved() > 0));
        self.claims.push(latest);
        let next = self.last_fetched.cast_unsigned() + 1;
        let offsets =
            self.claims.iter().filter_map(|c| Some(c.offsets().as_ref()?.resume_at(next)));
        let offset = offsets.min()?;
        (self.last_given.replace(offset) != Some(offset)).then_some(offset.cast_signed())
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        self.claims.iter().for_each(|claim| *claim.offsets() = None);
    }
}

/// A record that holds its partition's offset back until it is acked.
pub(super) struct Fetched {
    claim: Arc<Claim>,
    offset: u64,
    bytes: Box<[u8]>,
}

impl Fetched {
    pub(super) fn record(&self) -> Record<'_> {
        Record::read(&self.bytes).expect("a record can be read as it was written")
    }

    /// Whether its partition was taken away. Whoever has that now will read the record again.
    pub(super) fn is_revoked(&self) -> bool {
        self.claim.offsets().is_none()
    }

    pub(super) fn ack(self) {
        self.claim.offsets().as_mut().and_then(|offsets| offsets.ack(self.offset));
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

    fn add(holding: &mut Holding, offset: i64) -> Fetched {
        holding.add(&Record { offset, ..Record::default() }).unwrap()
    }

    #[test]
    fn records_from_before_a_log_was_cut_short_still_hold_the_offset_back() {
        let mut holding = Holding::default();
        let [five, nine, seven] = [5, 9, 7].map(|offset| add(&mut holding, offset));
        seven.ack();
        assert!(!five.is_revoked());
        assert_eq!(holding.new_offset(), Some(5));
        five.ack();
        assert_eq!(holding.new_offset(), Some(8));
        nine.ack();
        add(&mut holding, 20).ack();
        assert_eq!(holding.new_offset(), Some(21));
    }

    #[test]
    fn offset_is_that_of_the_first_record_not_acked_in_any_order_and_with_gaps() {
        for seed in 0..200 {
            let (mut random, mut holding) = (fastrand::Rng::with_seed(seed), Holding::default());
            let mut given = None;
            let (mut open, mut last) = (Vec::new(), random.i64(0..1 << 40));
            for step in 0..100 {
                if open.is_empty() || (step < 60 && random.u8(..3) > 0) {
                    last += *random.choice(&[1, 1, 2, 1000]).unwrap();
                    open.push(add(&mut holding, last));
                } else {
                    open.remove(random.usize(..open.len())).ack();
                }
                let expected = open.first().map_or(last + 1, |first| first.record().offset);
                given = holding.new_offset().or(given);
                assert_eq!(given, Some(expected), "seed {seed}, step {step}");
            }
        }
    }
}
