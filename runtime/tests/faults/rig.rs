//! Runs of real processes, which tell the test what they do through files in its directory.

use std::{
    env,
    fmt::Display,
    fs::{self, File, OpenOptions},
    io::{Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{self, Child, Command, ExitStatus, Stdio},
    thread,
};

use eyewall_runtime::{
    Config, Context, Control, RunError, Running, Topology, TopologyBuilder, serve_if_worker,
    status::Status, testing::start_workers,
};
use nix::{
    sys::signal::{self, Signal},
    unistd::Pid,
};
use tempfile::TempDir;

use crate::support::{build, shared_threads, wait_until};

/// Holds the configuration of a process that is to be a supervisor.
const SUPERVISOR: &str = "EYEWALL_TEST_SUPERVISOR";
/// Set for a supervisor whose processes are to write their warnings to standard error.
const LOGS: &str = "EYEWALL_TEST_LOGS";

pub const TRANSPORTS: [&str; 2] = ["shm", "tcp"];

/// A directory of named lists of lines, which any process of a test can append to.
#[derive(Clone)]
pub struct Notes(pub PathBuf);

impl Notes {
    pub fn of(task: &Context) -> Self {
        Self(task.config().get("test.dir").unwrap().unwrap())
    }

    pub fn add(&self, list: &str, line: impl Display) {
        let mut file =
            OpenOptions::new().create(true).append(true).open(self.0.join(list)).unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Returns the complete lines that have been written so far.
    pub fn lines(&self, list: &str) -> Vec<String> {
        let text = fs::read_to_string(self.0.join(list)).unwrap_or_default();
        text.split_inclusive('\n').filter_map(|l| l.strip_suffix('\n').map(String::from)).collect()
    }

    pub fn numbers(&self, list: &str) -> Vec<u64> {
        self.lines(list).iter().map(|line| line.parse().unwrap()).collect()
    }

    pub fn has(&self, list: &str) -> bool {
        !self.lines(list).is_empty()
    }

    #[track_caller]
    pub fn wait_for(&self, list: &str, count: usize) {
        wait_until(&format!("{list} has {count} lines"), || self.lines(list).len() >= count);
    }

    pub fn clear(&self, list: &str) {
        let _ = fs::remove_file(self.0.join(list));
    }
}

pub struct Rig {
    pub topology: Topology,
    pub notes: Notes,
    folder: TempDir,
}

impl Rig {
    /// The test's workers and its other supervisors run the test up to this call, which does not
    /// return in them.
    pub fn new(declare: impl FnOnce(&mut TopologyBuilder)) -> Self {
        if env::var_os(LOGS).is_some() {
            let log = tracing_subscriber::fmt().with_writer(std::io::stderr);
            log.with_max_level(tracing::Level::WARN).init();
        }
        let topology = build(declare);
        serve_if_worker(&[&topology]);
        if let Ok(yaml) = env::var(SUPERVISOR) {
            let config = Config::from_yaml(&yaml).unwrap();
            let notes = Notes(config.get("test.dir").unwrap().unwrap());
            let started = start_workers(&topology, config).inspect(|it| notes.add("id", it.id()));
            let outcome = started.and_then(Running::wait_with_signals);
            process::exit(outcome.inspect_err(|error| eprintln!("{error}")).is_err().into());
        }
        let folder = tempfile::tempdir().unwrap();
        Self { topology, notes: Notes(folder.path().into()), folder }
    }

    /// Returns a rig with the same topology and an empty directory.
    pub fn fresh(&self) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { topology: self.topology.clone(), notes: Notes(folder.path().into()), folder }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Adds the common keys to the test's own, which are a YAML map without its braces.
    fn yaml(&self, keys: &str) -> String {
        let threads = shared_threads().unwrap_or_else(|| "null".to_owned());
        format!(
            "{{test.dir: {folder:?}, supervisor.slots.ports: [0, 0, 0, 0], topology.message.timeout.secs: 600, \
             topology.executor.receive.buffer.size: 256, topology.max.spout.pending: 512, \
             topology.worker.threads: {threads}, {keys}}}",
            folder = self.path(),
        )
    }

    pub fn config(&self, keys: &str) -> Config {
        Config::from_yaml(&self.yaml(keys)).unwrap()
    }

    pub fn try_start(&self, keys: &str) -> Result<Running, RunError> {
        println!("with {keys}");
        start_workers(&self.topology, self.config(keys))
    }

    #[track_caller]
    pub fn start(&self, keys: &str) -> Running {
        self.try_start(keys).unwrap()
    }

    /// Starts a supervisor in a process of its own, which handles signals.
    pub fn spawn(&self, keys: &str) -> Program {
        self.spawn_through(Command::new(env::current_exe().unwrap()), keys)
    }

    /// Steers the first supervisor that this rig has spawned, once it has started.
    pub fn connect(&self) -> Control {
        self.notes.wait_for("id", 1);
        Control::connect(&self.notes.lines("id")[0]).unwrap()
    }

    /// Like `spawn`, with a limit on the descriptors that each of its processes may have.
    pub fn spawn_with_open_files(&self, keys: &str, limit: u32) -> Program {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" "$@""#)]);
        shell.arg(env::current_exe().unwrap());
        self.spawn_through(shell, keys)
    }

    /// Like `spawn`, with warnings on standard error, and after the shell has run `prelude`.
    pub fn spawn_logging(&self, keys: &str, prelude: &str) -> Program {
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("{prelude}\nexec \"$0\" \"$@\"")]);
        shell.arg(env::current_exe().unwrap()).env(LOGS, "1");
        self.spawn_through(shell, keys)
    }

    fn spawn_through(&self, mut command: Command, keys: &str) -> Program {
        command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
        Program::spawn(command.env(SUPERVISOR, self.yaml(keys)))
    }
}

