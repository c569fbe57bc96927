//! What it costs to hand a tuple to a task on the same thread, beside a call through a trait object.

use std::{hint::black_box, time::Instant};

use eyewall_runtime::{Bolt, Drain, Next, Output, Spout, SpoutOutput, Topology};

use super::trial::{Trial, print_end, print_start};
use crate::Result;

const TUPLES: u64 = 1_000_000;
/// How many stages add one to each number between the source and the sum.
const RELAYS: u64 = 7;
const HOPS: u64 = TUPLES * (RELAYS + 1);
const EXPECTED_SUM: u64 = TUPLES * (TUPLES - 1) / 2 + TUPLES * RELAYS;

fn check(sum: u64) -> Result {
    if sum != EXPECTED_SUM {
        return Err(format!("the sum is {sum} and not {EXPECTED_SUM}").into());
    }
    Ok(())
}

/// A stage that is handed each number by a call. Like a bolt, it can fail.
trait Stage {
    fn take(&mut self, number: u64) -> Result;
    fn sum(&self) -> u64;
}

struct CallingRelay(Box<dyn Stage>);

impl Stage for CallingRelay {
    fn take(&mut self, number: u64) -> Result {
        self.0.take(number + 1)
    }

    fn sum(&self) -> u64 {
        self.0.sum()
    }
}

struct Sum(u64);

impl Stage for Sum {
    fn take(&mut self, number: u64) -> Result {
        self.0 += number;
        Ok(())
    }

    fn sum(&self) -> u64 {
        self.0
    }
}

/// Returns the nanoseconds that one call takes.
pub fn calls() -> Result<f64> {
    // The compiler must not see through the chain, as it cannot see through a topology.
    let mut first: Box<dyn Stage> = black_box(Box::new(Sum(0)));
    for _ in 0..RELAYS {
        first = black_box(Box::new(CallingRelay(first)));
    }
    let start = Instant::now();
    for number in 0..TUPLES {
        first.take(number)?;
    }
    let elapsed = start.elapsed();
    check(first.sum())?;
    Ok(elapsed.as_nanos() as f64 / HOPS as f64)
}

/// Returns the nanoseconds from one task's `emit` to the next task's.
pub fn tuples() -> Result<f64> {
    let figures = Trial::new("hops").with("topology.worker.threads", 1).run()?;
    Ok(figures.elapsed()?.as_nanos() as f64 / HOPS as f64)
}

struct Source(u64);

impl Spout for Source {
    type Out = u64;
    type Id = ();

    fn activate(&mut self) -> Result {
        print_start();
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        out.emit(self.0);
        self.0 += 1;
        Ok(if self.0 == TUPLES { Next::Finished } else { Next::Emitted })
    }
}

struct Relay;

impl Bolt for Relay {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, number: u64, out: &mut Output<u64>) -> Result {
        out.emit(number + 1);
        Ok(())
    }
}

impl Bolt for Sum {
    type In = u64;
    type Out = ();

    fn execute(&mut self, number: u64, _: &mut Output<()>) -> Result {
        self.0 += number;
        Ok(())
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        print_end();
        check(self.0)
    }
}

pub fn child(trial: &Trial) -> Result {
    let mut topology = Topology::builder("hops");
    let mut numbers = topology.spout("source", |_| Source(0)).stream();
    for relay in 0..RELAYS {
        numbers = topology.bolt(&format!("relay-{relay}"), |_| Relay).shuffle(&numbers).stream();
    }
    topology.bolt("sum", |_| Sum(0)).shuffle(&numbers);
    topology.build()?.run(trial.config()?)?;
    Ok(())
}
