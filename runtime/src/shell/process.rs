//! A child's process and its pipes, from its start until it has been reaped.

use std::{
    io::{self, PipeReader, PipeWriter},
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, mpsc},
    task::Waker,
    thread::{self, JoinHandle},
    time::Duration,
};

use eyewall_shm::__private::{GroupGuard, kill_with_parent};
use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags, poll},
    sys::{
        signal::{Signal, killpg},
        wait::{Id, WaitPidFlag, WaitStatus, waitid},
    },
    time::clock_getcpuclockid,
    unistd::{Pid, getpgid},
};

use super::watcher::{Requests, Stderr, WakeUp, Watcher, round_up};
use crate::sync::Lock;

/// A command that starts children. Clones share it.
#[derive(Clone)]
pub(super) struct Program(Arc<Lock<Command>>);

impl Program {
    pub(super) fn new(mut command: Command) -> Self {
        // A terminal sends Ctrl-C to a whole process group, and a child must outlast the drain.
        command.process_group(0);
        kill_with_parent(&mut command);
        Self(Arc::new(Lock::new(command)))
    }

    fn spawn(&self, [stdin, stdout, stderr]: [Stdio; 3]) -> io::Result<Child> {
        let mut command = self.0.lock();
        let child = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn();
        // The command would keep the child's ends of the pipes open.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        child
    }
}

/// Dropping it kills the child, and every process that the child has started in its group. So does
/// the death of this process.
pub(super) struct Process {
    child: Child,
    group_guard: Option<GroupGuard>,
    /// It does not block, and is `None` once it has been closed.
    pub(super) stdin: Option<PipeWriter>,
    /// The child's end of its input. While this is open, no write raises SIGPIPE.
    stdin_reader: PipeReader,
    /// It does not block.
    pub(super) stdout: Arc<PipeReader>,
    requests: Arc<Requests>,
    /// This is `None` once the child has been reaped.
    watcher: Option<JoinHandle<Vec<String>>>,
}

impl Process {
    /// Starts a child. `waker` is woken as the task [asks](Self::wake), and at least once a `period`.
    pub(super) fn start(
        program: &Program,
        label: String,
        waker: Waker,
        period: Duration,
    ) -> io::Result<Self> {
        let (stdin_reader, stdin) = io::pipe()?;
        let (stdout, stdout_writer) = io::pipe()?;
        let (stderr, stderr_writer) = io::pipe()?;
        for own_end in [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()] {
            fcntl(own_end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        let stdio = [stdin_reader.try_clone()?.into(), stdout_writer.into(), stderr_writer.into()];
        let stdout = Arc::new(stdout);
        let requests = Arc::new(Requests::new()?);
        let watcher = Watcher {
            requests: requests.clone(),
            stdout: stdout.clone(),
            stderr: Stderr::new(stderr, label),
            waker,
            period,
        };

        // The kernel kills a child when the thread that started it ends. An executor's thread ends at
        // a rebalance, so the watcher starts the child.
        let program = program.clone();
        let (send_child, started) = mpsc::sync_channel(1);
        let watcher = thread::Builder::new().name("eyewall-child".into()).spawn(move || {
            let child = program.spawn(stdio);
            let has_started = child.is_ok();
            if send_child.send(child).is_ok() && has_started { watcher.run() } else { Vec::new() }
        })?;
        let child = started.recv().map_err(io::Error::other)??;
        let mut process = Self {
            child,
            group_guard: None,
            stdin: Some(stdin),
            stdin_reader,
            stdout,
            requests,
            watcher: Some(watcher),
        };
        // If this fails, dropping the process ends the child.
        process.group_guard = Some(GroupGuard::new(&process.child)?);
        Ok(process)
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub(super) fn wake(&self, when: WakeUp) {
        self.requests.wake(when);
    }

    /// Waits until there is output, or with `for_room` until there is room for input. Returns false
    /// if the time ran out.
    pub(super) fn wait(&self, for_room: bool, timeout: Duration) -> bool {
        let output = PollFd::new(self.stdout.as_fd(), PollFlags::POLLIN);
        let ready = match self.stdin.as_ref().filter(|_| for_room) {
            Some(stdin) => {
                let room = PollFd::new(stdin.as_fd(), PollFlags::POLLOUT);
                poll(&mut [output, room], round_up(timeout))
            }
            None => poll(&mut [output], round_up(timeout)),
        };
        ready != Ok(0)
    }

    /// Returns how many bytes wait in the pipe of the child's input.
    pub(super) fn unread_input(&self) -> u64 {
        // This does not fail on an open pipe.
        rustix::io::ioctl_fionread(&self.stdin_reader).unwrap_or(0)
    }

    /// It does not reap the child, so that no other process can get the id of its group.
    pub(super) fn has_exited(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | WaitPidFlag::WNOHANG;
        waitid(Id::Pid(self.pid()), flags) != Ok(WaitStatus::StillAlive)
    }

    /// Returns the processor time of the child, and of the process that it says speaks for it, as
    /// happens under a wrapper script.
    pub(super) fn processor_time(&self, speaker: Option<i32>) -> Duration {
        let is_ours = |&pid: &Pid| pid != self.pid() && getpgid(Some(pid)) == Ok(self.pid());
        let pids = speaker.map(Pid::from_raw).filter(is_ours).into_iter().chain([self.pid()]);
        pids.filter_map(|pid| clock_getcpuclockid(pid).ok()?.now().ok()).map(Duration::from).sum()
    }

    /// Kills whatever is left. Returns how the child ended, and the last lines of its standard error.
    pub(super) fn reap(&mut self) -> (Option<ExitStatus>, Vec<String>) {
        let Some(watcher) = self.watcher.take() else { return (None, Vec::new()) };
        let _ = killpg(self.pid(), Signal::SIGKILL);
        // The child may have left its group.
        let _ = self.child.kill();
        let status = self.child.wait().ok();
        self.requests.stop();
        (status, watcher.join().unwrap_or_default())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.reap();
    }
}