/// A child process, which is killed when this is dropped.
pub struct Program {
    child: Child,
    output: TempDir,
}

impl Program {
    pub fn spawn(command: &mut Command) -> Self {
        let output = tempfile::tempdir().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let child = command.stdin(Stdio::null()).stdout(file("out")).stderr(file("err")).spawn();
        Self { child: child.unwrap(), output }
    }

    pub fn stdout(&self) -> Vec<String> {
        Notes(self.output.path().into()).lines("out")
    }

    pub fn stderr(&self) -> Vec<String> {
        Notes(self.output.path().into()).lines("err")
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Signals it, once it catches that signal.
    pub fn signal(&self, signal: Signal) {
        wait_until("the signal is caught", || catches(self.pid(), signal));
        send(self.pid(), signal);
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the program exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        self.stderr().iter().for_each(|line| println!("{}: {line}", self.pid()));
    }
}

fn process_field(pid: u32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
}

pub fn catches(pid: u32, signal: Signal) -> bool {
    let mask = u64::from_str_radix(&process_field(pid, "SigCgt:").unwrap(), 16).unwrap();
    mask & 1 << (signal as u32 - 1) != 0
}

pub fn is_alive(pid: u32) -> bool {
    process_field(pid, "State:").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

/// Pauses a process, and waits until it is paused. The signal alone lets its threads run on a little.
pub fn pause(pid: u32) {
    send(pid, Signal::SIGSTOP);
    wait_until("every thread has stopped", || {
        fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().all(|thread| {
            let status = fs::read_to_string(thread.path().join("status")).unwrap_or_default();
            status.contains("State:\tT")
        })
    });
}

pub fn send(pid: u32, signal: Signal) {
    signal::kill(Pid::from_raw(pid as i32), signal).unwrap();
}

/// Returns the status code and the body of a page of the metrics endpoint.
pub fn get(running: &Running, path: &str) -> (u16, String) {
    let mut server = TcpStream::connect(running.metrics_address().unwrap()).unwrap();
    server.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    let mut response = String::new();
    server.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), body.to_owned())
}

/// Returns the worker of a component's first executor.
pub fn worker_of(status: &Status, component: &str) -> usize {
    status.executors.iter().find(|executor| executor.component == component).unwrap().worker
}

/// Kills the worker of a component's first executor, and waits until the supervisor has noticed.
pub fn kill_worker_of(control: &Control, component: &str) {
    let status = control.status().unwrap();
    let worker = worker_of(&status, component);
    let pid = status.workers[worker].pid;
    send(pid.unwrap(), Signal::SIGKILL);
    wait_until("the death is noticed", || {
        control.status().ok().is_none_or(|status| status.workers[worker].pid != pid)
    });
}

/// Waits until every worker runs. Until then even an impossible rebalance is refused as busy.
pub fn wait_until_whole(control: &Control) {
    use eyewall_runtime::{ControlError::Busy, Rebalance};

    let impossible = || control.rebalance(Rebalance::new().workers(0));
    wait_until("every worker runs", || !matches!(impossible(), Err(Busy { .. })));
}

/// Waits until a component's counts have moved.
#[track_caller]
pub fn wait_for_flow(control: &Control, component: &str) {
    let executed = || control.status().unwrap().counts(component).executed;
    let before = executed();
    wait_until("tuples flow", || ![0, before].contains(&executed()));
}
