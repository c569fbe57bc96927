//! One worker's process, from its start until it has been reaped.
//!
//! Three threads serve it, so that the driver never waits for it. The reader passes on its reports
//! and at last its exit. The writer empties its outbox. The watcher waits for the process itself,
//! because a child that the worker has forked can keep the socket open after the worker's death.

use std::{
    io,
    net::Shutdown,
    os::unix::{
        net::{UnixListener, UnixStream},
        process::{CommandExt, ExitStatusExt},
    },
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        Arc,
        mpsc::{Receiver, sync_channel},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use eyewall_shm::__private::kill_with_parent;
use nix::{
    errno::Errno,
    sys::{
        signal::Signal,
        wait::{Id, WaitPidFlag, waitid},
    },
    unistd::Pid,
};
use socket2::SockRef;

use super::{
    inbox::Inbox,
    mesh::LazyMesh,
    outbox::{Outbox, Outgoing},
    threads,
};
use crate::{
    RunError, Topology,
    coordinator::Event,
    protocol::{self, ProcessExit, Report, WorkerEvent, WorkerId, launch::LaunchArgs},
    retry::{Refusal, retry_shortage},
    sync::Lock,
    worker,
};

/// How long a worker that has closed its socket has to exit before it is killed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// How a worker is started.
#[derive(Clone)]
pub(crate) enum Launcher {
    /// This program again, with the same arguments.
    Program,
    /// This test binary again, running only the test with this name.
    Test(String),
    /// Threads of this process.
    Threads,
}

/// Why a worker could not be started.
pub(super) enum SpawnError {
    /// The system lacks processes, threads or descriptors, perhaps only for a moment.
    Shortage(RunError),
    Other(RunError),
}

/// Dropping it kills the worker, and waits until it is dead.
pub(super) struct Process {
    id: WorkerId,
    shared: Arc<Shared>,
    reader: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    /// `None` for a worker that is threads, and once the process has been reaped.
    child: Lock<Option<Child>>,
    /// The main thread of a worker that is threads.
    thread: Lock<Option<JoinHandle<io::Result<()>>>>,
    sockets: Lock<Sockets>,
    outbox: Outbox,
    /// Why the writer has given up, if that was not the worker's fault. The reader reports it.
    failure: Lock<Option<RunError>>,
}

#[derive(Default)]
struct Sockets {
    /// Set until the worker has connected.
    listener: Option<Arc<UnixListener>>,
    stream: Option<Arc<UnixStream>>,
    is_shut_down: bool,
}

impl Process {
    pub(super) fn spawn(
        launcher: &Launcher,
        topology: &Topology,
        id: WorkerId,
        inbox: Inbox,
    ) -> Result<Self, SpawnError> {
        let mut process = Self { id, shared: Arc::default(), reader: None };
        let shared = process.shared.clone();
        let pid = shared.launch(launcher, topology, id).map_err(|error| {
            let kind = if error.is_shortage() { SpawnError::Shortage } else { SpawnError::Other };
            kind(RunError::while_trying_to("start a worker")(error))
        })?;

        let (send_exit, exit) = sync_channel(1);
        if let Some(pid) = pid {
            let shared = shared.clone();
            threads::try_spawn("eyewall-watcher", move || send_exit.send(shared.watch(pid)))
                .map_err(SpawnError::Shortage)?;
        } else {
            drop(send_exit);
        }
        let reader = threads::try_spawn("eyewall-reader", move || {
            shared.read(pid, &exit, |event| inbox.post(Event::Worker(id, event)));
        });
        process.reader = Some(reader.map_err(SpawnError::Shortage)?);
        Ok(process)
    }

    pub(super) fn id(&self) -> WorkerId {
        self.id
    }

    /// Returns whether the worker's exit has been reported.
    pub(super) fn has_ended(&self) -> bool {
        self.reader.as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub(super) fn send(&self, outgoing: Outgoing) {
        self.shared.outbox.push(outgoing);
    }

    pub(super) fn kill(&self) {
        self.shared.kill();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if let Some(reader) = self.reader.take() {
            let _ = reader.join();
        }
        // The child is still here only if a thread could not be started.
        self.shared.reap();
    }
}

impl Shared {
    /// Starts the worker, and returns its process id unless it is threads.
    fn launch(
        &self,
        launcher: &Launcher,
        topology: &Topology,
        id: WorkerId,
    ) -> io::Result<Option<u32>> {
        // This path stays the running program even if its file is replaced.
        let mut command = Command::new("/proc/self/exe");
        let test = match launcher {
            Launcher::Program => {
                command.args(std::env::args_os().skip(1));
                None
            }
            Launcher::Test(name) => {
                command.args([name, "--exact", "--include-ignored", "--nocapture"]);
                command.stdout(Stdio::null());
                Some(name.as_str())
            }
            Launcher::Threads => {
                let (ours, theirs) = UnixStream::pair()?;
                let topology = topology.clone();
                let serve = move || worker::serve(&topology, theirs, || ());
                let thread = thread::Builder::new().name("eyewall-worker".into()).spawn(serve)?;
                *self.thread.lock() = Some(thread);
                self.sockets.lock().stream = Some(Arc::new(ours));
                return Ok(None);
            }
        };
        let token = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let args = worker::launch_args(id.number, token, topology, test)?;
        self.sockets.lock().listener = Some(Arc::new(UnixListener::bind_addr(&args.address()?)?));
        kill_with_parent(&mut command);
        let child = command.arg0(args.to_string()).spawn()?;
        Ok(Some(self.child.lock().insert(child).id()))
    }

    /// Threads cannot be killed. They are cut off, which makes them abort.
    fn kill(&self) {
        if let Some(child) = &mut *self.child.lock() {
            let _ = child.kill();
        }
        self.shut_down();
    }

    /// Wakes the reader and the writer for good. What the worker has sent can still be read.
    fn shut_down(&self) {
        self.outbox.close();
        let mut sockets = self.sockets.lock();
        sockets.is_shut_down = true;
        if let Some(listener) = &sockets.listener {
            // On Linux this ends an `accept` that is under way.
            let _ = SockRef::from(&**listener).shutdown(Shutdown::Both);
        }
        if let Some(stream) = &sockets.stream {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    /// The watcher's thread: waits for the process to end, and returns how it did.
    fn watch(&self, pid: u32) -> ProcessExit {
        // The process is not reaped yet, so that `kill` can never hit another that has its id.
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
        while waitid(Id::Pid(Pid::from_raw(pid as i32)), flags) == Err(Errno::EINTR) {}
        self.shut_down();
        self.reap()
    }

    fn reap(&self) -> ProcessExit {
        let child = self.child.lock().take();
        match child.map(|mut child| child.wait()) {
            Some(Ok(status)) => describe(status),
            Some(Err(error)) => ProcessExit { cause: format!("ended ({error})"), killed: false },
            None => ProcessExit { cause: "ended".to_owned(), killed: false },
        }
    }

    /// The reader's thread: posts the worker's reports, any failure to serve it, and then its exit.
    fn read(
        self: &Arc<Self>,
        pid: Option<u32>,
        exit: &Receiver<ProcessExit>,
        mut post: impl FnMut(WorkerEvent) -> bool,
    ) {
        if let Err(error) = self.relay(pid, |report| post(WorkerEvent::Report(report))) {
            post(WorkerEvent::Report(Report::Failed(error)));
            self.kill();
        }
        post(WorkerEvent::Exited(self.await_exit(exit)));
    }

    /// Starts the writer, and passes reports on until the socket ends.
    fn relay(
        self: &Arc<Self>,
        pid: Option<u32>,
        mut pass_on: impl FnMut(Report) -> bool,
    ) -> Result<(), RunError> {
        if let Some(pid) = pid {
            retry_shortage("accept a worker's connection", &mut || false, || self.accept(pid))?;
        }
        let Some(stream) = self.sockets.lock().stream.clone() else { return Ok(()) };
        let shared = self.clone();
        let writing = stream.clone();
        threads::spawn("eyewall-writer", move || shared.write(&writing))?;
        while protocol::receive(&*stream).is_ok_and(&mut pass_on) {}
        self.failure.lock().take().map_or(Ok(()), Err)
    }

    /// Waits until the process with this id has connected or has ended. Anybody else is dropped.
    fn accept(&self, pid: u32) -> io::Result<()> {
        let Some(listener) = self.sockets.lock().listener.clone() else { return Ok(()) };
        loop {
            let accepted = listener.accept();
            let mut sockets = self.sockets.lock();
            if sockets.is_shut_down {
                return Ok(());
            }
            let (stream, _) = accepted?;
            if LaunchArgs::peer_of(&stream)? == pid {
                sockets.listener = None;
                sockets.stream = Some(Arc::new(stream));
                return Ok(());
            }
        }
    }

    /// The writer's thread.
    fn write(&self, stream: &UnixStream) {
        while let Some(Outgoing { message, mesh }) = self.outbox.pop() {
            let mesh = match mesh.as_deref().map(LazyMesh::get).transpose() {
                Ok(mesh) => mesh,
                Err(error) => {
                    *self.failure.lock() = Some(error);
                    return self.shut_down();
                }
            };
            let is_sent = protocol::send(stream, &message).is_ok()
                && mesh.is_none_or(|mesh| mesh.share_over(stream).is_ok());
            if !is_sent {
                // The worker has missed a message, so it cannot go on. The reader reports its exit.
                self.shut_down();
            }
        }
    }

    /// Gives a worker whose socket has ended a moment to exit by itself, and returns how it ended.
    fn await_exit(&self, exit: &Receiver<ProcessExit>) -> ProcessExit {
        let exit = exit.recv_timeout(EXIT_TIMEOUT).or_else(|_| {
            self.kill();
            exit.recv()
        });
        // Threads that were cut off are still closing their tasks, which takes a bounded time.
        let thread = self.thread.lock().take();
        drop(thread.map(JoinHandle::join));
        exit.unwrap_or_else(|_| self.reap())
    }
}

fn describe(status: ExitStatus) -> ProcessExit {
    let cause = match (status.signal(), status.code()) {
        (Some(number), _) => match Signal::try_from(number) {
            Ok(signal) => format!("was killed by {signal}"),
            Err(_) => format!("was killed by signal {number}"),
        },
        (None, Some(code)) => format!("exited with status {code}"),
        (None, None) => format!("ended ({status})"),
    };
    ProcessExit { cause, killed: status.signal().is_some() }
}

#[test]
fn a_failure_to_accept_a_worker_is_reported_ahead_of_its_exit() {
    let directory = tempfile::tempdir().unwrap();
    let listener = UnixListener::bind(directory.path().join("socket")).unwrap();
    // This makes `accept` fail for good.
    SockRef::from(&listener).shutdown(Shutdown::Both).unwrap();
    let cause = listener.accept().unwrap_err();
    let shared = Arc::new(Shared::default());
    shared.sockets.lock().listener = Some(Arc::new(listener));

    let (_, exit) = sync_channel(1);
    let mut events = Vec::new();
    shared.read(Some(std::process::id()), &exit, |event| {
        events.push(event);
        true
    });
    let [WorkerEvent::Report(Report::Failed(error)), WorkerEvent::Exited(_)] = &events[..] else {
        panic!("the failure was not reported");
    };
    assert_eq!(error.to_string(), format!("cannot accept a worker's connection: {cause}"));
}
