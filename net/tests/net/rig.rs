//! Endpoints, numbered messages and deadlines for the tests.

use std::{
    ops::Range,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use eyewall_net::{
    Builder, Driver, Endpoint, Error, Event,
    lane::{self, Reader, Writer},
};

/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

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
        test(Rig { driver });
    });
    assert_eq!(ended.recv_timeout(2 * PATIENCE), Err(RecvTimeoutError::Disconnected), "it hangs");
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

#[derive(Clone, Copy)]
pub struct Rig {
    pub driver: Driver,
}

impl Rig {
    pub fn builder(self, name: &str) -> Builder {
        Builder::new(name).driver(self.driver)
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
    numbers.for_each(|it| writer.send_timeout(&message(it, longest), PATIENCE).unwrap());
}

pub fn expect_all(reader: &mut Reader, numbers: Range<u64>, longest: usize) {
    for number in numbers {
        let received = reader.recv_timeout(PATIENCE).unwrap();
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

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        thread::sleep(Duration::from_millis(1));
    }
}

/// What `pick` makes of the first event that it wants.
#[track_caller]
pub fn event<T>(endpoint: &Endpoint, pick: impl FnMut(Event) -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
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
