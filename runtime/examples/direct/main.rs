//! Two topologies on one host, joined by a named `eyewall-shm` channel. Run them in either order:
//!
//! ```sh
//! cargo run --example direct -- receive
//! seq 1000000 | cargo run --example direct -- send
//! ```
//!
//! Lines cross in batches, one at a time. The receiver releases a batch when all its lines are
//! acked, and only then does the sender ack them. So a slow receiver holds the sender back, and
//! whichever of the two is killed, a line that was acked has been printed.

mod inbound;
mod outbound;

use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use clap::{Parser, ValueEnum};
use eyewall_runtime::{Bolt, Config, Output, Result, Topology, spouts::Lines};
use eyewall_shm::{Builder, Channel};

use crate::{inbound::Inbound, outbound::Outbound};

/// Passes lines from one topology's standard input to another's standard output.
#[derive(Clone, Parser)]
#[command(name = "direct")]
struct Options {
    /// Which of the two topologies to run
    side: Side,
    /// The channel's name
    #[arg(default_value = "direct")]
    channel: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Side {
    Send,
    Receive,
}

struct Print;

impl Bolt for Print {
    type In = str;
    type Out = ();

    fn execute(&mut self, line: &str, _: &mut Output<()>) -> Result {
        // In one write, so that a kill leaves no half line.
        Ok(io::stdout().write_all(format!("{line}\n").as_bytes())?)
    }
}

fn open(name: &str) -> Result<Channel<[u8]>> {
    Ok(Builder::one_to_one().open(name)?)
}

fn run(Options { side, channel }: Options) -> Result {
    let topology = match side {
        Side::Send => {
            let mut topology = Topology::builder("direct-send");
            let lines = topology.spout("lines", |task| Lines::stdin(task).map(|l| l.tracked(true)));
            let out = topology.bolt("out", move |_| open(&channel).and_then(Outbound::new));
            out.tick(Duration::from_millis(2)).replaceable().shuffle(&lines.stream());
            topology
        }
        Side::Receive => {
            let mut topology = Topology::builder("direct-receive");
            let lines = topology.spout("in", move |task| Inbound::new(open(&channel)?, task));
            topology.bolt("print", |_| Print).shuffle(&lines.replaceable().stream());
            topology
        }
    };
    // The other side may be away or held up for any time, and a replay would not hurry it.
    topology.build()?.run(Config::new().set("topology.enable.message.timeouts", false))?;
    Ok(())
}

fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(io::stderr).without_time().with_target(false).init();
    let Err(error) = run(Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
