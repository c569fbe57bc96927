//! Topologies that `eyewall run` runs, in worker processes.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    process::{self, Child, Command},
};

use eyewall_runtime::{Control, status::Status};
use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    rig::*,
    support::{assert_contains, wait_until},
};

const EYEWALL: &str = env!("CARGO_BIN_EXE_eyewall");
const ENDLESS_SPOUT: &str = r#"case $command in
    next) n=$((n + 1)); emit "[$n]" "\"id\":$n"; echo $n >>emitted;; esac"#;

/// Dropping it kills the supervisor.
struct Run {
    name: String,
    directory: TempDir,
    supervisor: Child,
}

impl Run {
    /// Starts a spout and a bolt in a process group of their own, as a terminal would.
    fn start(stem: &str, spout: &str, bolt: &str, arguments: &[&str]) -> Self {
        let name = format!("{stem}-{}", process::id());
        let directory = tempfile::tempdir().unwrap();
        let flux = format!(
            "
name: {name}
config: {{topology.max.spout.pending: 5, zip: '123', count: 123, flag: yes}}
spouts:
- id: numbers
  className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
  constructorArgs: [[sh, spout.sh], [n]]
bolts:
- id: sink
  className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
  constructorArgs: [[sh, bolt.sh]]
  configMethods: [{{name: setEnv, args: [{{GREETING: hello}}]}}]
streams: [{{from: numbers, to: sink, grouping: {{type: FIELDS, args: [n]}}}}]"
        );
        let files =
            [("t.yaml", flux), ("spout.sh", spout_script(spout)), ("bolt.sh", bolt_script(bolt))];
        for (file, text) in files {
            fs::write(directory.path().join(file), text).unwrap();
        }
        let mut command = Command::new(EYEWALL);
        command.arg("run").arg(directory.path().join("t.yaml")).args(arguments).process_group(0);
        command.env("TMPDIR", directory.path());
        let log = File::create(directory.path().join("log")).unwrap();
        Self { name, supervisor: command.stderr(log).spawn().unwrap(), directory }
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.directory.path().join(file)).unwrap_or_default()
    }

    fn await_lines(&self, file: &str, count: usize) {
        wait_until(&format!("{file} has {count} lines"), || {
            self.read(file).lines().count() >= count
        });
    }

    fn status(&self) -> Status {
        Control::connect(&self.name).unwrap().status().unwrap()
    }

    fn await_exit(&mut self) -> Option<i32> {
        wait_until("the run ends", || self.supervisor.try_wait().unwrap().is_some());
        self.supervisor.wait().unwrap().code()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.supervisor.kill();
        let _ = self.supervisor.wait();
        println!("{}", self.read("log"));
    }
}

fn pid(number: u32) -> Pid {
    Pid::from_raw(number.cast_signed())
}

#[test]
fn ctrl_c_drains_the_children_and_does_not_kill_them() {
    let bolt = "sleep 0.1; echo $values | tr -d '[]' >>executed; ack";
    let mut run = Run::start("ctrl-c", ENDLESS_SPOUT, bolt, &["-c", "topology.workers=2"]);
    run.await_lines("executed", 2);
    killpg(pid(run.supervisor.id()), Signal::SIGINT).unwrap();
    assert_eq!(run.await_exit(), Some(0));
    assert_eq!(run.read("executed"), run.read("emitted"));
    assert!(run.read("log").ends_with(" has stopped\n") && !run.read("log").contains("ERROR"));
}

