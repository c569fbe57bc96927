//! The two versions, and their programs as child processes.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    process::{self, Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;

/// Far longer than anything takes on a busy machine.
const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    Released,
    Today,
}

/// The two versions, in both orders.
pub const BOTH_WAYS: [(Version, Version); 2] =
    [(Version::Released, Version::Today), (Version::Today, Version::Released)];

impl Version {
    /// A file that `verify/compat` has built from this version.
    pub fn file(self, name: &str) -> PathBuf {
        let built = env::var_os("COMPAT_DIR").expect("run these checks with verify/compat");
        let version = match self {
            Self::Released => "released",
            Self::Today => "today",
        };
        Path::new(&built).join(version).join(name)
    }

    pub fn start(self, program: &str, arguments: &[&str]) -> Process {
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        let mut command = Command::new(self.file(program));
        command.args(arguments).stdin(Stdio::piped());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let title = format!("{self:?} {program} {arguments:?}");
        Process { version: self, title, child: command.spawn().unwrap(), stdout, stderr }
    }

    /// Runs this version's `eyewall` command, which must succeed, and returns its output.
    #[track_caller]
    pub fn eyewall(self, arguments: &[&str]) -> String {
        self.start("eyewall", arguments).succeed()
    }
}

/// A child process, which is killed when it is dropped. A failing test prints its output.
pub struct Process {
    pub version: Version,
    title: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    pub fn write_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Waits until it has printed a line that starts with `prefix`, and returns the rest of the line.
    #[track_caller]
    pub fn wait_for_line(&mut self, prefix: &str) -> String {
        wait_for(&format!("{} to print {prefix:?}", self.title), || {
            let has_exited = self.has_exited();
            let output = self.stdout();
            let mut lines = output.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            let rest = lines.find_map(|line| line.strip_prefix(prefix));
            assert!(rest.is_some() || !has_exited, "{} did not print {prefix:?}", self.title);
            rest.map(str::to_owned)
        })
    }

    /// The id of the run that this process supervises. Unlike the topology's name, it differs
    /// between hosts.
    pub fn topology_id(&self) -> String {
        let listing = Version::Released.eyewall(&["list"]);
        let pid = self.child.id().to_string();
        let mut rows = listing.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        // A name can contain spaces, so the columns are counted from the right.
        let row = rows.find(|row| row[row.len() - 6] == pid).unwrap();
        row[row.len() - 7].to_owned()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Closes its standard input and waits for its exit.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        self.child.stdin = None;
        wait_for(&format!("{} to exit", self.title), || self.child.try_wait().unwrap())
    }

    /// Waits for it to exit with status 0, and returns its standard output.
    #[track_caller]
    pub fn succeed(&mut self) -> String {
        let status = self.wait();
        assert!(status.success(), "{} ended with {status}", self.title);
        self.stdout()
    }

    /// Waits for it to exit with status 1, and returns its standard error.
    #[track_caller]
    pub fn fail(&mut self) -> String {
        let status = self.wait();
        assert_eq!(status.code(), Some(1), "{} should have failed", self.title);
        self.stderr()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            println!("--- {}\n{}{}", self.title, self.stdout(), self.stderr());
        }
    }
}

/// Calls `poll` until it returns a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A topology name that nothing else on this machine uses.
pub fn unique_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("compat.{}.{}", process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
