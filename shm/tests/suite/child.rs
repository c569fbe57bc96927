//! Child processes: each is this test program again, running the test that started it.

use std::{
    env,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::{self, Command, Stdio},
    thread,
    time::Duration,
};

use nix::{
    sys::{
        prctl,
        signal::{Signal, kill},
        wait::{Id, WaitPidFlag, waitid},
    },
    unistd::Pid,
};

/// How long a test waits for what should happen at once.
pub const PATIENCE: Duration = Duration::from_secs(30);

const ROLE: &str = "EYEWALL_TEST_ROLE";

/// A child, which is killed when this is dropped.
pub struct Child {
    process: process::Child,
    pub link: Link,
}

/// The socket between a test and its child.
pub struct Link(pub UnixStream);

/// In a child, runs `part` with the argument that [`Child::spawn`] was given, and exits.
pub fn in_child(part: impl FnOnce(&str, &mut Link)) {
    if let Ok(argument) = env::var(ROLE) {
        prctl::set_pdeathsig(Signal::SIGKILL).unwrap();
        part(&argument, &mut Link(io::stdin().as_fd().try_clone_to_owned().unwrap().into()));
        process::exit(0);
    }
}

impl Child {
    /// Starts the [`in_child`] part of the running test.
    pub fn spawn(argument: impl AsRef<std::ffi::OsStr>) -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(PATIENCE)).unwrap();
        let process = Command::new("/proc/self/exe")
            .args(["--exact", "--nocapture", thread::current().name().unwrap()])
            .env(ROLE, argument)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        Self { process, link: Link(ours) }
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Kills the child and waits until it is dead, but leaves it unreaped.
    pub fn kill(&self) {
        self.signal(Signal::SIGKILL);
        waitid(Id::Pid(self.pid()), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).unwrap();
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id() as i32)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Link {
    pub fn tell(&mut self, byte: u8) {
        self.0.write_all(&[byte]).unwrap();
    }

    pub fn hear(&mut self) -> u8 {
        let mut byte = [0];
        self.0.read_exact(&mut byte).expect("the other process has more to say");
        byte[0]
    }

    /// Says that this process has come so far, and stays there until it is killed or told to go on.
    pub fn pause(&mut self) {
        self.tell(0);
        self.hear();
    }
}
