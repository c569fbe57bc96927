//! Storm's example of parallelism: 2 workers, 10 executors and 12 tasks. Prints who runs where.

use std::ops::Range;

use eyewall_runtime::{Bolt, Config, Next, Output, Result, Spout, SpoutOutput, Topology};

struct Numbers(Range<u64>);

impl Spout for Numbers {
    type Out = u64;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let Some(number) = self.0.next() else { return Ok(Next::Finished) };
        out.emit(number);
        Ok(Next::Emitted)
    }
}

struct Pass;

impl Bolt for Pass {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, number: u64, out: &mut Output<u64>) -> Result {
        out.emit(number);
        Ok(())
    }
}

fn main() -> Result {
    let mut topology = Topology::builder("parallelism");
    let blue = topology.spout("blue-spout", |_| Numbers(0..600)).executors(2).stream();
    let green = topology.bolt("green-bolt", |_| Pass).executors(2).tasks(4).shuffle(&blue).stream();
    topology.bolt("yellow-bolt", |_| Pass).executors(6).shuffle(&green);

    // Each worker is this program started again, and never returns from `run`.
    let status = topology.build()?.run(Config::new().set("topology.workers", 2))?;

    println!("worker  executor  task  component    emitted");
    for worker in 0..status.workers.len() {
        for executor in status.executors.iter().filter(|executor| executor.worker == worker) {
            // As in Storm, an executor is named for its first and last task.
            let name = format!("[{},{}]", executor.tasks.start, executor.tasks.end - 1);
            for task in status.tasks.iter().filter(|task| executor.tasks.contains(&task.name.id)) {
                let id = task.name.id;
                let component = &executor.component;
                let emitted = task.counts.emitted;
                println!("{worker:<6}  {name:<8}  {id:<4}  {component:<11}  {emitted}");
            }
        }
    }
    Ok(())
}
