//! The loop that runs the protocol on a driver.

mod commands;
mod log;
mod network;
mod resolver;
mod socket;
mod tcp;

use std::{
    fmt, io, mem, process,
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    task::Waker,
    thread,
    time::{Duration, Instant},
};

use eyewall_ring::{Doorbell, Interest, Look, Wait};
use nix::sys::eventfd::{EfdFlags, EventFd};

use self::{log::Log, network::Network, resolver::Resolver};
use crate::{
    Builder, Error, Event,
    counters::AtomicCounters,
    driver::{self, Parts},
    protocol::{FlushTargets, Protocol},
    shared::{Alarm, Command, Commands, Request, Shared},
};

/// How long the endpoint's own thread keeps yielding before it sleeps: about twice what it costs to
/// wake a core. It is a time and not a count, because on a crowded core one yield can be long.
const LINGER: Duration = Duration::from_micros(50);

/// The working part of an [`Endpoint`](crate::Endpoint), for a caller that drives it.
///
/// That saves each message a hand-over between threads on both sides. Nothing moves between turns,
/// so take one at least every few seconds, and do not block on a lane from this thread. An engine
/// stays on the thread that made it. It stops when it or its endpoint is dropped.
///
/// ```
/// use std::time::Duration;
/// use eyewall_net::{Builder, lane};
///
/// let (near, mut engine) = Builder::new("near").bind_driven()?;
/// let far = Builder::new("far").bind()?;
/// near.connect("far", far.local_addr())?;
/// let mut reader = near.reader("far", 1, lane::Builder::new(4096))?;
/// far.writer("near", 1, lane::Builder::new(4096))?.send(b"hello")?;
///
/// loop {
///     engine.turn(Duration::from_secs(1))?;
///     if let Ok(message) = reader.try_recv() {
///         assert_eq!(&*message, b"hello");
///         break;
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Engine {
    shared: Arc<Shared>,
    /// `None` once it has stopped.
    running: Option<Running>,
}

struct Running {
    shared: Arc<Shared>,
    network: Network,
    protocol: Protocol,
    resolver: Resolver,
    commands: Receiver<Command>,
    on_event: Option<Arc<dyn Fn(Event) + Send + Sync>>,
    log: Log,
    waker: Waker,
    flushes: Vec<(FlushTargets, Request)>,
    close: Option<Request>,
    stopping: bool,
    /// When to look at unfinished batches again. While this is past, the engine is idle.
    next_close_look: Instant,
    /// Something has happened since the last such look.
    active: bool,
}

