//! Models of the latest message's cells and pins, apart from the ends that use them.

use std::sync::Arc;

use loom::{cell::UnsafeCell, thread};

use crate::protocol::{Extent, Gap, LatestMessage, Location, SlotHistory};

const BLOCK: Extent = Extent { start: 0, end: Extent::UNIT };

#[derive(Default)]
struct World {
    latest: LatestMessage,
    history: SlotHistory,
    /// The bytes of `BLOCK`. Loom fails the model if a read and a write are not ordered.
    block: UnsafeCell<u64>,
}

// SAFETY: loom checks every access to the cell.
unsafe impl Sync for World {}

impl World {
    /// Writes a small message, whose bytes repeat its sequence number.
    fn write(&self, sequence: u64) {
        self.latest.write_inline(1, sequence, &sequence.to_ne_bytes());
    }

    /// Returns the sequence number of the latest small message, after checking that it is whole.
    fn read(&self) -> Option<u64> {
        let mut message = [0; 8];
        let entry = self.latest.read(&mut message)?;
        assert_eq!(
            (entry.location, u64::from_ne_bytes(message)),
            (Location::Inline(8), entry.sequence)
        );
        Some(entry.sequence)
    }

    fn fill_block(&self, value: u64) {
        // SAFETY: loom checks it.
        self.block.with_mut(|block| unsafe { *block = value });
    }

    /// Pins the latest message and reads it, if it is in the arena.
    fn borrow_block(&self) -> Option<u64> {
        let entry = self.latest.read_and_pin(&mut [], &self.history)?;
        // SAFETY: loom checks it.
        let read = || self.block.with(|block| unsafe { *block });
        let value = (entry.location == Location::Arena(BLOCK)).then(read);
        self.history.set_pin(Extent::default());
        value
    }

    /// Replaces the latest message, and writes over its block unless that is pinned.
    fn reuse_block(&self) -> bool {
        self.write(2);
        self.latest.before_reading_pins();
        let is_free = self.history.pin().is_empty();
        if is_free {
            self.fill_block(666);
        }
        is_free
    }
}

/// Runs `first` and `second` at once after `prepare`, and returns every pair of results.
fn race<A: Ord + Send + 'static, B: Ord + Send + 'static>(
    prepare: fn(&World),
    first: fn(&World) -> A,
    second: fn(&World) -> B,
) -> Vec<(A, B)> {
    loom_rig::outcomes(3, move || {
        let world = Arc::new(World::default());
        prepare(&world);
        let (for_first, for_second) = (world.clone(), world);
        let first = thread::spawn(move || first(&for_first));
        let second = thread::spawn(move || second(&for_second));
        (first.join().unwrap(), second.join().unwrap())
    })
}

#[test]
fn a_cell_that_is_being_written_over_is_never_taken_for_whole() {
    let write_two = |world: &World| (2..=3).for_each(|sequence| world.write(sequence));
    let read = race(|world| world.write(1), write_two, World::read);
    assert!([None, Some(1), Some(3)].iter().all(|&seen| read.contains(&((), seen))), "{read:?}");
}

#[test]
fn whoever_finds_a_block_as_the_latest_message_sees_its_bytes() {
    let publish = |world: &World| {
        world.fill_block(7);
        world.latest.write_extent(1, 1, BLOCK);
    };
    assert_eq!(race(|_| {}, publish, World::borrow_block), [((), None), ((), Some(7))]);
}

#[test]
fn a_block_is_reused_only_when_no_receiver_can_be_reading_it() {
    let publish = |world: &World| {
        world.fill_block(7);
        world.latest.write_extent(1, 1, BLOCK);
    };
    let seen = race(publish, World::borrow_block, World::reuse_block);
    for outcome in [(Some(7), false), (Some(7), true)] {
        assert!(seen.contains(&outcome), "{seen:?}");
    }
    let seen = race(publish, World::reuse_block, World::borrow_block);
    assert!(seen.contains(&(true, None)), "{seen:?}");
}

#[test]
fn a_receiver_that_rejoins_finds_the_last_message_that_it_missed() {
    let miss_one = |world: &World| {
        world.write(1);
        world.history.miss(Gap { messages: 1, ..Gap::default() });
    };
    let miss_another = |world: &World| {
        world.write(2);
        world.history.miss(Gap { messages: 1, ..Gap::default() });
    };
    let rejoin = |world: &World| {
        let missed = world.history.rejoin().messages;
        // Once the last miss is counted, the sender has finished and the read cannot fail.
        if missed == 2 {
            assert_eq!(world.read(), Some(2));
        }
        missed
    };
    assert_eq!(race(miss_one, miss_another, rejoin), [((), 1), ((), 2)]);
}
