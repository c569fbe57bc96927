//! The disruptor and its channel against rtrb, the `disruptor` crate and crossbeam-channel.
//!
//! Messages are the numbers from 0 up, as `u64`, and each consumer's sum is checked. Where a peer
//! can wait in several ways, each round runs them all and keeps the best.

mod atomics;
mod crossbeam;
mod disruptor;
mod harness;
mod ours;
mod rtrb;

use self::harness::{Idle, Shape};
use crate::{
    Options, Result, Suite,
    report::{
        Report,
        Target::{self, AtLeast, AtMost},
    },
};

pub const SUITE: Suite = Suite { name: "ring", run, child: None };

const SLOTS: usize = 16_384;
const BATCH: usize = 256;
const PRODUCERS: u64 = 3;
const MILLION: u64 = 1 << 20;
const ROUND_TRIPS: u64 = 200_000;

fn run(_: &Options, report: &mut Report) -> Result {
    use Idle::{Pause, Yield};

    let count = 32 * MILLION;
    report.compare(
        "ring: 1 to 1, one at a time, spinning",
        "M/s",
        &mut || ours::singly(count),
        &mut [
            ("rtrb", AtLeast(1.0), &mut || most(|idle| rtrb::singly(count, idle))),
            ("disruptor", AtLeast(1.5), &mut || most(|idle| disruptor::singly(count, idle))),
        ],
    )?;

    let count = 128 * MILLION;
    report.compare(
        "ring: 1 to 1, batches of 256, spinning",
        "M/s",
        &mut || ours::batches(count),
        &mut [
            ("rtrb", AtLeast(1.0), &mut || most(|idle| rtrb::batches(count, idle))),
            ("disruptor", AtLeast(1.0), &mut || most(|idle| disruptor::batches(count, idle))),
        ],
    )?;

    // Both sides use the channel whose sender can be cloned.
    for (workload, producers, target) in [
        ("ring: 1 to 1, default waiting", 1, 3.0),
        ("ring: 3 to 1, default waiting", PRODUCERS, 1.5),
    ] {
        let count = 6 * MILLION;
        report.compare(
            workload,
            "M/s",
            &mut || ours::fan_in(count, producers),
            &mut [
                ("crossbeam-channel", AtLeast(target), &mut || crossbeam::fan_in(count, producers)),
                ("disruptor", Target::None, &mut || disruptor::fan_in(count, producers, Yield)),
            ],
        )?;
    }

    // Where four threads share fewer cores, the peer's own ways to wait lose most of each time
    // slice. So it is also given one that yields, on both sides, and is measured with each.
    for (workload, shape) in
        [("ring: pipeline of three", Shape::Pipeline), ("ring: diamond", Shape::Diamond)]
    {
        let count = 32 * MILLION;
        report.compare(
            workload,
            "M/s",
            &mut || ours::graph(count, shape),
            &mut [
                ("disruptor, made to yield", AtLeast(2.0), &mut || {
                    disruptor::graph(count, shape, Yield)
                }),
                ("disruptor, spinning", AtLeast(2.0), &mut || {
                    disruptor::graph(MILLION / 2, shape, Pause)
                }),
            ],
        )?;
    }

    report.compare(
        "ring: round trip, spinning",
        "ns",
        &mut || ours::round_trip(ROUND_TRIPS),
        &mut [
            ("two bare atomics", AtMost(1.25), &mut || least(atomics::round_trip)),
            ("rtrb", Target::None, &mut || least(rtrb::round_trip)),
        ],
    )
}

fn most(run: impl Fn(Idle) -> Result<f64>) -> Result<f64> {
    Ok(run(Idle::Busy)?.max(run(Idle::Pause)?).max(run(Idle::LongPause)?))
}

fn least(run: impl Fn(u64, Idle) -> Result<f64>) -> Result<f64> {
    Ok(run(ROUND_TRIPS, Idle::Busy)?.min(run(ROUND_TRIPS, Idle::Pause)?))
}
