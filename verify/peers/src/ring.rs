//! The disruptor and its channel against rtrb, the `disruptor` crate and crossbeam-channel.
//!
//! Messages are the numbers from 0 up, as `u64`, and each consumer's sum is checked. Where a peer
//! can wait in several ways, each is measured and the best counts.

mod atomics;
mod crossbeam;
mod disruptor;
mod harness;
mod ours;
mod rtrb;

use self::harness::{
    Idle::{Busy, LongPause, Pause, Yield},
    Shape,
};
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
const ROUND_TRIPS: u64 = 20_000;

fn run(_: &Options, report: &mut Report) -> Result {
    spinning(report)?;
    channels(report)?;
    graphs(report)?;
    round_trip(report)
}

fn spinning(report: &mut Report) -> Result {
    let count = MILLION;
    report.compare(
        "ring: 1 to 1, one at a time, spinning",
        "M/s",
        &mut || ours::singly(count),
        &mut [
            ("rtrb", AtLeast(1.0), &mut || rtrb::singly(count, Busy)),
            ("rtrb", AtLeast(1.0), &mut || rtrb::singly(count, Pause)),
            ("rtrb", AtLeast(1.0), &mut || rtrb::singly(count, LongPause)),
            ("disruptor", AtLeast(1.5), &mut || disruptor::singly(count, Busy)),
            ("disruptor", AtLeast(1.5), &mut || disruptor::singly(count, Pause)),
            ("disruptor", AtLeast(1.5), &mut || disruptor::singly(count, LongPause)),
        ],
    )?;

    let count = 2 * MILLION;
    report.compare(
        "ring: 1 to 1, batches of 256, spinning",
        "M/s",
        &mut || ours::batches(count),
        &mut [
            ("rtrb", AtLeast(1.0), &mut || rtrb::batches(count, Busy)),
            ("rtrb", AtLeast(1.0), &mut || rtrb::batches(count, Pause)),
            ("rtrb", AtLeast(1.0), &mut || rtrb::batches(count, LongPause)),
            ("disruptor", AtLeast(1.0), &mut || disruptor::batches(count, Busy)),
            ("disruptor", AtLeast(1.0), &mut || disruptor::batches(count, Pause)),
            ("disruptor", AtLeast(1.0), &mut || disruptor::batches(count, LongPause)),
        ],
    )
}

/// Every side uses its kind of channel whose sender can be cloned.
fn channels(report: &mut Report) -> Result {
    let count = 3 * MILLION / 4;
    for (workload, producers, target) in [
        ("ring: 1 to 1, default waiting", 1, 3.0),
        ("ring: 3 to 1, default waiting", PRODUCERS, 1.5),
    ] {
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
    Ok(())
}

/// Where four threads share fewer cores, the peer's own wait strategies spin away most of each time
/// slice. So it is also measured with a strategy that yields, in its producer and its stages.
fn graphs(report: &mut Report) -> Result {
    let count = 4 * MILLION;
    for (workload, shape) in
        [("ring: pipeline of three", Shape::Pipeline), ("ring: diamond", Shape::Diamond)]
    {
        report.compare(
            workload,
            "M/s",
            &mut || ours::graph(count, shape),
            &mut [
                ("disruptor, made to yield", AtLeast(2.0), &mut || {
                    disruptor::graph(count, shape, Yield)
                }),
                ("disruptor, spinning", AtLeast(2.0), &mut || {
                    disruptor::graph(count / 64, shape, Pause)
                }),
            ],
        )?;
    }
    Ok(())
}

fn round_trip(report: &mut Report) -> Result {
    report.compare(
        "ring: round trip, spinning",
        "ns",
        &mut || ours::round_trip(ROUND_TRIPS),
        &mut [
            ("two bare atomics", AtMost(1.25), &mut || atomics::round_trip(ROUND_TRIPS, Busy)),
            ("two bare atomics", AtMost(1.25), &mut || atomics::round_trip(ROUND_TRIPS, Pause)),
            ("rtrb", Target::None, &mut || rtrb::round_trip(ROUND_TRIPS, Busy)),
            ("rtrb", Target::None, &mut || rtrb::round_trip(ROUND_TRIPS, Pause)),
        ],
    )
}
