//! Child processes: each is this test program again, running the test that started it.

use std::{
    env,
    ffi::OsStr,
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
        wait::{Id, WaitPidFlag, WaitStatus, waitid},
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
    pub fn spawn(argument: impl AsRef<OsStr>) -> Self {
        Self::spawn_with(argument, |_| {}).unwrap()
    }

    pub fn spawn_with(
        argument: impl AsRef<OsStr>,
        adjust: impl FnOnce(&mut Command),
    ) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut command = Command::new("/proc/self/exe");
        command.args(["--exact", "--nocapture", thread::current().name().unwrap()]);
        command.env(ROLE, argument).stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
        adjust(&mut command);
        Ok(Self { process: command.spawn()?, link: Link(ours) })
    }

    /// Waits for the child to finish its part.
    pub fn finish(mut self) {
        assert_eq!(self.link.0.read(&mut [0]).expect("the child finishes in time"), 0);
        assert!(self.process.wait().unwrap().success());
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Kills the child and waits until it is dead, but leaves it unreaped. False if it had exited.
    pub fn kill(&self) -> bool {
        self.signal(Signal::SIGKILL);
        let status = waitid(Id::Pid(self.pid()), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
        matches!(status.unwrap(), WaitStatus::Signaled(_, Signal::SIGKILL, _))
    }

    /// Stops the child, as a debugger would, and waits until it has stopped.
    pub fn stop(&self) {
        self.signal(Signal::SIGSTOP);
        waitid(Id::Pid(self.pid()), WaitPidFlag::WSTOPPED).unwrap();
    }

    pub fn id(&self) -> u32 {
        self.process.id()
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

    pub fn tell_number(&mut self, number: u64) {
        self.0.write_all(&number.to_ne_bytes()).unwrap();
    }

    pub fn hear_number(&mut self) -> u64 {
        u64::from_ne_bytes(std::array::from_fn(|_| self.hear()))
    }

    /// Says that this process has come so far, and stays there until it is killed or told to go on.
    pub fn pause(&mut self) {
        self.tell(0);
        self.hear();
    }
}
