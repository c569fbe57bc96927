//! Which slots of a ring with many producers are published, and which were given up.

use crate::prefetch;
use crate::sync::{AtomicU8, Ordering};

/// How many stamps ahead a producer prefetches. The allocation has as many to spare.
const AHEAD: usize = 256;

/// The laps that a stamp tells apart. Loom has few, so that a model can go round them.
const LAPS: u8 = if cfg!(eyewall_loom) { 4 } else { 128 };

/// What became of a claimed slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SlotState {
    Published = 0,
    Cancelled = 1,
}

/// A byte for each slot: seven bits of the lap in which it was last settled, and its [`SlotState`].
///
/// Seven are plenty. A stage finds a slot at most one lap old, and one that has just joined at most
/// two.
#[derive(Debug)]
pub(super) struct AvailableBuffer {
    stamps: Vec<AtomicU8>,
    lap_shift: u32,
}

impl AvailableBuffer {
    /// The stamps of a ring that starts at `first`, as if the lap before it had been cancelled.
    pub(super) fn new(capacity: usize, first: u64) -> Option<Self> {
        let lap_shift = capacity.trailing_zeros();
        let old = stamp(first.wrapping_sub(capacity as u64), lap_shift, SlotState::Cancelled);
        let mut stamps = Vec::new();
        stamps.try_reserve_exact(capacity + AHEAD).ok()?;
        stamps.resize_with(capacity, || AtomicU8::new(old));
        Some(Self { stamps, lap_shift })
    }

    #[inline]
    fn of(&self, position: u64) -> &AtomicU8 {
        &self.stamps[position as usize & (self.stamps.len() - 1)]
    }

    /// Hands `count` claimed slots over to the stages.
    #[inline]
    pub(super) fn settle(&self, start: u64, count: usize, fate: SlotState) {
        for position in (0..count as u64).map(|index| start.wrapping_add(index)) {
            let place = self.of(position);
            prefetch::for_writing::<_, AHEAD>(place);
            // Release: the producer is done with the slot. Pairs with `read`.
            place.store(stamp(position, self.lap_shift, fate), Ordering::Release);
        }
    }

    /// Whether the slot at `position` has met either fate.
    #[inline]
    pub(super) fn is_settled(&self, position: u64) -> bool {
        read(self.of(position)) | 1 == stamp(position, self.lap_shift, SlotState::Cancelled)
    }

    /// How many slots in a row have met `fate`, from `start` up to `most` or the end of the lap.
    #[inline]
    pub(super) fn run(&self, start: u64, most: usize, fate: SlotState) -> usize {
        let wanted = stamp(start, self.lap_shift, fate);
        let rest = &self.stamps[start as usize & (self.stamps.len() - 1)..];
        rest.iter().take(most).take_while(|stamp| read(stamp) == wanted).count()
    }
}

#[inline]
fn stamp(position: u64, lap_shift: u32, fate: SlotState) -> u8 {
    ((position >> lap_shift) as u8 % LAPS) << 1 | fate as u8
}

#[inline]
fn read(stamp: &AtomicU8) -> u8 {
    // Acquire: pairs with `settle`, so the producer's accesses to the slot precede ours.
    stamp.load(Ordering::Acquire)
}
