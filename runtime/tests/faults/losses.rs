//! A loss of state is shown at once, and spoils nothing that was saved.

use std::{collections::BTreeMap, ffi::OsString, fs, process, time::Duration};

use eyewall_runtime::{Bolt, Next, Output, Result, RunError};
use nix::sys::signal::Signal;

use crate::{
    rig::{Notes, Rig, get, kill_worker_of, send, wait_for_flow, wait_until_whole},
    support::{Event, finish, spout, wait_until},
};

const LOSS: &str = r#"worker 1 was killed by SIGKILL, and the state of "b" task 2 went with it"#;

struct Count {
    total: u64,
    /// Taken by the first tuple, which notes the id of the process.
    notes: Option<Notes>,
}

impl Bolt for Count {
    type In = u64;
    type Out = ();

    fn execute(&mut self, _: u64, _: &mut Output<()>) -> Result {
        self.total += 1;
        if let Some(notes) = self.notes.take() {
            notes.add("counting", process::id());
        }
        Ok(())
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.total.to_le_bytes().into()))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.total = u64::from_le_bytes(state.try_into()?);
        Ok(())
    }
}

/// Tracked tuples flow from `a` to the count `b`, until the note `end` is written.
fn counter() -> Rig {
    Rig::new(|topology| {
        let numbers = topology.spout("a", |task| {
            let notes = Notes::of(task);
            spout::<u64>(move |event, out| {
                if notes.has("end") {
                    return Ok(Next::Finished);
                }
                if event == Event::Next {
                    out.emit_tracked(0, 0);
                }
                Ok(Next::IdleFor(Duration::from_millis(1)))
            })
        });
        let count = topology.bolt("b", |task| Count { total: 0, notes: Some(Notes::of(task)) });
        count.global(&numbers.stream());
    })
}

#[test]
fn a_run_that_has_lost_state_changes_and_removes_no_saved_state() {
    let rig = counter();
    let keys = format!("topology.workers: 2, topology.state.dir: {:?}", rig.path().join("state"));
    let files = || -> BTreeMap<OsString, Vec<u8>> {
        let entries = fs::read_dir(rig.path().join("state/test")).unwrap().map(Result::unwrap);
        entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
    };
    let running = rig.start(&keys);
    wait_for_flow(running.control(), "b");
    running.stop().unwrap();
    let saved = files();
    assert!(saved.contains_key(&OsString::from("b.0.state")));

    for input_ends in [false, true] {
        let running = rig.start(&keys);
        kill_worker_of(running.control(), "b");
        wait_until_whole(running.control());
        wait_for_flow(running.control(), "b");
        if input_ends {
            rig.notes.add("end", "");
        } else {
            running.control().stop().unwrap();
        }
        assert_eq!(finish(running).unwrap_err(), RunError::Lost { cause: LOSS.into() });
        assert_eq!(files(), saved);
    }
}

#[test]
fn a_loss_shows_in_the_status_the_health_check_and_the_metrics() {
    let rig = counter();
    let running = rig.start("topology.workers: 2, topology.metrics.address: 0");
    let metric = |value| format!("\neyewall_topology_lost{{topology=\"test\"}} {value}\n");
    assert_eq!(running.control().status().unwrap().lost, None);
    assert!(get(&running, "/metrics").1.contains(&metric(0)));

    kill_worker_of(running.control(), "b");
    wait_until_whole(running.control());
    assert_eq!(running.control().status().unwrap().lost.as_deref(), Some(LOSS));
    assert_eq!(get(&running, "/health"), (503, format!("the results are incomplete: {LOSS}\n")));
    assert!(get(&running, "/metrics").1.contains(&metric(1)));
}

#[test]
fn a_loss_shows_in_the_commands_status_and_top() {
    let rig = counter();
    let running = rig.start("topology.workers: 2");
    kill_worker_of(running.control(), "b");
    wait_until_whole(running.control());
    for arguments in [&["status"][..], &["top", "-n", "1", "-d", "0.1"]] {
        let mut command = process::Command::new(env!("CARGO_BIN_EXE_eyewall"));
        let output = command.args(arguments).arg(running.id()).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        let problem = format!("problem: the results are incomplete: {LOSS}\n");
        assert!(text.contains(&problem), "{arguments:?}: {output:?}");
    }
}

#[test]
fn a_loss_is_printed_at_once_by_a_program_that_has_no_subscriber() {
    let rig = counter();
    let supervisor = rig.spawn("topology.workers: 2");
    rig.notes.wait_for("counting", 1);
    send(rig.notes.numbers("counting")[0] as u32, Signal::SIGKILL);
    wait_until("the loss is printed", || !supervisor.stderr().is_empty());
    assert_eq!(supervisor.stderr(), [format!("eyewall: {LOSS}; the run will end with an error")]);
}

#[test]
fn a_setting_makes_the_first_loss_end_the_run() {
    let rig = counter();
    let running = rig.start("topology.workers: 2, topology.on.loss: end");
    kill_worker_of(running.control(), "b");
    assert_eq!(finish(running).unwrap_err(), RunError::Lost { cause: LOSS.into() });
}

#[test]
fn a_restart_is_announced_only_if_the_run_goes_on() {
    let rig = counter();
    for (on_loss, restarts) in [("end", false), ("continue", true)] {
        let rig = rig.fresh();
        let keys = format!("topology.workers: 2, topology.on.loss: {on_loss}");
        let supervisor = rig.spawn_logging(&keys, "");
        rig.notes.wait_for("counting", 1);
        send(rig.notes.numbers("counting")[0] as u32, Signal::SIGKILL);
        wait_until("the loss is logged", || supervisor.stderr().concat().contains(LOSS));
        assert_eq!(supervisor.stderr().concat().contains("restarting it"), restarts);
    }
}
