//! The available buffer: which slots of a multi-producer ring are published, and which cancelled.

use crate::prefetch;
use crate::sync::{AtomicU8, Ordering};

/// How many flags ahead a producer prefetches. The allocation is longer by as many.
const PREFETCH_DISTANCE: usize = 256;

/// The number of laps that a flag tells apart. Loom has few, so that a model can wrap round them.
const LAPS: u8 = if cfg!(eyewall_loom) { 4 } else { 128 };

/// How a producer released a slot that it had claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SlotState {
    Published = 0,
    Cancelled = 1,
}

/// A one-byte flag for each slot. Bit 0 is the slot's [`SlotState`], and the other seven are the
/// lap in which a producer last set it.
///
/// Seven bits are plenty: a stage sees a flag that is at most one lap old, and a reader that has
/// just joined sees one that is at most two laps old.
#[derive(Debug)]
pub(super) struct AvailableBuffer {
    flags: Vec<AtomicU8>,
    lap_shift: u32,
}

impl AvailableBuffer {
    /// Makes the flags of a ring that starts at `first`, as if the lap before it had been
    /// cancelled. Returns `None` if there is no memory.
    pub(super) fn new(capacity: usize, first: u64) -> Option<Self> {
        let lap_shift = capacity.trailing_zeros();
        let initial = encode(first.wrapping_sub(capacity as u64), lap_shift, SlotState::Cancelled);
        let mut flags = Vec::new();
        flags.try_reserve_exact(capacity + PREFETCH_DISTANCE).ok()?;
        flags.resize_with(capacity, || AtomicU8::new(initial));
        Some(Self { flags, lap_shift })
    }

    #[inline]
    fn index(&self, position: u64) -> usize {
        position as usize & (self.flags.len() - 1)
    }

    /// Hands `count` claimed slots over to the stages.
    #[inline]
    pub(super) fn set(&self, start: u64, count: usize, state: SlotState) {
        for offset in 0..count as u64 {
            let position = start.wrapping_add(offset);
            let flag = &self.flags[self.index(position)];
            prefetch::for_writing::<_, PREFETCH_DISTANCE>(flag);
            // Release: the producer is done with the slot. Pairs with `load`.
            flag.store(encode(position, self.lap_shift, state), Ordering::Release);
        }
    }

    /// Returns whether the slot at `position` has been published or cancelled.
    #[inline]
    pub(super) fn is_set(&self, position: u64) -> bool {
        let flag = load(&self.flags[self.index(position)]);
        flag | SlotState::Cancelled as u8 == encode(position, self.lap_shift, SlotState::Cancelled)
    }

    /// Counts the consecutive slots from `start` that are in `state`. It stops at `limit` slots, and
    /// at the end of the lap.
    #[inline]
    pub(super) fn count(&self, start: u64, limit: usize, state: SlotState) -> usize {
        let wanted = encode(start, self.lap_shift, state);
        let rest_of_lap = &self.flags[self.index(start)..];
        rest_of_lap.iter().take(limit).take_while(|flag| load(flag) == wanted).count()
    }
}

#[inline]
fn encode(position: u64, lap_shift: u32, state: SlotState) -> u8 {
    let lap = (position >> lap_shift) as u8 % LAPS;
    lap << 1 | state as u8
}

#[inline]
fn load(flag: &AtomicU8) -> u8 {
    // Acquire: pairs with `set`, so the producer's accesses to the slot precede ours.
    flag.load(Ordering::Acquire)
}
