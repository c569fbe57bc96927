//! Endpoints, numbered messages and deadlines for the tests.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    ops::Range,
    sync::{
        Mutex, Once,
        atomic::{AtomicU8, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use eyewall_net::{
    Builder, Disconnect, Driver, Endpoint, Error, Event, Refusal,
    lane::{self, Reader, Writer},
};

/// Only a test that fails waits this long.
pub const LONG_WAIT: Duration = Duration::from_secs(30);

/// Runs a test on a thread of its own, and fails it if it hangs.
pub fn run(driver: Driver, test: fn(Rig)) {
    if let Err(Error::Driver(_, error)) = Builder::new("probe").driver(driver).bind() {
        let demanded = std::env::var_os("EYEWALL_NET_DRIVER").is_some_and(|it| it == "io_uring");
        assert!(driver == Driver::IoUring && !demanded, "{driver} is refused: {error}");
        return eprintln!("skipped, because this system refuses io_uring: {error}");
    }
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _running = running;
        test(Rig::new(driver));
    });
    assert_eq!(ended.recv_timeout(2 * LONG_WAIT), Err(RecvTimeoutError::Disconnected), "it hangs");
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

#[derive(Clone, Copy)]
pub struct Rig {
    pub driver: Driver,
    /// A loopback address for this test alone, so that a dial to a dead peer meets no other test.
    pub ip: Ipv4Addr,
}

impl Rig {
    pub fn new(driver: Driver) -> Self {
        static TESTS: AtomicU8 = AtomicU8::new(1);
        static CAPTURE: Once = Once::new();
        CAPTURE.call_once(|| tracing_subscriber::fmt().with_writer(|| Log).init());
        let [.., high, low] = std::process::id().to_be_bytes();
        Self {
            driver,
            ip: [127, high % 128 + 1, low, TESTS.fetch_add(1, Ordering::Relaxed)].into(),
        }
    }

    pub fn builder(self, name: &str) -> Builder {
        Builder::new(name).driver(self.driver).listen((self.ip, 0))
    }

    /// The settings of a server or a client.
    pub fn sessions(self) -> eyewall_net::session::Builder {
        eyewall_net::session::Builder::new().driver(self.driver).connect_timeout(LONG_WAIT)
    }

    pub fn any_port(self) -> SocketAddr {
        (self.ip, 0).into()
    }

    pub fn bind(self, name: &str) -> Endpoint {
        self.builder(name).bind().unwrap()
    }

    /// Endpoints "a" and "b". The first dials.
    pub fn pair(self) -> (Endpoint, Endpoint) {
        self.pair_with(|builder| builder)
    }

    pub fn pair_with(self, set: impl Fn(Builder) -> Builder) -> (Endpoint, Endpoint) {
        let [a, b] = ["a", "b"].map(|name| set(self.builder(name)).bind().unwrap());
        a.connect("b", b.local_addr()).unwrap();
        (a, b)
    }
}

pub fn writer(endpoint: &Endpoint, peer: &str, id: u64, capacity: usize) -> Writer {
    endpoint.writer(peer, id, lane::Builder::new(capacity)).unwrap()
}

pub fn reader(endpoint: &Endpoint, peer: &str, id: u64, capacity: usize) -> Reader {
    endpoint.reader(peer, id, lane::Builder::new(capacity)).unwrap()
}

/// A lane from "a" to "b".
pub fn lane(a: &Endpoint, b: &Endpoint, id: u64, capacity: usize) -> (Writer, Reader) {
    (writer(a, "b", id, capacity), reader(b, "a", id, capacity))
}

/// Message `number` of a series whose lengths run from 1 to `longest`, most of them short.
pub fn message(number: u64, longest: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(number);
    let len = (random.usize(..longest) >> random.u32(..4)) + 1;
    let mut pattern = [0; 251];
    random.fill(&mut pattern);
    let mut bytes = pattern.repeat(len.div_ceil(pattern.len()));
    bytes.truncate(len);
    bytes
}

pub fn send_all(writer: &mut Writer, numbers: Range<u64>, longest: usize) {
    numbers.for_each(|it| writer.send_timeout(&message(it, longest), LONG_WAIT).unwrap());
}

pub fn expect_all(reader: &mut Reader, numbers: Range<u64>, longest: usize) {
    for number in numbers {
        let received = reader.recv_timeout(LONG_WAIT).unwrap();
        assert!(*received == message(number, longest), "message {number} is not what was sent");
    }
}

/// Sends a series on one thread, and checks it on this one.
pub fn stream(writer: &mut Writer, reader: &mut Reader, numbers: Range<u64>, longest: usize) {
    thread::scope(|scope| {
        scope.spawn(|| send_all(writer, numbers.clone(), longest));
        expect_all(reader, numbers.clone(), longest);
    });
}

/// Runs a future on this thread, under tokio.
pub fn in_tokio<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + LONG_WAIT;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        thread::sleep(Duration::from_millis(1));
    }
}

/// What `pick` makes of the first event that it wants.
#[track_caller]
pub fn event<T>(endpoint: &Endpoint, pick: impl FnMut(Event) -> Option<T>) -> T {
    let deadline = Instant::now() + LONG_WAIT;
    let next = || endpoint.next_event(deadline.checked_duration_since(Instant::now())?);
    std::iter::from_fn(next).find_map(pick).expect("the event never came")
}

#[track_caller]
pub fn connected(endpoint: &Endpoint) -> String {
    event(endpoint, |event| match event {
        Event::Connected { peer, .. } => Some(peer),
        _ => None,
    })
}

#[track_caller]
pub fn disconnected(endpoint: &Endpoint) -> Disconnect {
    event(endpoint, |event| match event {
        Event::Disconnected { reason, .. } => Some(reason),
        _ => None,
    })
}

/// The next refusal, which must be in the log too.
#[track_caller]
pub fn refused(endpoint: &Endpoint) -> Refusal {
    event(endpoint, |event| match &event {
        Event::Refused { reason, .. } => {
            assert!(log().contains(&event.to_string()), "not in the log: {event}");
            Some(reason.clone())
        }
        _ => None,
    })
}

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Log;

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// All that this process has logged.
pub fn log() -> String {
    String::from_utf8_lossy(&LOG.lock().unwrap()).into_owned()
}

/// Tells how much processor time an endpoint's thread has used.
pub struct Meter(libc::clockid_t);

impl Meter {
    /// Binds an endpoint. The meter comes with its first event.
    pub fn bind(builder: Builder) -> (Endpoint, mpsc::Receiver<Self>) {
        let (sender, receiver) = mpsc::channel();
        let report = move |_| {
            let mut clock = 0;
            // SAFETY: the thread is this one, and `clock` can be written.
            assert_eq!(unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) }, 0);
            drop(sender.send(Self(clock)));
        };
        (builder.on_event(report).bind().unwrap(), receiver)
    }

    /// Fails if the thread spins during a pause.
    #[track_caller]
    pub fn expect_rest(&self) {
        let used = || Duration::from(nix::time::ClockId::from_raw(self.0).now().unwrap());
        let (before, pause) = (used(), Duration::from_millis(300));
        thread::sleep(pause);
        let spent = used() - before;
        assert!(spent < pause / 20, "it used {spent:?} in {pause:?}");
    }
}
