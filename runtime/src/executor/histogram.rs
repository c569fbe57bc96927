//! Counts durations in buckets that are a quarter of an octave wide.

use super::gauges::Gauge;

const BUCKETS: usize = 4 * 63;

/// One thread records, and any may read.
#[derive(Debug)]
pub(crate) struct Histogram([Gauge; BUCKETS]);

impl Default for Histogram {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Gauge::default()))
    }
}

impl Histogram {
    #[inline]
    pub(super) fn record(&self, nanos: u64, count: u64) {
        let shift = (nanos | 4).ilog2() - 2;
        self.0[(4 * u64::from(shift) + (nanos >> shift)) as usize].add(count);
    }

    /// The buckets that are not empty: the most nanoseconds that each holds, and its count.
    pub(super) fn read(&self) -> Vec<(u64, u64)> {
        let most = |bucket: usize| {
            let shift = (bucket / 4).saturating_sub(1);
            (((bucket - 4 * shift + 1) as u128) << shift) - 1
        };
        let buckets =
            self.0.iter().enumerate().map(|(bucket, count)| (most(bucket) as u64, count.get()));
        buckets.filter(|&(_, count)| count > 0).collect()
    }
}

#[test]
fn a_bucket_overstates_by_a_quarter_at_most() {
    for nanos in (0..70).chain([999, 1024, 123_456_789, u64::MAX / 3, u64::MAX]) {
        let histogram = Histogram::default();
        histogram.record(nanos, 2);
        let [(most, 2)] = histogram.read()[..] else { panic!("{nanos} is not in one bucket") };
        assert!(nanos <= most && most - nanos <= nanos / 4, "{nanos} counts as {most}");
    }
}
