//! A spout that can be rewound and a bolt that counts, both of which a test can steer.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use eyewall_runtime::{status::CheckpointStatus, *};
use tempfile::TempDir;

use crate::support::{Log, wait_until};

pub const KEYS: u64 = 1000;

/// What the tasks of a test share with it. It outlasts them, so no rollback undoes it.
#[derive(Clone, Default)]
pub struct Shared {
    /// The spouts pause when they come to this number.
    pub limit: Arc<AtomicU64>,
    /// The bolts fail this many more times, at one tuple in a few thousand.
    pub failures: Arc<AtomicU64>,
    /// What the counting bolts held at their last calls.
    pub totals: Log<(Drain, u64, u64)>,
}

/// Its tasks share out the numbers below `end`.
pub struct Sequence {
    next: u64,
    step: u64,
    end: u64,
    shared: Shared,
}

impl Sequence {
    pub fn new(next: u64, step: u64, end: u64, shared: Shared) -> Self {
        Self { next, step, end, shared }
    }
}

impl Spout for Sequence {
    type Out = u64;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if self.next >= self.end {
            return Ok(Next::Finished);
        } else if self.next >= self.shared.limit.load(SeqCst) {
            return Ok(Next::Idle);
        }
        out.emit_tracked((), self.next);
        self.next += self.step;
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

/// Adds up the numbers that leave each remainder.
pub struct Sum {
    sums: KeyedState<u64, u64>,
    shared: Shared,
}

impl Bolt for Sum {
    type In = u64;
    type Out = ();

    fn execute(&mut self, number: u64, _: &mut Output<()>) -> Result {
        *self.sums.get_or_default(number % KEYS) += number;
        let take_one = |left: u64| left.checked_sub(1);
        let fails = fastrand::u32(..4000) == 0;
        if fails && self.shared.failures.fetch_update(SeqCst, SeqCst, take_one).is_ok() {
            return Err("it was told to".into());
        }
        Ok(())
    }

    fn finish(&mut self, why: Drain, _: &mut Output<()>) -> Result {
        self.sums.iter().for_each(|(&key, &sum)| self.shared.totals.push((why, key, sum)));
        Ok(())
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        states.add("sums", &mut self.sums);
    }
}

pub struct Pass;

impl Bolt for Pass {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, number: u64, out: &mut Output<u64>) -> Result {
        out.emit(number);
        Ok(())
    }
}

pub struct Rig {
    pub shared: Shared,
    folder: TempDir,
}

impl Rig {
    pub fn new() -> Self {
        let shared = Shared::default();
        shared.limit.store(u64::MAX, SeqCst);
        Self { shared, folder: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Returns the directory of the topology's state.
    pub fn state(&self) -> PathBuf {
        self.path().join("state/test")
    }

    pub fn with_state(&self, config: Config) -> Config {
        config.set("topology.state.dir", self.path().join("state").to_str().unwrap())
    }

    /// Checkpoints are taken only when the test asks for one, unless it sets another interval.
    pub fn exactly_once(&self, config: Config) -> Config {
        let common = Config::new()
            .set("topology.guarantee", "exactly-once")
            .set("topology.state.checkpoint.interval.ms", 3_600_000);
        self.with_state(common).merge(config)
    }

    pub fn pause_at(&self, number: u64) {
        self.shared.limit.store(number, SeqCst);
    }

    pub fn source(&self, topology: &mut TopologyBuilder, end: u64) -> SpoutDeclarer<Sequence> {
        let shared = self.shared.clone();
        topology.spout("numbers", move |task| {
            Sequence::new(task.task_index() as u64, task.task_count() as u64, end, shared.clone())
        })
    }

    pub fn sum(&self, topology: &mut TopologyBuilder, input: &Stream<u64>) -> BoltDeclarer<Sum> {
        let shared = self.shared.clone();
        let open = move |_: &Context| Sum { sums: KeyedState::new(), shared: shared.clone() };
        topology.bolt("sum", open).fields(input, |number| Key::of(number % KEYS))
    }

    /// Declares the numbers below `end`, and `tasks` tasks that add them up.
    pub fn sums(&self, end: u64, tasks: usize) -> impl FnOnce(&mut TopologyBuilder) {
        move |topology| {
            let numbers = self.source(topology, end).executors(2).stream();
            self.sum(topology, &numbers).executors(tasks.min(2)).tasks(tasks);
        }
    }

    /// Checks that the last calls found each number below `end` added `times` over, in one task.
    #[track_caller]
    pub fn assert_sums(&self, end: u64, times: u64) {
        let mut expected = BTreeMap::<u64, u64>::new();
        (0..end).for_each(|number| *expected.entry(number % KEYS).or_default() += number * times);
        let totals = self.shared.totals.sorted_by(|total| total.1).into_iter();
        let at_end = totals.filter(|(why, ..)| *why == Drain::EndOfInput);
        let found: Vec<_> = at_end.map(|(_, key, sum)| (key, sum)).collect();
        let expected = Vec::from_iter(expected);
        let wrong = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert_eq!((found.len(), wrong), (expected.len(), None));
    }
}

pub fn checkpoints(running: &Running) -> CheckpointStatus {
    running.control().status().unwrap().checkpoints.unwrap()
}

/// Waits until a component's tasks have executed this many tuples since they were last opened.
pub fn wait_for_tuples(running: &Running, component: &str, count: u64) {
    let executed = || running.control().status().unwrap().counts(component).executed;
    wait_until(&format!("{count} tuples are executed"), || executed() >= count);
}
