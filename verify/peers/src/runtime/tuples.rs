//! 100-byte tuples to a bolt that only counts them, and the same through a bare lane.

use std::{thread, time::Instant};

use eyewall_ring::lane;
use eyewall_runtime::{Bolt, Drain, Next, Output, Spout, SpoutOutput, Topology};

use super::trial::{Trial, print_end, print_start};
use crate::Result;

const TUPLES: u64 = 2_000_000;
const BYTES: usize = 100;

/// Writes a tuple, which begins with its number.
#[inline]
fn fill(number: u64, bytes: &mut [u8]) {
    bytes[..8].copy_from_slice(&number.to_le_bytes());
    bytes[8..BYTES].fill(number as u8);
}

/// Counts tuples and adds up their numbers.
#[derive(Default)]
struct Counter {
    count: u64,
    sum: u64,
}

impl Counter {
    #[inline]
    fn add(&mut self, bytes: &[u8]) {
        self.count += 1;
        self.sum += bytes.first_chunk().map_or(0, |&number| u64::from_le_bytes(number));
    }

    fn check(&self) -> Result {
        if self.count != TUPLES || self.sum != TUPLES * (TUPLES - 1) / 2 {
            return Err(format!("{} tuples came, with the sum {}", self.count, self.sum).into());
        }
        Ok(())
    }
}

/// Uses a lane of the size that the runtime gives the topology.
pub fn bare_lane() -> Result<f64> {
    let (mut writer, mut reader) = lane::Builder::new(1 << 20).build()?;
    let mut counter = Counter::default();
    let start = Instant::now();
    let writing = thread::spawn(move || -> Result {
        for number in 0..TUPLES {
            let mut slot = writer.reserve(BYTES)?;
            fill(number, &mut slot);
            slot.commit();
        }
        Ok(())
    });
    while let Ok(message) = reader.recv() {
        counter.add(&message);
    }
    writing.join().map_err(|_| "the writer panicked")??;
    counter.check()?;
    Ok(TUPLES as f64 / start.elapsed().as_secs_f64() / 1e6)
}

pub fn rate(acks: bool) -> Result<f64> {
    let figures = Trial::new("tuples").with("acks", acks).run()?;
    Ok(figures.get("tuples")? / figures.elapsed()?.as_secs_f64() / 1e6)
}

struct Source {
    next: u64,
    tracked: bool,
}

impl Spout for Source {
    type Out = [u8];
    type Id = ();

    fn activate(&mut self) -> Result {
        print_start();
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let number = self.next;
        let emit = |out: &mut SpoutOutput<Self>| {
            out.to_default().emit_with(BYTES, |bytes| fill(number, bytes));
        };
        if self.tracked {
            out.track((), emit);
        } else {
            emit(out);
        }
        self.next += 1;
        Ok(if self.next == TUPLES { Next::Finished } else { Next::Emitted })
    }
}

impl Bolt for Counter {
    type In = [u8];
    type Out = ();

    fn execute(&mut self, bytes: &[u8], _: &mut Output<()>) -> Result {
        self.add(bytes);
        Ok(())
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        print_end();
        self.check()?;
        println!("tuples {}", self.count);
        Ok(())
    }
}

pub fn child(trial: &Trial) -> Result {
    let tracked = trial.flag("acks")?;
    let mut topology = Topology::builder("tuples");
    let tuples = topology.spout("source", move |_| Source { next: 0, tracked }).stream();
    topology.bolt("counter", |_| Counter::default()).shuffle(&tuples);
    topology.build()?.run(trial.config()?)?;
    Ok(())
}
