//! The threads, the clock and the checked sum that every side shares.

use std::{
    ops::Range,
    sync::{
        Arc, Barrier,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use crossbeam_utils::CachePadded;

use crate::Result;

/// What a peer does between two looks.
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
            Self::LongPause => (0..80).for_each(|_| std::hint::spin_loop()),
            Self::Yield => thread::yield_now(),
        }
    }

    #[inline]
    pub fn until<T>(self, mut poll: impl FnMut() -> Option<T>) -> T {
        loop {
            match poll() {
                Some(value) => return value,
                None => self.idle(),
            }
        }
    }
}

/// The first two cores that this process may use.
pub fn cores() -> Result<[core_affinity::CoreId; 2]> {
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    cores.first_chunk().copied().ok_or_else(|| "spinning needs two cores".into())
}

/// Runs two sides on a core each, and gives the time that the second took and its sum.
pub fn pinned(
    first: impl FnOnce() -> Result + Send,
    second: impl FnOnce() -> Result<u64> + Send,
) -> Result<(Duration, u64)> {
    let ([first_core, second_core], both) = (cores()?, Barrier::new(2));
    thread::scope(|scope| {
        let first = scope.spawn(|| {
            core_affinity::set_for_current(first_core);
            both.wait();
            first()
        });
        let second = scope.spawn(|| {
            core_affinity::set_for_current(second_core);
            both.wait();
            let start = Instant::now();
            second().map(|sum| (start.elapsed(), sum))
        });
        first.join().expect("the first side panicked")?;
        second.join().expect("the second side panicked")
    })
}

/// Has each of `producers` clones send its share of the numbers, while this thread consumes.
pub fn fan_in<S: Clone + Send>(
    count: u64,
    producers: u64,
    sender: S,
    produce: impl Fn(S, Range<u64>) -> Result + Sync,
    consume: impl FnOnce() -> u64,
) -> Result<(Duration, u64)> {
    let (start, share, produce) = (Instant::now(), count / producers, &produce);
    thread::scope(|scope| {
        let senders = std::iter::repeat_n(sender, producers as usize).zip(0..);
        let threads: Vec<_> = senders
            .map(|(sender, n)| scope.spawn(move || produce(sender, n * share..(n + 1) * share)))
            .collect();
        let sum = consume();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a producer panicked"))?;
        Ok((start.elapsed(), sum))
    })
}

/// The sum that a stage on a managed thread has reached.
#[derive(Clone, Default)]
pub struct Total(Arc<CachePadded<AtomicU64>>);

impl Total {
    /// A handler that adds events up, and shows its sum at the end of each batch.
    pub fn adder(&self) -> impl FnMut(u64, bool) + Send + use<> {
        let (total, mut sum) = (self.clone(), 0);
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

/// Millions of messages a second, if the sum is that of the first `count` numbers.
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

/// Nanoseconds for each message, with the same check.
pub fn latency(count: u64, outcome: (Duration, u64)) -> Result<f64> {
    rate(count, outcome).map(|rate| 1e3 / rate)
}

/// Numbers a batch that comes in two parts, from `first` up.
#[inline]
pub fn fill((front, back): (&mut [u64], &mut [u64]), first: u64) {
    let middle = first + front.len() as u64;
    for (slots, first) in [(front, first), (back, middle)] {
        slots.iter_mut().enumerate().for_each(|(index, slot)| *slot = first + index as u64);
    }
}
