//! Counts durations in buckets that are a quarter of an octave wide.

use std::time::Duration;

use super::cell::Cell;
use crate::status::{Bucket, Latency};

const BUCKETS: usize = 4 * 63;

/// A histogram that one thread records into, and that any thread may read.
#[derive(Debug)]
pub(crate) struct Histogram {
    buckets: [Cell; BUCKETS],
    /// The sum in nanoseconds, as the bits of an `f64`. Many pending roots would soon overflow an
    /// integer.
    total: Cell,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { buckets: std::array::from_fn(|_| Cell::default()), total: Cell::default() }
    }
}

impl Histogram {
    #[inline]
    pub(crate) fn record(&self, nanos: u64, count: u64) {
        let shift = (nanos | 4).ilog2() - 2;
        self.buckets[(4 * u64::from(shift) + (nanos >> shift)) as usize].add(count);
        let total = f64::from_bits(self.total.get()) + nanos as f64 * count as f64;
        self.total.set(total.to_bits());
    }

    /// Returns a recorder that is cheaper when consecutive durations are equal, as they are for
    /// roots that were emitted in one step.
    #[inline]
    pub(crate) fn runs(&self) -> Runs<'_> {
        Runs { histogram: self, nanos: 0, count: 0 }
    }

    pub(crate) fn read(&self) -> Latency {
        let upper_bound = |bucket: usize| {
            let shift = (bucket / 4).saturating_sub(1);
            (((bucket - 4 * shift + 1) as u128) << shift) - 1
        };
        let buckets = self.buckets.iter().enumerate().map(|(bucket, count)| Bucket {
            up_to: Duration::from_nanos(upper_bound(bucket) as u64),
            count: count.get(),
        });
        let total = Duration::try_from_secs_f64(f64::from_bits(self.total.get()) / 1e9);
        Latency {
            buckets: buckets.filter(|bucket| bucket.count > 0).collect(),
            total: total.unwrap_or(Duration::MAX),
        }
    }
}

/// Counts equal consecutive durations, and records them together when the duration changes.
pub(crate) struct Runs<'a> {
    histogram: &'a Histogram,
    nanos: u64,
    count: u64,
}

impl Runs<'_> {
    #[inline]
    pub(crate) fn record(&mut self, nanos: u64) {
        if nanos != self.nanos {
            self.histogram.record(self.nanos, self.count);
            self.nanos = nanos;
            self.count = 0;
        }
        self.count += 1;
    }
}

impl Drop for Runs<'_> {
    #[inline]
    fn drop(&mut self) {
        self.histogram.record(self.nanos, self.count);
    }
}

#[test]
fn runs_count_as_single_records_do() {
    let (singly, in_runs) = (Histogram::default(), Histogram::default());
    let mut runs = in_runs.runs();
    for nanos in [5, 5, 900, 0, 0, 5] {
        singly.record(nanos, 1);
        runs.record(nanos);
    }
    drop(runs);
    assert_eq!(singly.read(), in_runs.read());
}

#[test]
fn a_bucket_overstates_by_a_quarter_at_most() {
    for nanos in (0..70).chain([999, 1024, 123_456_789, u64::MAX / 3, u64::MAX]) {
        let histogram = Histogram::default();
        histogram.record(nanos, 2);
        let [Bucket { up_to, count: 2 }] = histogram.read().buckets[..] else {
            panic!("{nanos} is not in one bucket")
        };
        let most = up_to.as_nanos() as u64;
        assert!(nanos <= most && most - nanos <= nanos / 4, "{nanos} counts as {most}");
    }
}