#[test]
fn no_child_or_grandchild_outlives_its_worker_and_a_successor_runs_what_was_first_read() {
    // Neither would notice the end of its input.
    let bolt = "sleep 600 & echo $$ $! >>pids; exec sleep 600";
    let mut run = Run::start("orphans", ENDLESS_SPOUT, bolt, &[]);
    run.await_lines("pids", 1);
    fs::write(run.directory.path().join("t.yaml"), "no longer: [a topology").unwrap();
    kill(pid(run.status().workers[0].pid.unwrap()), Signal::SIGKILL).unwrap();
    run.await_lines("pids", 2);
    let pids = run.read("pids");
    let (first, second) = pids.split_once('\n').unwrap();
    wait_until("the first two have gone", || !first.split(' ').any(is_running));
    assert!(second.split(' ').all(is_running));
    run.supervisor.kill().unwrap();
    wait_until("the second two have gone", || !second.split(' ').any(is_running));
}

#[test]
fn it_is_a_normal_topology_to_the_other_commands() {
    let mut run = Run::start("normal", ENDLESS_SPOUT, "echo >>executed; ack", &[]);
    let eyewall = |arguments: &[&str]| {
        let output = Command::new(EYEWALL).args(arguments).arg(&run.name).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    run.await_lines("executed", 1);
    assert_contains(&eyewall(&["graph"]), r#"c0 -->|"fields"| c1"#);
    eyewall(&["rebalance", "-n", "2"]);
    assert_eq!(run.status().workers.len(), 2);
    run.await_lines("executed", run.read("executed").len() + 20);
    eyewall(&["kill"]);
    assert_eq!(run.await_exit(), Some(0));
}

#[test]
fn a_child_gets_the_files_values_with_their_types_and_its_output_is_logged() {
    let spout = r#"[ $command = next ] && emit [1] && exit 0"#;
    let bolt = r#"printf %s "$handshake" >handshake; echo "$GREETING" >&2
        send '{"command":"log","msg":"careful","level":3}'; ack"#;
    let mut run =
        Run::start("types", spout, bolt, &["-c", "count=5", "-c", "pin='0042'", "-c", "id='7'"]);
    assert_eq!(run.await_exit(), Some(0));
    let handshake: serde_json::Value = serde_json::from_str(&run.read("handshake")).unwrap();
    let conf = ["zip", "count", "flag", "pin", "id"].map(|key| &handshake["conf"][key]);
    assert_eq!(json!(conf), json!(["123", 5, true, "0042", "7"]));
    let grouping = &handshake["context"]["source->stream->grouping"]["numbers"]["default"];
    assert_eq!(*grouping, json!({"type": "FIELDS", "fields": ["n"]}));
    assert_contains(&run.read("log"), " INFO \"sink\" task 2: hello\n");
    assert_contains(&run.read("log"), " WARN \"sink\" task 2: careful\n");
}

#[test]
fn the_log_says_why_tuples_are_missing_or_come_again() {
    let untracked = r#"[ $command = next ] && emit [1] && emit [2] && exit 0"#;
    let fails = r#"send "{\"command\":\"fail\",\"id\":$id}""#;
    let runs = [
        (untracked, fails, "failed untracked tuples, which no spout replays (2 in all)"),
        (untracked, ":", "(2 in all); if it batches them, it needs topology.tick.tuple.freq.secs"),
        (ENDLESS_SPOUT, ":", "a message has timed out (topology.message.timeout.secs)"),
    ];
    for (spout, bolt, warning) in runs {
        let keys = ["-ctopology.message.timeout.secs=0.2", "-ctopology.subprocess.timeout.secs=2"];
        let run = Run::start("warns", spout, bolt, &keys);
        wait_until(warning, || run.read("log").contains(warning));
    }
}

#[test]
fn a_stop_that_takes_too_long_names_the_key_that_would_help() {
    let bolt = "echo >>executed; exec sleep 600";
    let mut run =
        Run::start("slow", ENDLESS_SPOUT, bolt, &["-c", "topology.stop.timeout.secs=0.2"]);
    run.await_lines("executed", 1);
    kill(pid(run.supervisor.id()), Signal::SIGINT).unwrap();
    assert_eq!(run.await_exit(), Some(1));
    assert_contains(&run.read("log"), "were dropped; raise topology.stop.timeout.secs");
}