impl Engine {
    pub(crate) fn new(builder: Builder) -> Result<Self, Error> {
        builder.check()?;
        let demanded = builder.demanded_driver()?;
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)
            .map_err(|it| Error::io("draw random bytes", io::Error::other(it.to_string())))?;
        let alarm = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        let alarm = Arc::new(Alarm(alarm.map_err(|error| Error::io("create an eventfd", error))?));
        let listener = Arc::new(tcp::listen(&builder)?);
        let address = listener.local_addr().map_err(|error| Error::io("find the port", error))?;
        let counters = Arc::<AtomicCounters>::default();
        let parts = Parts {
            listener: listener.clone(),
            alarm: alarm.clone(),
            receive_buffers: builder.receive_buffers,
            may_spin: builder.wait == Wait::Spin,
            counters: counters.clone(),
        };
        let (driver, io) = driver::open(demanded, parts)?;
        let (sender, commands) = mpsc::channel();
        let shared = Arc::new(Shared {
            name: builder.name.as_str().into(),
            address,
            driver,
            process: process::id(),
            keeps_to_loopback: builder.keeps_to_loopback(),
            doorbell: Doorbell::new(),
            alarm: alarm.clone(),
            counters: counters.clone(),
            commands: Commands::new(sender),
            lanes: Default::default(),
            events: Default::default(),
        });
        tracing::debug!(endpoint = builder.name, "listening on {address}, with {driver}");
        let now = Instant::now();
        let running = Running {
            shared: shared.clone(),
            protocol: Protocol::new(&builder, seed, counters.clone(), now),
            resolver: Resolver::new(),
            commands,
            on_event: builder.on_event.clone(),
            network: Network::new(io, listener, builder, counters),
            log: Log::new(shared.name.clone(), now),
            waker: alarm.into(),
            flushes: Vec::new(),
            close: None,
            stopping: false,
            next_close_look: now,
            active: false,
        };
        Ok(Self { shared, running: Some(running) })
    }

    /// Sends what has been written and receives what has arrived. If there is nothing to do it
    /// waits for something, but no longer than `timeout`. Says whether anything happened.
    ///
    /// # Errors
    ///
    /// [`Error::Stopped`] once the endpoint is closed or dropped. [`Error::Driver`] if the kernel
    /// fails the driver, which stops the engine.
    pub fn turn(&mut self, timeout: Duration) -> Result<bool, Error> {
        let running = self.running.as_mut().ok_or(Error::Stopped)?;
        let turned = running.turn(timeout);
        if running.stopping || turned.is_err() {
            self.running = None;
        }
        turned.map_err(|error| Error::Driver(self.shared.driver, error))
    }

    /// [`Endpoint::flush`](crate::Endpoint::flush), taking turns meanwhile.
    ///
    /// # Errors
    ///
    /// As for that, and for [`turn`](Self::turn).
    pub fn flush(&mut self, peer: &str, timeout: Duration) -> Result<(), Error> {
        let peer = self.shared.peer(peer)?;
        self.ask(timeout, |request| Command::Flush(peer, request))
    }

    /// [`Endpoint::close`](crate::Endpoint::close), taking turns meanwhile.
    ///
    /// # Errors
    ///
    /// As for that, and for [`turn`](Self::turn).
    pub fn close(mut self, timeout: Duration) -> Result<(), Error> {
        self.ask(timeout, Command::Close)
    }

    fn ask(
        &mut self,
        timeout: Duration,
        command: impl FnOnce(Request) -> Command,
    ) -> Result<(), Error> {
        let answer = self.shared.request(timeout, command)?;
        loop {
            self.turn(Duration::MAX)?;
            if let Ok(result) = answer.try_recv() {
                return result;
            }
        }
    }

    pub(crate) fn shared(&self) -> Arc<Shared> {
        self.shared.clone()
    }

    /// The life of the endpoint's own thread.
    pub(crate) fn run(mut self, wait: Wait) {
        let mut idle_since = None::<Instant>;
        loop {
            let sleeps = match wait {
                Wait::Spin | Wait::Yield => false,
                Wait::Sleep => true,
                _ => idle_since.is_some_and(|since| since.elapsed() >= LINGER),
            };
            match self.turn(if sleeps { Duration::MAX } else { Duration::ZERO }) {
                Ok(true) => idle_since = None,
                Ok(false) if sleeps => {}
                Ok(false) if wait == Wait::Spin => std::hint::spin_loop(),
                Ok(false) => {
                    idle_since.get_or_insert_with(Instant::now);
                    thread::yield_now();
                }
                Err(Error::Stopped) => return,
                Err(error) => return tracing::error!("the endpoint has stopped: {error}"),
            }
        }
    }
}

impl Running {
    /// This follows the lanes' rule for waiting. While anything happens it looks at finished batches,
    /// and at unfinished ones once a nap. Only after a quiet nap does it sleep for good, and then
    /// each commit wakes it.
    fn turn(&mut self, timeout: Duration) -> io::Result<bool> {
        let now = Instant::now();
        let mut busy = self.handle_commands(now);
        self.protocol.handle_time(now);
        self.handle_outputs();

        let closely = now >= self.next_close_look || self.stopping;
        let look = if closely { Look::Everything } else { Look::Batches };
        busy |= self.protocol.transmit(now, look, &mut self.network);
        if self.stopping {
            // Small acknowledgements wait for a second look.
            self.protocol.transmit(now, look, &mut self.network);
        }
        if closely && mem::take(&mut self.active) | busy {
            self.next_close_look = now + Wait::NAP;
        }
        busy |= self.answer(now);

        let mut sleep = Duration::ZERO;
        if !busy && !timeout.is_zero() {
            let nap = Some(self.next_close_look).filter(|&end| end > now);
            let look = if nap.is_some() { Look::Batches } else { Look::Everything };
            self.shared.doorbell.register(Interest::DATA | Interest::SPACE, look, &self.waker);
            busy = self.protocol.transmit(now, look, &mut self.network);
            if !busy {
                let until =
                    self.deadlines().chain(nap).fold(self.protocol.deadline(), Instant::min);
                sleep = until.saturating_duration_since(now).min(timeout);
                self.shared.counters.sleeps.add(1);
            }
        }
        busy |= self.network.poll(&mut self.protocol, sleep, now)?;
        self.handle_outputs();
        self.active |= busy;
        Ok(busy)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // A forked child shares its parent's sockets, and has none of its io_uring.
        if self.shared.is_inherited() {
            mem::forget(self.running.take());
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Commands are turned away first, so that no lane can be claimed and kept after the stop.
        self.commands = mpsc::channel().1;
        self.shared.stop();
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("name", &self.shared.name).finish_non_exhaustive()
    }
}
