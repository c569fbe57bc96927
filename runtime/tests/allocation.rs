//! What a tuple asks of the allocator: nothing. There is one test, since the count is the process's.

#[path = "support/mod.rs"]
mod support;

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use eyewall_runtime::{spouts::Lines, *};
use support::{Call, Log, bolt, on_each_transport, run};

/// Relaxed throughout: it publishes nothing but itself.
static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

struct Counting;

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const LINES: u64 = 60_000;
const WARM_UP: u64 = 10_000;

#[derive(Tuple)]
struct Word<'a> {
    text: &'a str,
    place: usize,
}

struct Split;

impl Bolt for Split {
    type In = str;
    type Out = Word<'static>;

    fn execute(&mut self, line: &str, out: &mut Output<Self::Out>) -> Result {
        let input = out.keep();
        for (place, text) in line.split(' ').enumerate() {
            out.anchored([&input]).emit(Word { text, place });
        }
        input.ack(out);
        Ok(())
    }
}

/// The allocations of all threads while the lines after the warm-up pass.
fn allocations(config: Config, tracked: bool) -> u64 {
    let (file, readings) = (tempfile::NamedTempFile::new().unwrap(), Log::default());
    std::fs::write(&file, "to be\n".repeat(LINES as usize)).unwrap();
    let status = run(config.set("topology.executor.send.buffer.size", 1024), |topology| {
        let (path, readings) = (file.path().to_owned(), readings.clone());
        let open = move |task: &Context| Lines::open([&path], task).map(|l| l.tracked(tracked));
        let lines = topology.spout("lines", open).stream();
        let split = topology.bolt("split", |_| Split).tick(Duration::from_millis(1));
        let watch = topology.bolt("watch", move |_| {
            let (readings, mut words) = (readings.clone(), 0);
            bolt::<Word, ()>(move |call, _| {
                if let Call::Execute(_) = call {
                    words += 1;
                    if [2 * WARM_UP, 2 * LINES].contains(&words) {
                        readings.push(ALLOCATIONS.load(Relaxed));
                    }
                }
                Ok(())
            })
        });
        watch.fields(&split.shuffle(&lines).stream(), |word| Key::of(word.text));
    });
    status.unwrap();
    readings.all()[1] - readings.all()[0]
}

#[test]
fn tuples_cost_no_allocation_in_the_steady_state() {
    on_each_transport(|config| {
        for tracked in [false, true] {
            // What remains is for each block of the file and each poll of the supervisor. One
            // allocation for each line would be 50,000.
            let count = allocations(config.clone(), tracked);
            println!("{count} allocations");
            assert!(count < 1000, "{count} allocations for 150,000 tuples");
        }
    });
}
