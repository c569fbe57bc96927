//! What large topologies cost: idle CPU, and memory.

use std::{thread, time::Duration};

use eyewall_runtime::{Bolt, Next, Output, Spout, SpoutOutput, Topology};
use nix::sys::resource::{Resource, setrlimit};

use super::trial::{CpuMeter, Trial, print_peak_memory};
use crate::Result;

/// Emits some tracked tuples, and then idles or finishes.
struct Source {
    left: u64,
    then: Next,
}

impl Spout for Source {
    type Out = [u8];
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if self.left == 0 {
            return Ok(self.then);
        }
        self.left -= 1;
        out.emit_tracked((), &[7; 100]);
        Ok(Next::Emitted)
    }
}

struct Sink;

impl Bolt for Sink {
    type In = [u8];
    type Out = ();

    fn execute(&mut self, _: &[u8], _: &mut Output<()>) -> Result {
        Ok(())
    }
}

fn topology(spouts: usize, bolts: usize, each: u64, then: Next) -> Result<Topology> {
    let mut topology = Topology::builder("footprint");
    let source = topology.spout("source", move |_| Source { left: each, then });
    let tuples = source.executors(spouts).stream();
    topology.bolt("sink", |_| Sink).executors(bolts).shuffle(&tuples);
    Ok(topology.build()?)
}

/// Prints the CPU time of the worker and its supervisor, with a spout that has to be polled.
pub fn idle(trial: &Trial) -> Result {
    let running = topology(1, 199, 199, Next::Idle)?.start_local(trial.config()?)?;
    while running.control().status()?.counts("source").acked < 199 {
        thread::sleep(Duration::from_millis(50));
    }
    let meter = CpuMeter::start([])?;
    thread::sleep(Duration::from_secs(2));
    meter.print()?;
    running.stop()?;
    Ok(())
}

/// Sends enough tuples to touch every page of every lane, ack lanes included.
pub fn all_to_all(trial: &Trial) -> Result {
    const EACH: u64 = 64 * 1000;
    setrlimit(Resource::RLIMIT_NOFILE, 1024, 1024)?;
    let status = topology(64, 64, EACH, Next::Finished)?.run(trial.config()?)?;
    if status.counts("source").acked != 64 * EACH {
        return Err(format!("only {} tuples were acked", status.counts("source").acked).into());
    }
    print_peak_memory()
}
