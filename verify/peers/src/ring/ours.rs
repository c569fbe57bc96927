//! Eyewall's side of each workload.

use std::time::Instant;

use eyewall_ring::{Wait, channel, disruptor::Builder};

use super::{
    BATCH, SLOTS,
    harness::{self, Shape, Total, latency, pinned, rate, rate_of_all},
};
use crate::Result;

fn spinning() -> channel::Builder {
    channel::Builder::new(SLOTS).wait(Wait::Spin)
}

pub fn singly(count: u64) -> Result<f64> {
    let (mut sender, mut receiver) = spinning().single_producer()?;
    let produce = move || Ok((0..count).try_for_each(|number| sender.send(number))?);
    let consume = move || (0..count).try_fold(0, |sum, _| Ok(sum + receiver.recv()?));
    rate(count, pinned(produce, consume)?)
}

pub fn batches(count: u64) -> Result<f64> {
    let mut graph = Builder::new(SLOTS).wait(Wait::Spin).single_producer(|| 0)?;
    let mut consumer = graph.consumer(&[])?;
    let (mut producer, _) = graph.start()?;
    let produce = move || {
        for first in (0..count).step_by(BATCH) {
            let mut claim = producer.reserve_batch(BATCH)?;
            harness::fill(claim.as_mut_slices(), first);
            claim.publish();
        }
        Ok(())
    };
    let consume = move || {
        let mut sum = 0;
        while let Ok(batch) = consumer.recv() {
            sum += batch.iter().sum::<u64>();
            batch.consume();
        }
        Ok(sum)
    };
    rate(count, pinned(produce, consume)?)
}

pub fn fan_in(count: u64, producers: u64) -> Result<f64> {
    let (sender, mut receiver) = channel::bounded(SLOTS)?;
    let outcome = harness::fan_in(
        count,
        producers,
        sender,
        |mut sender, mut numbers| Ok(numbers.try_for_each(|number| sender.send(number))?),
        move || std::iter::from_fn(|| receiver.recv().ok()).sum(),
    );
    rate(count, outcome?)
}

pub fn graph(count: u64, shape: Shape) -> Result<f64> {
    let mut graph = Builder::new(SLOTS).single_producer(|| 0)?;
    let first = graph.consumer(&[])?;
    let second = match shape {
        Shape::Pipeline => graph.consumer(&[first.stage()])?,
        Shape::Diamond => graph.consumer(&[])?,
    };
    let third = match shape {
        Shape::Pipeline => graph.consumer(&[second.stage()])?,
        Shape::Diamond => graph.consumer(&[first.stage(), second.stage()])?,
    };
    let (mut producer, mut ring) = graph.start()?;
    let totals: [Total; 3] = Default::default();
    for (consumer, total) in [first, second, third].into_iter().zip(&totals) {
        let mut add = total.adder();
        ring.spawn("stage", consumer, move |&number, _, end_of_batch| {
            add(number, end_of_batch);
            Ok(())
        })?;
    }
    let start = Instant::now();
    for number in 0..count {
        let mut slot = producer.reserve()?;
        *slot = number;
        slot.publish();
    }
    producer.close();
    ring.join()?;
    rate_of_all(count, start.elapsed(), &totals)
}

pub fn round_trip(count: u64) -> Result<f64> {
    let (mut ask, mut asked) = spinning().single_producer::<u64>()?;
    let (mut answer, mut answered) = spinning().single_producer()?;
    let echo = move || (0..count).try_for_each(|_| Ok(answer.send(asked.recv()?)?));
    let call = move || {
        (0..count).try_fold(0, |sum, number| {
            ask.send(number)?;
            Ok(sum + answered.recv()?)
        })
    };
    latency(count, pinned(echo, call)?)
}
