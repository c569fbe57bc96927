//! The `disruptor` crate's side of each workload. Dropping its last producer drains the ring and
//! joins its threads.

use std::time::Instant;

use disruptor::{
    ProcessorSettings, Producer, Sequence, build_multi_producer, build_single_producer,
    wait_strategies::WaitStrategy,
};

use super::{
    BATCH, SLOTS,
    harness::{self, Idle, Shape, Total, pinned, rate, rate_of_all},
};
use crate::{Result, cores};

impl WaitStrategy for Idle {
    #[inline]
    fn wait_for(&self, _: Sequence) {
        self.idle();
    }
}

fn handler(total: &Total) -> impl FnMut(&u64, Sequence, bool) + Send + use<> {
    let mut add = total.adder();
    move |&number, _, end_of_batch| add(number, end_of_batch)
}

#[inline(always)]
fn publish(producer: &mut impl Producer<u64>, number: u64, idle: Idle) {
    idle.until(|| producer.try_publish(|slot| *slot = number).ok());
}

pub fn singly(count: u64, idle: Idle) -> Result<f64> {
    let total = Total::default();
    let producer = one_to_one(&total, idle)?;
    time(count, &total, producer, |producer| (0..count).for_each(|n| publish(producer, n, idle)))
}

pub fn batches(count: u64, idle: Idle) -> Result<f64> {
    let total = Total::default();
    let producer = one_to_one(&total, idle)?;
    time(count, &total, producer, |producer| {
        for first in (0..count).step_by(BATCH) {
            idle.until(|| {
                let published = producer.try_batch_publish(BATCH, |slots| {
                    slots.enumerate().for_each(|(index, slot)| *slot = first + index as u64);
                });
                published.ok()
            });
        }
    })
}

fn one_to_one(total: &Total, idle: Idle) -> Result<impl Producer<u64> + Send + use<>> {
    let builder = build_single_producer(SLOTS, || 0, idle).pin_at_core(cores::first_two()?[0].id);
    Ok(builder.handle_events_with(handler(total)).build())
}

/// The consumer has a thread of its own on the first core, so only the second side has work.
fn time<P: Send>(
    count: u64,
    total: &Total,
    mut producer: P,
    produce: impl FnOnce(&mut P) + Send,
) -> Result<f64> {
    let produce = move || {
        produce(&mut producer);
        drop(producer);
        Ok(total.get())
    };
    rate(count, pinned(|| Ok(()), produce)?)
}

pub fn fan_in(count: u64, producers: u64, idle: Idle) -> Result<f64> {
    let total = Total::default();
    let producer =
        build_multi_producer(SLOTS, || 0, idle).handle_events_with(handler(&total)).build();
    let produce = |mut producer, numbers: std::ops::Range<u64>| {
        numbers.for_each(|number| publish(&mut producer, number, idle));
        Ok(())
    };
    let (time, _) = harness::fan_in(count, producers, producer, produce, || 0)?;
    rate(count, (time, total.get()))
}

pub fn graph(count: u64, shape: Shape, idle: Idle) -> Result<f64> {
    // A function of its own gives the loop all the registers, in every build.
    #[inline(never)]
    fn feed(mut producer: impl Producer<u64>, count: u64, idle: Idle) -> std::time::Duration {
        let start = Instant::now();
        (0..count).for_each(|number| publish(&mut producer, number, idle));
        drop(producer);
        start.elapsed()
    }

    let totals: [Total; 3] = Default::default();
    let [first, second, third] = totals.each_ref().map(handler);
    let builder = build_single_producer(SLOTS, || 0, idle).handle_events_with(first);
    let time = match shape {
        Shape::Pipeline => {
            let builder = builder.and_then().handle_events_with(second);
            feed(builder.and_then().handle_events_with(third).build(), count, idle)
        }
        Shape::Diamond => {
            let builder = builder.handle_events_with(second);
            feed(builder.and_then().handle_events_with(third).build(), count, idle)
        }
    };
    rate_of_all(count, time, &totals)
}
