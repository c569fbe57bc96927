//! The topology under test: `lines`, through `relay` and `check`, to the files of `out`.

use std::{path::Path, time::Duration};

use eyewall_runtime::{
    Bolt, Key, KeyedState, Output, Result, StateRegistry, Topology, sinks::FileSink, spouts::Lines,
};

use crate::topology::TASKS;

pub const LOGS: [&str; 2] = ["a.log", "b.log"];
/// A line's key is its number modulo this.
pub const KEYS: u64 = 97;

/// `check` and `out` have `extra_tasks` more tasks than the fewest.
pub fn build(folder: &Path, extra_tasks: usize) -> Result<Topology> {
    let logs = LOGS.map(|name| folder.join("logs").join(name));
    let out = folder.join("out");
    let mut topology = Topology::builder("chaos-exactly-once");
    let lines = topology.spout("lines", move |task| Lines::follow(&logs, task)).executors(2);
    let relay =
        topology.bolt("relay", |_| Parse).executors(2).tasks(TASKS).shuffle(&lines.stream());
    let check = topology.bolt("check", |_| Rank::default()).executors(3).tasks(TASKS + extra_tasks);
    let rows = check.fields(&relay.stream(), |number| Key::of(number % KEYS)).stream();
    let open = move |task: &_| {
        FileSink::open(&out, task)
            .map(|it| it.roll_bytes(4000).roll_after(Duration::from_millis(15)))
    };
    topology.bolt("out", open).executors(2).tasks(2 + extra_tasks).own_threads().shuffle(&rows);
    Ok(topology.build()?)
}

struct Parse;

impl Bolt for Parse {
    type In = str;
    type Out = u64;

    fn execute(&mut self, line: &str, out: &mut Output<u64>) -> Result {
        let number = line.strip_prefix("line ").and_then(|rest| rest.strip_suffix(" ends"));
        out.emit(number.ok_or_else(|| format!("the line {line:?} is torn"))?.parse()?);
        Ok(())
    }
}

/// Emits each number with how many of its key came before it, so that the output shows the state.
#[derive(Default)]
struct Rank(KeyedState<u64, u64>);

impl Bolt for Rank {
    type In = u64;
    type Out = str;

    fn execute(&mut self, number: u64, out: &mut Output<str>) -> Result {
        let count = self.0.get_or_default(number % KEYS);
        out.emit(&format!("{number} {count}"));
        *count += 1;
        Ok(())
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        states.add("counts", &mut self.0);
    }
}
