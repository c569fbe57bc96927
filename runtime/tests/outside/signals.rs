//! What a run does with signals, and what it leaves of them.

use std::{
    fs,
    os::unix::process::ExitStatusExt,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use eyewall_runtime::{Config, Next, RunError, Topology, status::State};
use nix::sys::signal::{Signal, raise};

use crate::{
    program::{Program, send, status_field, two_hosts},
    support::{Numbers, build, spout, wait_until},
};

/// Runs a command as process 1 of a new namespace.
const AS_PROCESS_ONE: &[&str] = &["unshare", "--map-root-user", "--pid", "--kill-child"];

fn run_briefly() {
    let topology = build(|topology| drop(topology.spout("in", Numbers::new(0..1).open())));
    topology.run(Config::new()).unwrap();
}

fn endless() -> Topology {
    build(|topology| drop(topology.spout("in", |_| spout::<u64>(|_, _| Ok(Next::Idle)))))
}

/// Installs a handler as a program would, and returns the flag that it sets.
fn flag_sigterm() -> Arc<AtomicBool> {
    let flag = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(Signal::SIGTERM as i32, flag.clone()).unwrap();
    flag
}

fn has_thread(name: &str) -> bool {
    let mut threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    threads.any(|thread| {
        fs::read_to_string(thread.path().join("comm")).is_ok_and(|comm| comm.trim() == name)
    })
}

#[test]
fn a_programs_own_handler_works_after_a_run() {
    Program::define(|| {
        let was_signalled = flag_sigterm();
        run_briefly();
        raise(Signal::SIGTERM).unwrap();
        assert!(was_signalled.load(Ordering::SeqCst));
    });
    assert!(Program::spawn(&[]).wait().success());
}

#[test]
fn a_handler_that_is_installed_after_a_run_works() {
    Program::define(|| {
        run_briefly();
        let was_signalled = flag_sigterm();
        raise(Signal::SIGTERM).unwrap();
        assert!(was_signalled.load(Ordering::SeqCst));
    });
    assert!(Program::spawn(&[]).wait().success());
}

#[test]
fn a_handler_that_is_installed_during_a_run_shares_the_signal_with_it_and_with_later_runs() {
    Program::define(|| {
        let mut was_signalled = None;
        for _ in 0..2 {
            let running = endless().start_local(Config::new()).unwrap();
            let waiting = thread::spawn(|| running.wait_with_signals());
            wait_until("the run listens for signals", || has_thread("eyewall-signals"));
            let was_signalled = was_signalled.get_or_insert_with(flag_sigterm);
            raise(Signal::SIGTERM).unwrap();
            assert_eq!(waiting.join().unwrap().unwrap().state, State::Stopped);
            assert!(was_signalled.swap(false, Ordering::SeqCst));
            wait_until("the run no longer listens", || !has_thread("eyewall-signals"));
            raise(Signal::SIGTERM).unwrap();
            assert!(was_signalled.swap(false, Ordering::SeqCst));
        }
    });
    assert!(Program::spawn(&[]).wait().success());
}

#[test]
fn a_signal_is_ignored_or_fatal_after_a_run_as_it_was_before() {
    Program::define(|| {
        run_briefly();
        raise(Signal::SIGTERM).unwrap();
    });
    assert_eq!(Program::spawn(&[]).wait().signal(), Some(Signal::SIGTERM as i32));
    assert!(Program::spawn(&["sh", "-c", r#"trap "" TERM; exec "$0" "$@""#]).wait().success());
}

fn can_be_process_one() -> bool {
    let status = Command::new("env").args(AS_PROCESS_ONE).arg("true").status().unwrap();
    if !status.success() {
        eprintln!("skipped: this user cannot make a pid namespace");
    }
    status.success()
}

/// In the program, notes the id that it has outside its namespace.
fn note_outer_pid() {
    Program::note("pid", fs::read_link("/proc/self").unwrap().display());
}

/// Sends SIGTERM to the program, once it catches that.
fn terminate(program: &Program) {
    let pid = program.wait_for_note("pid");
    wait_until("SIGTERM is caught", || {
        let caught = u64::from_str_radix(&status_field(&pid, "SigCgt").unwrap(), 16).unwrap();
        caught & 1 << (Signal::SIGTERM as u32 - 1) != 0
    });
    send(&pid, Signal::SIGTERM);
}

#[test]
fn process_one_can_be_stopped_while_it_waits_for_other_hosts() {
    Program::define(|| {
        note_outer_pid();
        let started = endless().start(two_hosts().set("supervisor.host.name", "a"));
        panic!("the start ended with {started:?}");
    });
    if can_be_process_one() {
        let mut program = Program::spawn(AS_PROCESS_ONE);
        terminate(&program);
        assert_eq!(program.wait().code(), Some(128 + Signal::SIGTERM as i32));
    }
}

#[test]
fn process_one_stops_cleanly_once_it_waits_with_signals() {
    Program::define(|| {
        let running = endless().start_local(Config::new()).unwrap();
        let waiting = thread::spawn(|| running.wait_with_signals());
        wait_until("the run listens for signals", || has_thread("eyewall-signals"));
        raise(Signal::SIGTERM).unwrap();
        assert_eq!(waiting.join().unwrap().unwrap().state, State::Stopped);
    });
    if can_be_process_one() {
        assert!(Program::spawn(AS_PROCESS_ONE).wait().success());
    }
}

#[test]
fn a_host_whose_name_does_not_resolve_keeps_trying_until_it_is_stopped() {
    Program::define(|| {
        note_outer_pid();
        // The resolver refuses a name with an empty label at once, without asking any server.
        let hosts = "topology.hosts=[{name: a, address: 'a..invalid:1'}, {name: b, address: '127.0.0.1:1'}]";
        let config = Config::new().assign(hosts).unwrap().set("supervisor.host.name", "a");
        assert_eq!(endless().run(config).unwrap_err(), RunError::Aborted);
    });
    let mut program = Program::spawn(&[]);
    terminate(&program);
    assert!(program.wait().success());
}
