//! What the targets share: seeds for their corpora, and a bound on their memory.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    fs,
    path::Path,
};

/// Puts `seeds` in the corpus that `cargo fuzz run` is about to read.
pub fn sow(target: &str, seeds: impl IntoIterator<Item = Vec<u8>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in seeds.into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}

/// Runs `work`, and panics if it held more than `bytes` of the heap at any time.
pub fn within<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    HELD.set((0, 0));
    let result = work();
    let (_, peak) = HELD.get();
    assert!(peak as usize <= bytes, "it held {peak} bytes, and may hold {bytes}");
    result
}

thread_local! {
    /// The bytes that this thread holds now, and the most that it has held.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(bytes: isize) {
    HELD.with(|held| held.update(|(now, peak)| (now + bytes, peak.max(now + bytes))));
}

// SAFETY: it is the system's allocator, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}
