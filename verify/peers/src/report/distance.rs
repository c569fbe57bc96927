//! How far apart the two cores are.
//!
//! A virtual machine's host moves its cores about. While they share a cache, a line passes between
//! them several times faster than while they do not, and that changes most ratios.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

use crossbeam_utils::CachePadded;

use super::statistics::Sample;
use crate::{Result, cores};

/// Cores whose round trip takes fewer nanoseconds than this are taken to share a cache.
const NEAR: f64 = 250.0;

/// The probe times this many bursts and takes the median, so an interrupt does not skew it.
const BURSTS: u64 = 9;
const TRIPS_IN_A_BURST: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Near,
    Far,
}

impl Placement {
    pub fn at(distance: f64) -> Self {
        if distance < NEAR { Self::Near } else { Self::Far }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Near => "near",
            Self::Far => "far",
        }
    }
}

/// Returns the round trip of a cache line between the cores, in nanoseconds.
pub fn measure() -> Result<f64> {
    // Relaxed throughout: the counters publish nothing but themselves.
    let question = CachePadded::new(AtomicU64::new(0));
    let answer = CachePadded::new(AtomicU64::new(0));
    let echo = || {
        for trip in 1..=BURSTS * TRIPS_IN_A_BURST {
            while question.load(Relaxed) != trip {
                std::hint::spin_loop();
            }
            answer.store(trip, Relaxed);
        }
        Ok(())
    };
    let time_burst = |burst: u64| {
        let start = Instant::now();
        for trip in burst * TRIPS_IN_A_BURST + 1..=(burst + 1) * TRIPS_IN_A_BURST {
            question.store(trip, Relaxed);
            while answer.load(Relaxed) != trip {
                std::hint::spin_loop();
            }
        }
        start.elapsed().as_nanos() as f64 / TRIPS_IN_A_BURST as f64
    };
    cores::run_on_both(echo, || Ok(Sample::new((0..BURSTS).map(time_burst)).median()))
}
