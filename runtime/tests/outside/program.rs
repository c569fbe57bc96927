//! Runs a part of a test as a program of its own, and makes a network for several hosts.

use std::{
    env, fs,
    net::{SocketAddr, TcpListener},
    path::PathBuf,
    process::{self, Child, Command, ExitStatus, Stdio},
    thread,
};

use eyewall_runtime::Config;
use nix::{
    sys::signal::{self, Signal},
    unistd::Pid,
};
use tempfile::TempDir;

use crate::support::wait_until;

/// Holds the program's directory. It is set only in the program and its workers.
const DIRECTORY: &str = "EYEWALL_TEST_PROGRAM";

/// This test binary, running only the current test. It is killed when this is dropped.
pub struct Program {
    child: Child,
    directory: TempDir,
}

impl Program {
    /// In the program and in its workers, runs `main` and exits. In the test, does nothing.
    pub fn define(main: impl FnOnce()) {
        if env::var_os(DIRECTORY).is_some() {
            main();
            process::exit(0);
        }
    }

    /// Starts the program. `wrapper` is a command that ends by running its further arguments.
    pub fn spawn(wrapper: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let test = thread::current().name().unwrap().to_owned();
        let mut command = Command::new("env");
        command.args(wrapper).arg(env::current_exe().unwrap()).args([
            &test,
            "--exact",
            "--nocapture",
        ]);
        command.env(DIRECTORY, directory.path()).stdout(Stdio::null());
        Self { child: command.spawn().unwrap(), directory }
    }

    /// In the program, leaves a note for the test.
    pub fn note(name: &str, text: impl ToString) {
        let directory = PathBuf::from(env::var_os(DIRECTORY).unwrap());
        let draft = directory.join(format!("draft-{}", process::id()));
        fs::write(&draft, text.to_string()).unwrap();
        fs::rename(draft, directory.join(name)).unwrap();
    }

    #[track_caller]
    pub fn wait_for_note(&self, name: &str) -> String {
        let path = self.directory.path().join(name);
        wait_until(&format!("the program notes {name:?}"), || path.exists());
        fs::read_to_string(path).unwrap()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the program exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn send(pid: &str, signal: Signal) {
    signal::kill(Pid::from_raw(pid.parse().unwrap()), signal).unwrap();
}

/// Returns a field of a process's status, or `None` once the process has been reaped.
pub fn status_field(pid: &str, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

/// Returns the configuration of the hosts `a` and `b`, with a worker on each.
pub fn two_hosts() -> Config {
    // No other test has these loopback addresses, so a free port stays free.
    let network = format!("127.{}.{}", fastrand::u8(1..), fastrand::u8(..));
    let free = |host| -> SocketAddr {
        TcpListener::bind(format!("{network}.{host}:0")).unwrap().local_addr().unwrap()
    };
    let hosts =
        format!("[{{name: a, address: '{}'}}, {{name: b, address: '{}'}}]", free(1), free(2));
    let config = Config::new().set("topology.workers", 2).set("supervisor.slots.ports", [0]);
    config.assign(&format!("topology.hosts={hosts}")).unwrap()
}
