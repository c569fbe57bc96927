//! What an endpoint asks of the allocator and of the descriptor table. There is one test, since the
//! counts are the whole process's.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    io::{Read, Write},
    net::TcpStream,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use eyewall_net::{Builder, Driver, Endpoint, Error, lane};

const LONG_WAIT: Duration = Duration::from_secs(30);

static CALLS: AtomicUsize = AtomicUsize::new(0);
static LIVE: AtomicUsize = AtomicUsize::new(0);
static LARGEST: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.fetch_add(1, Relaxed);
        LIVE.fetch_add(layout.size(), Relaxed);
        LARGEST.fetch_max(layout.size(), Relaxed);
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn memory_and_descriptors_are_bounded() {
    for driver in [Driver::IoUring, Driver::Epoll] {
        let before = descriptors();
        let (a, b) = match ["a", "b"].map(|name| Builder::new(name).driver(driver).bind()) {
            [Err(Error::Driver(Driver::IoUring, _)), _] => continue,
            [a, b] => (a.unwrap(), b.unwrap()),
        };
        a.connect("b", b.local_addr()).unwrap();
        the_steady_state_allocates_nothing(&a, &b);
        lanes_cost_no_descriptor_and_are_freed(&a, &b);
        a_huge_length_allocates_nothing_huge(&b);
        drop((a, b));
        assert_eq!(descriptors(), before);
    }
}

fn descriptors() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

fn open(a: &Endpoint, b: &Endpoint, id: u64) -> (lane::Writer, lane::Reader) {
    let lane = lane::Builder::new(1 << 16);
    (a.writer("b", id, lane.clone()).unwrap(), b.reader("a", id, lane).unwrap())
}

fn the_steady_state_allocates_nothing(a: &Endpoint, b: &Endpoint) {
    let (mut writer, mut reader) = open(a, b, 0);
    let mut round = || {
        let before = CALLS.load(Relaxed);
        for (len, count) in
            [(8, 2000), (20_000, 1), (100, 1), (1000, 30)].into_iter().cycle().take(200)
        {
            (0..count).for_each(|_| writer.reserve_timeout(len, LONG_WAIT).unwrap().commit());
            (0..count).for_each(|_| assert_eq!(reader.recv_timeout(LONG_WAIT).unwrap().len(), len));
        }
        CALLS.load(Relaxed) - before
    };
    // A buffer may grow when a socket first fills up, which can happen in any round but not in all.
    let calls = [(); 4].map(|()| round());
    assert!(calls.contains(&0), "{calls:?}");
}

fn lanes_cost_no_descriptor_and_are_freed(a: &Endpoint, b: &Endpoint) {
    // An earlier lane that was freed only after this count would hide as much kept memory.
    let deadline = Instant::now() + LONG_WAIT;
    while a.counters().lanes + b.counters().lanes > 0 {
        assert!(Instant::now() < deadline, "an earlier lane is still open");
        thread::sleep(Duration::from_millis(1));
    }
    let (live, before) = (LIVE.load(Relaxed), descriptors());
    let mut lanes: Vec<_> = (1..=500).map(|id| open(a, b, id)).collect();
    lanes.iter_mut().for_each(|(writer, _)| writer.send(b"hello").unwrap());
    a.flush("b", LONG_WAIT).unwrap();
    assert_eq!(descriptors(), before);
    assert!(LIVE.load(Relaxed) > live + (60 << 20));
    drop(lanes);
    let deadline = Instant::now() + LONG_WAIT;
    while LIVE.load(Relaxed) > live + (1 << 18) {
        assert!(Instant::now() < deadline, "{} bytes are kept", LIVE.load(Relaxed) - live);
        thread::sleep(Duration::from_millis(1));
    }
}

fn a_huge_length_allocates_nothing_huge(b: &Endpoint) {
    LARGEST.store(0, Relaxed);
    let mut stranger = TcpStream::connect(b.local_addr()).unwrap();
    let hello = [u64::from_le_bytes(*b"EYEWALL\x01"), 1, 0, 0, 4 << 30].map(u64::to_le_bytes);
    stranger.write_all(&hello.concat()).unwrap();
    stranger.read_to_end(&mut Vec::new()).unwrap();
    assert!(LARGEST.load(Relaxed) < 1 << 16);
}
