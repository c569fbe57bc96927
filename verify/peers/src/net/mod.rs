//! `eyewall-net` against ZeroMQ and plain TCP, on loopback.
//!
//! Each side has a thread that sends and one that receives, and whatever threads its library adds.
//! Senders copy each message from a buffer of their own, and receivers add up every byte.

mod idle;
mod ours;
mod patterns;
mod plain;
mod workload;
mod zeromq;

use self::ours::Setup;
use crate::{
    Options, Result, Suite,
    report::{Report, Target},
};

pub const SUITE: Suite = Suite { name: "net", run, child: Some(idle::clients) };

fn run(_: &Options, report: &mut Report) -> Result {
    for setup in [Setup::IoUring, Setup::Epoll, Setup::Tls] {
        // All but one of the targets are for the default driver. No peer is encrypted.
        let target = |target| if setup == Setup::IoUring { target } else { Target::None };
        for (name, len, least) in [("64 B", 64, 5.0), ("1 KiB", 1024, 3.0)] {
            let millions = |rate: f64| rate / 1e6;
            report.compare(
                &format!("net {setup}: {name}, one way"),
                "M/s",
                &mut || ours::one_way(setup, len).map(millions),
                &mut [("ZeroMQ", target(Target::AtLeast(least)), &mut || {
                    zeromq::one_way(len).map(millions)
                })],
            )?;
        }
        let large_target = match setup {
            Setup::Tls => Target::AtLeast(1.0),
            _ => target(Target::AtLeast(1.5)),
        };
        let len = 64 << 10;
        let gigabytes = |rate: f64| rate * len as f64 / 1e9;
        report.compare(
            &format!("net {setup}: 64 KiB, one way"),
            "GB/s",
            &mut || ours::one_way(setup, len).map(gigabytes),
            &mut [
                ("ZeroMQ", large_target, &mut || zeromq::one_way(len).map(gigabytes)),
                ("plain TCP", Target::None, &mut || plain::one_way(len).map(gigabytes)),
            ],
        )?;
        report.compare(
            &format!("net {setup}: round trip, driven by the caller"),
            "µs",
            &mut || ours::driven_round_trip(setup, 0),
            &mut [("plain TCP, spinning", target(Target::AtMost(1.4)), &mut plain::round_trip)],
        )?;
        report.compare(
            &format!("net {setup}: round trip, own thread"),
            "µs",
            &mut || ours::round_trip(setup),
            &mut [("ZeroMQ", target(Target::AtMost(0.5)), &mut zeromq::round_trip)],
        )?;
    }
    report.compare(
        "net: round trip beside 8,000 idle lanes",
        "µs",
        &mut || ours::driven_round_trip(Setup::IoUring, 8000),
        &mut [("ours beside none", Target::AtMost(1.5), &mut || {
            ours::driven_round_trip(Setup::IoUring, 0)
        })],
    )?;
    report.budget(
        "net: a server of 1,000 idle sessions",
        "% of a core",
        &mut idle::server_load,
        1.0,
    )?;
    patterns::run(report)
}
