//! 100-byte tuples to a bolt that only counts them, and the same through a bare lane.

use std::{thread, time::Instant};

use eyewall_ring::lane;
use eyewall_runtime::{Bolt, Drain, Next, Output, Spout, SpoutOutput, Topology};

use super::trial::Trial;
use crate::Result;

const TUPLES: u64 = 20_000_000;
const BYTES: usize = 100;

/// Each tuple begins with its number.
#[inline]
fn fill(number: u64, bytes: &mut [u8]) {
    bytes[..8].copy_from_slice(&number.to_le_bytes());
    bytes[8..BYTES].fill(number as u8);
}

#[derive(Default)]
struct Tally {
    count: u64,
    sum: u64,
}

impl Tally {
    #[inline]
    fn add(&mut self, bytes: &[u8]) {
        self.count += 1;
        self.sum += bytes.first_chunk().map_or(0, |&number| u64::from_le_bytes(number));
    }

    fn check(&self) -> Result {
        let right = (self.count, self.sum) == (TUPLES, TUPLES * (TUPLES - 1) / 2);
        if right {
            Ok(())
        } else {
            Err(format!("{} tuples, with the sum {}", self.count, self.sum).into())
        }
    }
}

/// A lane of the size that the runtime gives the topology.
pub fn bare_lane() -> Result<f64> {
    let (mut writer, mut reader) = lane::Builder::new(1 << 20).build()?;
    let (start, mut tally) = (Instant::now(), Tally::default());
    let writing = thread::spawn(move || {
        (0..TUPLES).try_for_each(|number| {
            writer.reserve(BYTES).map(|mut slot| {
                fill(number, &mut slot);
                slot.commit();
            })
        })
    });
    while let Ok(message) = reader.recv() {
        tally.add(&message);
    }
    writing.join().map_err(|_| "the writer panicked")??;
    tally.check().map(|()| TUPLES as f64 / start.elapsed().as_secs_f64() / 1e6)
}

pub fn rate(acks: bool) -> Result<f64> {
    let figures = Trial::new("tuples").with("acks", u8::from(acks)).run()?;
    Ok(figures.get("tuples")? / figures.get("seconds")? / 1e6)
}

struct Source {
    next: u64,
    tracked: bool,
}

impl Spout for Source {
    type Out = [u8];
    type Id = ();

    #[inline(always)]
    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let number = self.next;
        let emit = |out: &mut SpoutOutput<Self>| {
            out.to_default().emit_with(BYTES, |bytes| fill(number, bytes))
        };
        if self.tracked {
            out.track((), emit)
        } else {
            emit(out)
        }
        self.next += 1;
        Ok(if self.next == TUPLES { Next::Finished } else { Next::Emitted })
    }
}

impl Bolt for Tally {
    type In = [u8];
    type Out = ();

    #[inline(always)]
    fn execute(&mut self, bytes: &[u8], _: &mut Output<()>) -> Result {
        self.add(bytes);
        Ok(())
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        self.check().map(|()| println!("tuples {}", self.count))
    }
}

pub fn child(trial: &Trial) -> Result {
    let tracked = trial.number("acks")? == 1;
    let mut topology = Topology::builder("tuples");
    let tuples = topology.spout("source", move |_| Source { next: 0, tracked }).stream();
    topology.bolt("tally", |_| Tally::default()).shuffle(&tuples);
    println!("seconds {}", topology.build()?.run(trial.config()?)?.uptime.as_secs_f64());
    Ok(())
}
