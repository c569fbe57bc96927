//! rtrb's side of each workload.

use rtrb::RingBuffer;

use super::{
    BATCH, SLOTS,
    harness::{Idle, latency, pinned, rate},
};
use crate::Result;

pub fn singly(count: u64, idle: Idle) -> Result<f64> {
    let (mut producer, mut consumer) = RingBuffer::new(SLOTS);
    let produce = move || {
        (0..count).for_each(|number| idle.until(|| producer.push(number).ok()));
        Ok(())
    };
    let consume = move || Ok((0..count).map(|_| idle.until(|| consumer.pop().ok())).sum());
    rate(count, pinned(produce, consume)?)
}

pub fn batches(count: u64, idle: Idle) -> Result<f64> {
    let (mut producer, mut consumer) = RingBuffer::<u64>::new(SLOTS);
    let produce = move || {
        for first in (0..count).step_by(BATCH) {
            idle.until(|| {
                let mut chunk = producer.write_chunk_uninit(BATCH).ok()?;
                // A batch never wraps, since its length divides the ring's.
                let (slots, _) = chunk.as_mut_slices();
                let written = slots.len();
                for (index, slot) in slots.iter_mut().enumerate() {
                    slot.write(first + index as u64);
                }
                // SAFETY: the loop has written that many.
                unsafe { chunk.commit(written) };
                Some(())
            });
        }
        Ok(())
    };
    let consume = move || {
        let (mut sum, mut left) = (0, count as usize);
        while left > 0 {
            let len = idle.until(|| Some(consumer.slots()).filter(|&len| len > 0)).min(SLOTS / 4);
            let chunk = consumer.read_chunk(len)?;
            let (front, back) = chunk.as_slices();
            sum += front.iter().sum::<u64>() + back.iter().sum::<u64>();
            chunk.commit_all();
            left -= len;
        }
        Ok(sum)
    };
    rate(count, pinned(produce, consume)?)
}

pub fn round_trip(count: u64, idle: Idle) -> Result<f64> {
    let (mut ask, mut asked) = RingBuffer::<u64>::new(SLOTS);
    let (mut answer, mut answered) = RingBuffer::new(SLOTS);
    let echo =
        move || (0..count).try_for_each(|_| Ok(answer.push(idle.until(|| asked.pop().ok()))?));
    let call = move || {
        (0..count).try_fold(0, |sum, number| {
            ask.push(number)?;
            Ok(sum + idle.until(|| answered.pop().ok()))
        })
    };
    latency(count, pinned(echo, call)?)
}
