//! Shell components in a topology that takes checkpoints.

use std::path::Path;

use eyewall_runtime::{shell::*, *};

use crate::{rig::*, support::*};

const COUNT: u64 = 300;

/// Emits the numbers below `COUNT`, and pauses halfway until `gate` is open.
struct Rewindable {
    next: u64,
    gate: Gate,
}

impl Spout for Rewindable {
    type Out = Json;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if self.next == COUNT {
            return Ok(Next::Finished);
        } else if self.next == COUNT / 2 && !self.gate.is_open() {
            return Ok(Next::Idle);
        }
        out.emit(JsonTuple::new(["n"], [self.next])?);
        self.next += 1;
        Ok(Next::Emitted)
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.next.to_le_bytes().into()))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.next = u64::from_le_bytes(state.try_into()?);
        Ok(())
    }
}

/// Logs the sum of its inputs at their end.
struct Sum {
    sum: u64,
    results: Log<u64>,
}

impl Bolt for Sum {
    type In = Json;
    type Out = ();

    fn execute(&mut self, tuple: JsonTuple<'_>, _: &mut Output<()>) -> Result {
        self.sum += tuple.get::<u64>("n")?;
        Ok(())
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        self.results.push(self.sum);
        Ok(())
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.sum.to_le_bytes().into()))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.sum = u64::from_le_bytes(state.try_into()?);
        Ok(())
    }
}

fn exactly_once(directory: &Path) -> Config {
    Config::new()
        .set("topology.guarantee", "exactly-once")
        .set("topology.state.dir", directory.to_str().unwrap())
}

fn rewindable(topology: &mut TopologyBuilder, gate: &Gate) -> Stream<Json> {
    let gate = gate.clone();
    let open = move |_: &Context| Rewindable { next: 0, gate: gate.clone() };
    topology.spout("numbers", open).output_fields(["n"]).stream()
}

#[test]
fn a_spout_is_refused_at_the_start_and_so_is_a_bolt_that_may_have_state() {
    let refusal = |declare: &dyn Fn(&mut TopologyBuilder)| {
        let directory = tempfile::tempdir().unwrap();
        build(declare).start_local(exactly_once(directory.path())).unwrap_err().to_string()
    };
    let error = refusal(&|topology| {
        topology.spout("sensor", shell_spout(":")).replaceable();
    });
    assert_contains(&error, "\"sensor\" task 1");
    assert_contains(&error, "cannot rewind its child");

    let error = refusal(&|topology| {
        let numbers = rewindable(topology, &Gate::default());
        topology.bolt("count", shell_bolt("ack")).shuffle(&numbers);
    });
    assert_contains(&error, "\"count\" task 1");
    assert_contains(&error, "may have state that it does not save");
}

#[test]
fn a_bolt_without_state_counts_each_tuple_once_although_its_child_dies() {
    let directory = tempfile::tempdir().unwrap();
    let marker = directory.path().join("died");
    // It dies once, after it has emitted a tuple and before it has acked it.
    let body = format!(
        "pass $values; [ $values = [200] ] && mkdir {marker:?} 2>/dev/null && kill -9 $$; ack"
    );
    let (gate, results) = (Gate::default(), Log::default());
    let running = start(exactly_once(directory.path()), |topology| {
        let numbers = rewindable(topology, &gate);
        let child = topology.bolt("child", shell_bolt(&body)).replaceable().output_fields(["n"]);
        let passed = child.shuffle(&numbers).stream();
        let results = results.clone();
        topology.bolt("sum", move |_| Sum { sum: 0, results: results.clone() }).shuffle(&passed);
    });
    running.control().checkpoint().unwrap();
    gate.open();
    let status = finish(running).unwrap();
    assert_eq!(results.all(), [(0..COUNT).sum::<u64>()]);
    assert_eq!(status.checkpoints.unwrap().recoveries, 1);
}
