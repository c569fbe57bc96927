//! A histogram of durations.

use std::{collections::BTreeMap, ops::Add, time::Duration};

use serde::{Deserialize, Serialize};

use super::seconds;

/// Durations, counted in buckets that overstate them by a quarter at most.
///
/// ```no_run
/// # fn watch(control: eyewall_runtime::Control) -> eyewall_runtime::Result {
/// let before = control.status()?.latency("orders");
/// std::thread::sleep(std::time::Duration::from_secs(1));
/// let lately = control.status()?.latency("orders").since(&before);
/// println!("p99 of {} acks: {:?}", lately.count(), lately.percentile(99.0));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Latency {
    /// The sum of all the durations.
    #[serde(rename = "total_secs", with = "seconds")]
    pub total: Duration,
    /// The buckets that are not empty, from the shortest up.
    pub buckets: Vec<Bucket>,
}

/// The durations that are too long for the bucket below, and no longer than `up_to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bucket {
    /// The longest duration that the bucket holds.
    #[serde(rename = "up_to_secs", with = "seconds")]
    pub up_to: Duration,
    /// How many durations the bucket holds.
    pub count: u64,
}

impl Latency {
    /// How many durations it holds.
    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|bucket| bucket.count).sum()
    }

    /// Returns a duration that `percent` of the durations do not exceed, or `None` if there are none.
    pub fn percentile(&self, percent: f64) -> Option<Duration> {
        let mut left = (self.count() as f64 * percent / 100.0).ceil() as u64;
        let reached = self.buckets.iter().find(|bucket| {
            left = left.saturating_sub(bucket.count);
            left == 0
        });
        reached.or(self.buckets.last()).map(|bucket| bucket.up_to)
    }

    /// The durations that have been added since `earlier`. If the counting has begun anew
    /// meanwhile, that is all of them.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let mut counts = self.counts();
        for bucket in &earlier.buckets {
            let count = counts.entry(bucket.up_to).or_default();
            let Some(added) = count.checked_sub(bucket.count) else { return self.clone() };
            *count = added;
        }
        Self::new(self.total.saturating_sub(earlier.total), counts)
    }

    fn counts(&self) -> BTreeMap<Duration, u64> {
        self.buckets.iter().map(|bucket| (bucket.up_to, bucket.count)).collect()
    }

    fn new(total: Duration, counts: BTreeMap<Duration, u64>) -> Self {
        let buckets = counts.into_iter().map(|(up_to, count)| Bucket { up_to, count });
        Self { total, buckets: buckets.filter(|bucket| bucket.count > 0).collect() }
    }
}

impl Add<&Latency> for Latency {
    type Output = Self;

    fn add(self, other: &Self) -> Self {
        let mut counts = self.counts();
        for bucket in &other.buckets {
            *counts.entry(bucket.up_to).or_default() += bucket.count;
        }
        Self::new(self.total.saturating_add(other.total), counts)
    }
}

#[test]
fn percentiles_and_differences_follow_the_buckets() {
    let ms = Duration::from_millis;
    let latency = |counts: &[(u64, u64)]| {
        Latency::new(Duration::ZERO, counts.iter().map(|&(at, count)| (ms(at), count)).collect())
    };
    let (earlier, added) = (latency(&[(1, 99), (8, 1)]), latency(&[(4, 3), (8, 1)]));
    let percentiles = [0.0, 99.0, 99.1, 200.0].map(|percent| earlier.percentile(percent));
    assert_eq!(percentiles, [1, 1, 8, 8].map(|at| Some(ms(at))));
    assert_eq!(Latency::default().percentile(50.0), None);
    assert_eq!((earlier.clone() + &added).since(&earlier), added);
    assert_eq!(added.since(&earlier), added, "it began anew");
}
