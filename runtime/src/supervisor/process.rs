//! One worker's process, from its start until it has been reaped.

use std::{
    hash::{BuildHasher, RandomState},
    io,
    net::Shutdown,
    os::unix::{
        net::{UnixListener, UnixStream},
        process::{CommandExt, ExitStatusExt},
    },
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, OnceLock},
    thread::{self, JoinHandle},
    time::Duration,
};

use super::{Event, Events, News, WorkerId};
use crate::{
    Topology,
    protocol::{self, Setup, ToWorker},
    sync::Lock,
    worker::{self, Ticket},
};

/// A worker whose socket stays full for this long is not coming back.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// What a worker is.
#[derive(Clone)]
pub(crate) enum Launcher {
    /// This program again, with the same arguments.
    Program,
    /// This test binary again, running only the test with this name.
    Test(String),
    /// Threads of this process.
    Threads,
}

/// Dropping it kills the worker and waits for that.
pub(super) struct Process {
    pub(super) id: WorkerId,
    /// Set by the time that the worker says hello.
    socket: Arc<OnceLock<UnixStream>>,
    child: Arc<Lock<Option<Child>>>,
    watcher: Option<JoinHandle<()>>,
}

impl Process {
    /// Starts the worker, and a thread that passes on its reports and at last its exit.
    pub(super) fn spawn(
        launcher: &Launcher,
        topology: &Topology,
        id: WorkerId,
        setup: Setup,
        events: Events,
    ) -> io::Result<Self> {
        let mut process = Self { id, socket: Arc::default(), child: Arc::default(), watcher: None };
        let mut listener = None;
        if let Launcher::Threads = launcher {
            let (ours, theirs) = UnixStream::pair()?;
            let topology = topology.clone();
            let serve = move || worker::serve(&topology, theirs, || ());
            thread::Builder::new().name("eyewall-worker".into()).spawn(serve)?;
            process.socket = Arc::new(ours.into());
        } else {
            let token = RandomState::new().hash_one((std::process::id(), id.life));
            let ticket = Ticket { worker: id.number, token, topology: topology.name().to_owned() };
            listener = Some(UnixListener::bind_addr(&ticket.address()?)?);
            *process.child.lock() = Some(command(launcher).arg0(ticket.to_string()).spawn()?);
        }

        let (socket, child) = (process.socket.clone(), process.child.clone());
        let watch = move || {
            let accepted = listener.and_then(|listener| accept(&listener, &child).ok().flatten());
            if let Some(socket) = accepted.map(|new| socket.get_or_init(|| new)).or(socket.get()) {
                let _ = socket.set_write_timeout(Some(WRITE_TIMEOUT));
                let _ = protocol::send(socket, &ToWorker::Setup(Box::new(setup)));
                while let Ok(report) = protocol::receive(socket) {
                    let _ = events.send(Event::Worker(id, News::Report(report)));
                }
            }
            let _ = events.send(Event::Worker(id, News::Exited(reap(&child))));
        };
        process.watcher = Some(thread::Builder::new().name("eyewall-watcher".into()).spawn(watch)?);
        Ok(process)
    }

    pub(super) fn socket(&self) -> Option<&UnixStream> {
        self.socket.get()
    }

    pub(super) fn is_gone(&self) -> bool {
        self.watcher.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Threads cannot be killed. They are cut off, which makes them abort.
    pub(super) fn kill(&self) {
        let _ = self.child.lock().as_mut().map(Child::kill);
        self.cut_off();
    }

    /// What the worker has sent can still be read. It is killed unless it exits soon.
    pub(super) fn cut_off(&self) {
        let _ = self.socket().map(|socket| socket.shutdown(Shutdown::Both));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = self.watcher.take().map(JoinHandle::join);
        reap(&self.child);
    }
}

fn command(launcher: &Launcher) -> Command {
    // This stays the running program even if its file is replaced.
    let mut command = Command::new("/proc/self/exe");
    if let Launcher::Test(name) = launcher {
        command.args([name, "--exact", "--include-ignored", "--nocapture"]).stdout(Stdio::null());
    } else {
        command.args(std::env::args_os().skip(1));
    }
    command
}

/// The child's connection, or `None` if it exits first. Anybody else's is dropped.
fn accept(listener: &UnixListener, child: &Lock<Option<Child>>) -> io::Result<Option<UnixStream>> {
    listener.set_nonblocking(true)?;
    loop {
        let mut child = child.lock();
        let Some(process) = child.as_mut() else { return Ok(None) };
        let exited = process.try_wait()?.is_some();
        match listener.accept() {
            Ok((socket, _)) if Ticket::peer_of(&socket)? == process.id() => {
                return Ok(Some(socket));
            }
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            Err(_) if exited => return Ok(None),
            _ => drop(child),
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// Gives a worker that has closed its socket a moment to exit, and says how it did.
fn reap(child: &Lock<Option<Child>>) -> String {
    let running =
        || child.lock().as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)));
    for _ in (0..2000).take_while(|_| running()) {
        thread::sleep(Duration::from_millis(1));
    }
    let Some(mut child) = child.lock().take() else { return "ended".into() };
    let _ = child.kill();
    child.wait().map_or_else(|error| format!("ended ({error})"), describe)
}

fn describe(status: ExitStatus) -> String {
    let signal = status.signal().and_then(|signal| nix::sys::signal::Signal::try_from(signal).ok());
    match (signal, status.code()) {
        (Some(signal), _) => format!("was killed by {signal}"),
        (None, Some(code)) => format!("exited with status {code}"),
        (None, None) => format!("ended ({status})"),
    }
}
