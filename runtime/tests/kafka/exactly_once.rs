//! From a topic through keyed state to files, while workers and the whole program are killed.

use std::{
    env, fs, io,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use eyewall_runtime::{
    Bolt, Context, Control, Key, KeyedState, Output, Result, StateRegistry, Topology,
    kafka::Record,
    sinks::FileSink,
    status::{Status, Transport},
    testing::start_workers,
};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    rig::{Address, Topic, exactly_once, number},
    support::{over, wait_until},
};

/// Set for the program: its brokers, its topic, the number of spout tasks and its directory.
const PROGRAM: &str = "EYEWALL_TEST_PROGRAM";
const TEST: &str = "exactly_once::each_record_counts_once_through_kills_and_any_number_of_tasks";
const PARTITIONS: u64 = 4;
const KEYS: u64 = 10;
/// How many records are written before each kill.
const BATCH: u64 = 200;

/// Emits each number, with how many of its key have come so far.
struct Count(KeyedState<u64, u64>);

impl Bolt for Count {
    type In = Record<'static>;
    type Out = str;

    fn execute(&mut self, record: Record<'_>, out: &mut Output<str>) -> Result {
        // Slow enough that a kill finds tuples in flight.
        thread::sleep(Duration::from_millis(2));
        let number = number(&record);
        let count = self.0.get_or_default(number % KEYS);
        *count += 1;
        out.emit(&format!("{number} {count}"));
        Ok(())
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        states.add("counts", &mut self.0);
    }
}

/// Runs the topology until standard input ends.
fn run_program(arguments: &str) {
    let [brokers, name, tasks, directory] = arguments.splitn(4, ' ').collect::<Vec<_>>()[..] else {
        panic!("{arguments}")
    };
    let address = Address { brokers: brokers.into(), name: name.into() };
    let out = Path::new(directory).join("out");
    let mut topology = Topology::builder(name);
    let records = topology.spout("records", move |task| address.spout(&[], task));
    let records = records.executors(tasks.parse().unwrap()).stream();
    let count = topology.bolt("count", |_| Count(KeyedState::new())).executors(2);
    let lines = count.fields(&records, |record| Key::of(number(record) % KEYS)).stream();
    let open = move |task: &Context| {
        FileSink::open(&out, task).map(|sink| sink.roll_after(Duration::ZERO))
    };
    topology.bolt("out", open).shuffle(&lines);
    let config = exactly_once(Path::new(directory)).merge(over(Transport::Shm));
    let running = start_workers(&topology.build().unwrap(), config).unwrap();
    io::read_to_string(io::stdin()).unwrap();
    running.stop().unwrap();
}

/// Dropping it kills the program.
struct Program {
    process: Child,
    /// The name of its topology, which is the topic's.
    name: String,
}

impl Program {
    fn start(Address { brokers, name }: &Address, tasks: usize, directory: &Path) -> Self {
        let mut program = Command::new(env::current_exe().unwrap());
        program.args(["--exact", TEST]);
        program.env(PROGRAM, format!("{brokers} {name} {tasks} {}", directory.display()));
        let process = program.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        Self { process, name: name.clone() }
    }

    #[track_caller]
    fn wait_until(&self, what: &str, mut holds: impl FnMut(&Status) -> bool) -> Status {
        let mut status = None;
        wait_until(what, || {
            status = Control::connect(&self.name).and_then(|control| control.status()).ok();
            status.as_ref().is_some_and(&mut holds)
        });
        status.unwrap()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Returns the number and the count of each published line.
fn published(directory: &Path) -> Vec<(u64, u64)> {
    let mut lines = Vec::new();
    for part in fs::read_dir(directory.join("out")).unwrap().map(Result::unwrap) {
        if !part.file_name().to_str().unwrap().starts_with('.') {
            for line in fs::read_to_string(part.path()).unwrap().lines() {
                let (number, count) = line.split_once(' ').unwrap();
                lines.push((number.parse().unwrap(), count.parse().unwrap()));
            }
        }
    }
    lines
}

#[test]
fn each_record_counts_once_through_kills_and_any_number_of_tasks() {
    if let Ok(arguments) = env::var(PROGRAM) {
        return run_program(&arguments);
    }
    let (topic, directory) = (Topic::new(PARTITIONS as i32), tempfile::tempdir().unwrap());
    let directory = directory.path();
    fs::create_dir(directory.join("out")).unwrap();
    let mut written = 0;
    // Returns when a checkpoint holds all earlier records, and some later ones have been counted.
    let mut write_batch = |program: &Program| {
        wait_until("all is published", || published(directory).len() as u64 >= written);
        let executed = |status: &Status| status.counts("count").executed;
        let before = executed(&program.wait_until("the program runs", |_| true));
        topic.write(written..written + BATCH);
        written += BATCH;
        let is_done = || published(directory).len() as u64 >= written;
        program.wait_until("records are counted", |status| executed(status) > before || is_done())
    };

    // Five tasks are more than there are partitions.
    for (round, tasks) in [2, 3, 1, 5].into_iter().enumerate() {
        let program = Program::start(&topic.address, tasks, directory);
        let pid = write_batch(&program).workers[round % 2].pid.unwrap();
        kill(Pid::from_raw(pid as i32), Signal::SIGKILL).unwrap();
        program.wait_until("the program recovers", |status| {
            status.checkpoints.as_ref().unwrap().recoveries > 0
        });
        write_batch(&program);
    }

    let mut program = Program::start(&topic.address, 2, directory);
    topic.wait_for_commit(&[(written / PARTITIONS) as i64; PARTITIONS as usize]);
    drop(program.process.stdin.take());
    assert!(program.process.wait().unwrap().success());

    let mut lines = published(directory);
    lines.sort_unstable();
    assert!(lines.iter().map(|&(number, _)| number).eq(0..written));
    lines.sort_unstable_by_key(|&(number, count)| (number % KEYS, count));
    let counts = (0..KEYS).flat_map(|_| 1..=written / KEYS);
    assert!(lines.iter().map(|&(_, count)| count).eq(counts));
}
