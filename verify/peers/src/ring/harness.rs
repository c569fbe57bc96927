//! The threads, the clock and the checked sum that every side shares.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use crossbeam_utils::CachePadded;

use crate::{Result, cores};

/// What a peer does between two polls.
#[derive(Clone, Copy)]
pub enum Idle {
    Busy,
    Pause,
    /// Long enough for the other side to get ahead.
    LongPause,
    Yield,
}

/// The order of three stages.
#[derive(Clone, Copy)]
pub enum Shape {
    Pipeline,
    Diamond,
}

impl Idle {
    #[inline]
    pub fn idle(self) {
        match self {
            Self::Busy => {}
            Self::Pause => std::hint::spin_loop(),
            Self::LongPause => long_pause(),
            Self::Yield => thread::yield_now(),
        }
    }

    /// This must be part of the peer's own loop. As a call for each message it halves a peer's rate,
    /// and a plain `#[inline]` leaves that to how the program happens to be split for compilation.
    #[inline(always)]
    pub fn until<T>(self, mut poll: impl FnMut() -> Option<T>) -> T {
        loop {
            match poll() {
                Some(value) => return value,
                None => self.idle(),
            }
        }
    }
}

/// The compiler unrolls this loop, which would make every caller too large to be inlined.
#[inline(never)]
fn long_pause() {
    (0..80).for_each(|_| std::hint::spin_loop());
}

/// Runs two sides on a core each, and returns the time that the second took and its sum.
pub fn pinned(
    first: impl FnOnce() -> Result + Send,
    second: impl FnOnce() -> Result<u64> + Send,
) -> Result<(Duration, u64)> {
    cores::run_on_both(first, || {
        let start = Instant::now();
        let sum = second()?;
        Ok((start.elapsed(), sum))
    })
}

/// Sends an equal share of the numbers from each of `producers` clones of `sender`, while this
/// thread consumes them. Returns the time that it took and the consumer's sum.
pub fn fan_in<S: Clone + Send>(
    count: u64,
    producers: u64,
    sender: S,
    produce: impl Fn(S, Range<u64>) -> Result + Sync,
    consume: impl FnOnce() -> u64,
) -> Result<(Duration, u64)> {
    let share = count / producers;
    let produce = &produce;
    let start = Instant::now();
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for (sender, index) in std::iter::repeat_n(sender, producers as usize).zip(0..) {
            threads.push(scope.spawn(move || produce(sender, index * share..(index + 1) * share)));
        }
        let sum = consume();
        for thread in threads {
            thread.join().map_err(|_| "a producer panicked")??;
        }
        Ok((start.elapsed(), sum))
    })
}

/// The sum that a stage on a managed thread has reached.
#[derive(Clone, Default)]
pub struct Total(Arc<CachePadded<AtomicU64>>);

impl Total {
    /// Returns a handler that adds events up, and stores its sum at the end of each batch.
    pub fn adder(&self) -> impl FnMut(u64, bool) + Send + use<> {
        let total = self.clone();
        let mut sum = 0;
        move |number, end_of_batch| {
            sum += number;
            if end_of_batch {
                total.0.store(sum, Relaxed);
            }
        }
    }

    /// Call it once the stage's thread has been joined.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Checks that the sum is that of the first `count` numbers, and returns millions of messages a
/// second.
pub fn rate(count: u64, (time, sum): (Duration, u64)) -> Result<f64> {
    let expected = count * (count - 1) / 2;
    if sum != expected {
        return Err(format!("the sum is {sum}, not {expected}").into());
    }
    Ok(count as f64 / time.as_secs_f64() / 1e6)
}

/// Like `rate`, for stages that must all have the sum.
pub fn rate_of_all(count: u64, time: Duration, totals: &[Total]) -> Result<f64> {
    totals.iter().try_fold(0.0, |_, total| rate(count, (time, total.get())))
}

/// Like `rate`, but returns the nanoseconds for each message.
pub fn latency(count: u64, outcome: (Duration, u64)) -> Result<f64> {
    rate(count, outcome).map(|rate| 1e3 / rate)
}

/// Writes consecutive numbers, from `first` up, into the two slices of a batch.
#[inline]
pub fn fill((front, back): (&mut [u64], &mut [u64]), first: u64) {
    let middle = first + front.len() as u64;
    for (slots, first) in [(front, first), (back, middle)] {
        slots.iter_mut().enumerate().for_each(|(index, slot)| *slot = first + index as u64);
    }
}
