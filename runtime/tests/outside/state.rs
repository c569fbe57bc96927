//! Saved state that a run would lose, leave behind or mix with another's.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    thread,
};

use eyewall_runtime::{Config, Next, Result, RunError, Running, Spout, SpoutOutput, Topology};
use tempfile::TempDir;

use crate::{
    program::{Program, two_hosts},
    support::{Log, finish},
};

/// Saves how many runs it has been through, and logs that when it is restored.
struct RunCounter {
    name: String,
    runs: u8,
    restored: Log<String>,
}

impl Spout for RunCounter {
    type Out = ();
    type Id = ();

    fn next(&mut self, _: &mut SpoutOutput<Self>) -> Result<Next> {
        Ok(Next::Idle)
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(vec![self.runs + 1]))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.runs = state[0];
        self.restored.push(format!("{} after {}", self.name, self.runs));
        Ok(())
    }
}

/// The name and the number of tasks of each component.
type Shape<'a> = &'a [(&'a str, usize)];

fn topology(shape: Shape, restored: &Log<String>) -> Topology {
    let mut topology = Topology::builder("test");
    for &(component, tasks) in shape {
        let restored = restored.clone();
        let spout = topology.spout(component, move |task| RunCounter {
            name: format!("{}.{}", task.component(), task.task_index()),
            runs: 0,
            restored: restored.clone(),
        });
        spout.tasks(tasks);
    }
    topology.build().unwrap()
}

struct Root(TempDir);

impl Root {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn directory(&self) -> PathBuf {
        self.0.path().join("test")
    }

    fn config(&self) -> Config {
        Config::new().set("topology.state.dir", self.0.path())
    }

    fn start(&self, shape: Shape) -> Result<Running, RunError> {
        topology(shape, &Log::default()).start_local(self.config())
    }

    /// Starts and stops a run, and returns what its tasks restored.
    fn run(&self, shape: Shape, discard: &[&str]) -> Result<Vec<String>, RunError> {
        let restored = Log::default();
        let config = self.config().set("topology.state.discard", discard.to_vec());
        topology(shape, &restored).start_local(config)?.stop()?;
        Ok(restored.sorted())
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let paths = fs::read_dir(self.directory()).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, RunError>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(
        matches!(error, RunError::State { .. }) && error.to_string().contains(words),
        "{error}"
    );
}

#[test]
fn state_of_a_renamed_component_refuses_the_start_until_it_is_discarded() {
    let root = Root::new();
    root.run(&[("in", 1), ("my count", 2)], &[]).unwrap();
    let saved = root.files();

    let renamed = &[("in", 1), ("tally", 2)];
    assert_refused(root.run(renamed, &[]), r#"set topology.state.discard to ["my count"]"#);
    assert_refused(root.run(renamed, &["in"]), r#"saved state of "my count""#);
    let discarding = root.config().set("topology.state.discard", "my count");
    drop(topology(renamed, &Log::default()).start_local(discarding).unwrap());
    assert_eq!(root.files(), saved, "a run that is refused or aborted must remove nothing");

    // State that a task can take is restored, even if it may be discarded.
    assert_eq!(root.run(renamed, &["my count", "in"]).unwrap(), ["in.0 after 1"]);
    assert_eq!(
        root.run(renamed, &[]).unwrap(),
        ["in.0 after 2", "tally.0 after 1", "tally.1 after 1"]
    );
}

#[test]
fn state_of_another_number_of_tasks_refuses_the_start_until_it_is_discarded() {
    for tasks in [1, 3] {
        let root = Root::new();
        root.run(&[("count", 2), ("in", 1)], &[]).unwrap();
        let changed = &[("count", tasks), ("in", 1)];
        assert_refused(root.run(changed, &[]), "tasks");
        assert_eq!(root.run(changed, &["count"]).unwrap(), ["in.0 after 1"]);
        assert_eq!(root.run(changed, &[]).unwrap().len(), tasks + 1);
    }
}

#[test]
fn a_state_file_that_is_misnamed_or_unreadable_is_not_taken_for_no_state() {
    let root = Root::new();
    root.run(&[("in", 1)], &[]).unwrap();
    let file = root.directory().join("in.0.state");
    let misnamed = root.directory().join("in.state");
    fs::rename(&file, &misnamed).unwrap();
    assert_refused(root.run(&[("in", 1)], &[]), "in.state: no task would take it");

    fs::remove_file(misnamed).unwrap();
    std::os::unix::fs::symlink("unmounted", file).unwrap();
    assert_refused(root.run(&[("in", 1)], &[]), "in.0.state: No such file");
}

#[test]
fn a_state_directory_that_is_given_one_level_too_deep_is_refused() {
    let root = Root::new();
    root.run(&[("in", 1)], &[]).unwrap();
    let too_deep = Config::new().set("topology.state.dir", root.directory());
    assert_refused(
        topology(&[("in", 1)], &Log::default()).start_local(too_deep),
        "one level higher",
    );
}

#[test]
fn a_directory_that_cannot_be_written_refuses_the_start() {
    Program::define(|| {
        let root = Root::new();
        root.run(&[("in", 1)], &[]).unwrap();
        fs::set_permissions(root.directory(), Permissions::from_mode(0o500)).unwrap();
        let started = root.start(&[("in", 1)]);
        fs::set_permissions(root.directory(), Permissions::from_mode(0o700)).unwrap();
        assert_refused(started, "Permission denied");
    });
    // Root may write anywhere, unless it gives that right up.
    let is_root = nix::unistd::geteuid().is_root();
    let wrapper: &[_] =
        if is_root { &["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] } else { &[] };
    assert!(Program::spawn(wrapper).wait().success());
}

#[test]
fn a_run_whose_lock_was_deleted_saves_unless_another_run_has_started() {
    let root = Root::new();
    let first = root.start(&[("first", 1)]).unwrap();
    fs::remove_dir_all(root.directory()).unwrap();
    let second = root.start(&[("second", 1)]).unwrap();
    assert_refused(first.stop(), "another run is using it");

    fs::remove_dir_all(root.directory()).unwrap();
    second.stop().unwrap();
    assert_eq!(root.run(&[("second", 1)], &[]).unwrap(), ["second.0 after 1"]);
}

/// Starts and stops a run on two hosts, each with its own state directory, and returns the leader's outcome.
fn run_on_two_hosts(leader: &Path, follower: &Path) -> Result<Vec<String>, RunError> {
    let restored = Log::default();
    let topology = topology(&[("in", 1), ("more", 1)], &restored);
    let hosts = two_hosts();
    let start = |host, root| {
        topology.start_local(
            hosts.clone().set("supervisor.host.name", host).set("topology.state.dir", root),
        )
    };
    thread::scope(|scope| {
        scope.spawn(|| start("b", follower).and_then(finish));
        start("a", leader)?.stop()
    })?;
    Ok(restored.sorted())
}

#[test]
fn state_on_a_host_that_no_longer_leads_refuses_the_start() {
    let (old_leader, new_leader) = (Root::new(), Root::new());
    old_leader.run(&[("in", 1), ("more", 1)], &[]).unwrap();
    assert_refused(
        run_on_two_hosts(new_leader.0.path(), old_leader.0.path()),
        r#"the host "b" has saved state"#,
    );

    let shared = old_leader.0.path();
    assert_eq!(run_on_two_hosts(shared, shared).unwrap(), ["in.0 after 1", "more.0 after 1"]);
}
