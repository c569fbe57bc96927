//! The floor for a round trip: one cache line each way.

use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Release},
};

use crossbeam_utils::CachePadded;

use super::harness::{Idle, latency, pinned};
use crate::Result;

pub fn round_trip(count: u64, idle: Idle) -> Result<f64> {
    let [ask, answer] = &*Box::new([(); 2].map(|()| CachePadded::new(AtomicU64::new(u64::MAX))));
    let read = move |word: &AtomicU64, number| {
        idle.until(|| Some(word.load(Acquire)).filter(|&seen| seen == number))
    };
    let echo = move || {
        (0..count).for_each(|number| answer.store(read(ask, number), Release));
        Ok(())
    };
    let call = move || {
        let trip = |number| {
            ask.store(number, Release);
            read(answer, number)
        };
        Ok((0..count).map(trip).sum())
    };
    latency(count, pinned(echo, call)?)
}
