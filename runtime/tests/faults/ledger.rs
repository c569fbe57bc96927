//! The `ledger` example, run as a user runs it.

use std::{collections::BTreeMap, fs, process::Command};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::{
    rig::{Notes, Program, send},
    support::{example, wait_until},
};

fn ledger(folder: &TempDir, arguments: &[&str]) -> Program {
    let mut command = Command::new(example("ledger"));
    command.args(["-c", "supervisor.slots.ports=[0,0,0]", "-c", "topology.max.spout.pending=512"]);
    command.args(["-c", "topology.message.timeout.secs=600"]);
    Program::spawn(command.arg("--dir").arg(folder.path()).args(arguments))
}

/// Returns each worker's latest pid, from lines like `worker 1 is pid 77 on localhost: relay`.
fn pids(ledger: &Program) -> BTreeMap<usize, u32> {
    let parse = |line: &String| match line.split(' ').collect::<Vec<_>>()[..] {
        ["worker", worker, "is", "pid", pid, ..] => worker.parse().ok().zip(pid.parse().ok()),
        _ => None,
    };
    ledger.stderr().iter().filter_map(parse).collect()
}

fn position(folder: &TempDir) -> u64 {
    Notes(folder.path().into()).numbers("position").first().copied().unwrap_or(0)
}

/// Returns how many numbers arrived, and how many of them were repeats.
fn result(ledger: &mut Program) -> (u64, u64) {
    assert!(ledger.wait().success());
    let line = ledger.stdout().pop().unwrap();
    let (arrived, rest) = line.split_once(" numbers arrived, none missing, ").unwrap();
    (arrived.parse().unwrap(), rest.strip_suffix(" repeats").unwrap().parse().unwrap())
}

/// Kills some workers at once, and waits until numbers flow through their successors.
fn kill(ledger: &Program, folder: &TempDir, workers: &[usize]) {
    wait_until("three workers run", || pids(ledger).len() == 3);
    let old = pids(ledger);
    workers.iter().for_each(|worker| send(old[worker], Signal::SIGKILL));
    wait_until("they are back", || {
        workers.iter().all(|worker| pids(ledger)[worker] != old[worker])
    });
    let before = position(folder);
    wait_until("numbers flow", || position(folder) > before + 1024);
}

fn survive_kills(transport: &str) {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(7));
    let mut ledger = ledger(&folder, &["--transport", transport]);
    for _ in 0..6 {
        kill(&ledger, &folder, random.choice([&[1][..], &[2], &[1, 2]]).unwrap());
    }
    ledger.signal(Signal::SIGTERM);
    assert!(result(&mut ledger).0 >= position(&folder));
}

#[test]
fn every_number_arrives_over_shm_while_workers_are_killed() {
    survive_kills("shm");
}

#[test]
fn every_number_arrives_over_tcp_while_workers_are_killed() {
    survive_kills("tcp");
}

#[test]
fn a_killed_spout_goes_on_from_its_saved_position() {
    for transport in ["shm", "tcp"] {
        let folder = tempfile::tempdir().unwrap();
        let mut ledger = ledger(&folder, &["--transport", transport]);
        wait_until("numbers flow", || position(&folder) > 10_000);
        let saved = position(&folder);
        kill(&ledger, &folder, &[0]);
        ledger.signal(Signal::SIGINT);
        let (arrived, repeats) = result(&mut ledger);
        assert!(repeats <= arrived - saved, "{repeats} repeats of {arrived}, after {saved}");
    }
}

#[test]
fn it_ends_at_its_count_and_notices_a_number_that_never_arrived() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(result(&mut ledger(&folder, &["--count", "3000"])), (3000, 0));

    fs::write(folder.path().join("position"), "3001\n").unwrap();
    let mut skipping = ledger(&folder, &["--count", "4000"]);
    assert_eq!(skipping.wait().code(), Some(1));
    let error = r#"error: "tally" task 6 failed: number 3000 was acked, but never arrived"#;
    assert!(skipping.stderr().iter().any(|line| line == error));
}
