//! A stateful count that fails the run if a number is lost, doubled, late or at another task.

use std::collections::BTreeMap;

use eyewall_runtime::{
    Bolt, Context, Drain, Flush, Held, Key, Next, Output, Result, Spout, SpoutOutput,
    TopologyBuilder,
};

use crate::rig::Notes;

/// A number's key is its remainder. Each key comes from one of the two spout tasks.
const KEYS: u64 = 32;

/// `source` has 2 tasks, `relay` 4 and `count` 8, which begin on 2 executors.
///
/// `test.saves` says whether tasks can save, and `test.count` where the input ends.
pub fn declare(topology: &mut TopologyBuilder) {
    let key = |number: &u64| Key::of(number % KEYS);
    let source = topology.spout("source", Source::open).tasks(2).stream();
    let relay = topology.bolt("relay", |_| Relay).tasks(4).fields(&source, key).stream();
    topology.bolt("count", Count::open).executors(2).tasks(8).fields(&relay, key);
}

/// Checks that the last run's totals are all that was ever emitted, and returns that number.
#[track_caller]
pub fn check_totals(notes: &Notes) -> u64 {
    // A task is also closed when it moves.
    let last = |index| notes.numbers(&format!("emitted-{index}")).pop().unwrap();
    let (emitted, counted) = (last(0) + last(1), notes.numbers("counted"));
    assert_eq!((counted.len(), counted.iter().sum()), (8, emitted));
    notes.clear("counted");
    emitted
}

fn saves(task: &Context) -> bool {
    task.config().get("test.saves").unwrap().unwrap_or(true)
}

struct Source {
    task: Context,
    emitted: u64,
    end: u64,
}

impl Source {
    fn open(task: &Context) -> Result<Self> {
        let end = task.config().get("test.count")?.unwrap_or(u64::MAX);
        Ok(Self { task: task.clone(), emitted: 0, end })
    }
}

impl Spout for Source {
    type Out = u64;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let number = 2 * self.emitted + self.task.task_index() as u64;
        if number >= self.end {
            return Ok(Next::Finished);
        }
        // The spout does not implement `fail`, so any failure ends the run.
        out.emit_tracked((), number);
        self.emitted += 1;
        Ok(Next::Emitted)
    }

    fn deactivate(&mut self) -> Result {
        Notes::of(&self.task).add("deactivated", self.task.task_id());
        Ok(())
    }

    fn close(&mut self) -> Result {
        Notes::of(&self.task).add(&format!("emitted-{}", self.task.task_index()), self.emitted);
        Ok(())
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(saves(&self.task).then(|| self.emitted.to_le_bytes().into()))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.emitted = u64::from_le_bytes(state.try_into()?);
        Ok(())
    }
}

struct Relay;

impl Bolt for Relay {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, number: u64, out: &mut Output<u64>) -> Result {
        out.emit(number);
        Ok(())
    }
}

struct Count {
    task: Context,
    counts: BTreeMap<u64, u64>,
    /// Tuples are kept for a while, so that a rebalance nearly always meets pending roots.
    kept: Vec<Held>,
}

impl Count {
    fn open(task: &Context) -> Self {
        Notes::of(task).add("opened", task.task_id());
        Self { task: task.clone(), counts: BTreeMap::new(), kept: Vec::new() }
    }
}

impl Bolt for Count {
    type In = u64;
    type Out = ();

    fn execute(&mut self, number: u64, out: &mut Output<()>) -> Result {
        let count = self.counts.entry(number % KEYS).or_default();
        if number / KEYS != *count {
            return Err(format!("{number} came after {count} others of its key").into());
        }
        *count += 1;
        if self.kept.len() == 7 {
            self.kept.drain(..).for_each(|input| input.ack(out));
        }
        self.kept.push(out.keep());
        Ok(())
    }

    fn flush(&mut self, _: Drain, out: &mut Output<()>) -> Result<Flush> {
        self.kept.drain(..).for_each(|input| input.ack(out));
        Ok(Flush::Done)
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        Notes::of(&self.task).add("counted", self.counts.values().sum::<u64>());
        Ok(())
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(saves(&self.task).then(|| rmp_serde::to_vec(&self.counts)).transpose()?)
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.counts = rmp_serde::from_slice(state)?;
        Ok(())
    }
}
