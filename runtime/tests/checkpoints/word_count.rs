//! The example's totals are exact although its workers and the whole program are killed.

use std::{
    fs::{self, File},
    process::{Child, Command, Stdio},
};

use eyewall_runtime::{Control, status::Status};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::support::{example, wait_until};

const REPEAT: u64 = 300;

/// Kills the program when the test ends, however it does.
struct Program(Child);

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Program {
    /// Returns the id in the name of the program's control socket. Other runs may have its name.
    fn run_id(&self) -> Option<String> {
        let files = fs::read_dir(format!("/proc/{}/fd", self.0.id())).ok()?;
        let own: Vec<_> = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok()).collect();
        let table = fs::read("/proc/net/unix").unwrap();
        String::from_utf8_lossy(&table).lines().find_map(|line| {
            let (columns, address) = line.split_once(" @eyewall/")?;
            let socket = format!("socket:[{}]", columns.split_whitespace().last()?);
            let id = address.split('/').nth(1)?;
            own.contains(&socket.into()).then(|| id.to_owned())
        })
    }

    /// Waits until the program has completed a further checkpoint. Returns `None` if it ends first.
    fn next_checkpoint(&mut self) -> Option<Status> {
        let (mut before, mut status) = (None, None);
        wait_until("a checkpoint is complete", || {
            status = self.run_id().and_then(|id| Control::connect(&id).ok()?.status().ok());
            let completed = status.as_ref().map(|it| it.checkpoints.as_ref().unwrap().completed);
            before = before.or(completed);
            completed > before || self.0.try_wait().unwrap().is_some()
        });
        status
    }
}

#[test]
fn totals_are_exact_although_workers_and_the_whole_program_are_killed() {
    for (seed, options) in (0..).zip([&["--acks"][..], &["--transport", "tcp", "--combine"]]) {
        let folder = tempfile::tempdir().unwrap();
        let line = |number: u64| format!("all w{} w{}\n", number % 10, number % 10);
        fs::write(folder.path().join("text"), (0..1000).map(line).collect::<String>()).unwrap();
        let launch = || {
            let mut command = Command::new(example("word_count"));
            command.current_dir(folder.path()).args(options).stdin(Stdio::null());
            command.args(["--workers", "3", "--repeat", &REPEAT.to_string(), "text"]);
            for setting in [
                "topology.guarantee=exactly-once",
                "topology.state.dir=state",
                "topology.state.checkpoint.interval.ms=1",
                "topology.executor.receive.buffer.size=256",
                "supervisor.slots.ports=[0, 0, 0]",
            ] {
                command.args(["-c", setting]);
            }
            Program(
                command.stdout(File::create(folder.path().join("out")).unwrap()).spawn().unwrap(),
            )
        };

        let mut random = fastrand::Rng::with_seed(seed);
        let mut program = launch();
        let mut kills = 0;
        while kills < 9
            && let Some(status) = program.next_checkpoint()
        {
            kills += 1;
            if kills % 3 == 0 {
                drop(program);
                program = launch();
            } else if let Some(pid) = random.choice(&status.workers).unwrap().pid {
                let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
            }
        }
        assert!(kills >= 3, "the input ended after {kills} kills");

        let mut expected = format!("{}\tall\n", 1000 * REPEAT);
        expected.extend((0..10).map(|word| format!("{}\tw{word}\n", 200 * REPEAT)));
        // A kill just before the exit is no different from running the finished program again.
        for _ in 0..2 {
            wait_until("the program ends", || program.0.try_wait().unwrap().is_some());
            assert!(program.0.wait().unwrap().success());
            assert_eq!(fs::read_to_string(folder.path().join("out")).unwrap(), expected);
            program = launch();
        }
    }
}

#[test]
fn a_finished_run_prints_the_totals_of_its_own_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let count = |state: &str, file: &str| {
        let mut command = Command::new(example("word_count"));
        command.current_dir(folder.path()).args([file, "-c", "topology.guarantee=exactly-once"]);
        let output = command.args(["-c", &format!("topology.state.dir={state}")]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    fs::write(path("first"), "b a a\n").unwrap();
    fs::write(path("second"), "c\n").unwrap();
    assert_eq!(count("one", "first"), "2\ta\n1\tb\n");
    assert_eq!(count("two", "second"), "1\tc\n");

    // The topology's directory goes where another run has finished, and then where none has.
    fs::remove_dir_all(path("two/word-count")).unwrap();
    fs::create_dir(path("three")).unwrap();
    for (from, to) in [("one", "two"), ("two", "three")] {
        fs::rename(path(from).join("word-count"), path(to).join("word-count")).unwrap();
        assert_eq!(count(to, "first"), "2\ta\n1\tb\n");
    }
}
