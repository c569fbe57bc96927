//! The ownership of an end, which passes from party to party.

use crate::sync::{AtomicU64, Ordering};

const HOLDER: u64 = (1 << 31) - 1;
const LOSSY: u64 = 1 << 31;

/// Identifies a party: one attachment of a process to a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PartyId(u32);

impl PartyId {
    /// The largest id. The smallest is 1.
    pub(crate) const MAX: u32 = HOLDER as u32;

    /// The id of the party that joins after `count` others. Ids wrap around.
    pub(crate) fn nth(count: u32) -> Self {
        Self(count % Self::MAX + 1)
    }

    /// The id as a number, which is also the offset of the byte that the party keeps locked.
    pub(crate) fn get(self) -> u32 {
        self.0
    }
}

/// The value of an [`OwnerSlot`]: its current holder, if any, and a generation that counts claims.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Owner(u64);

impl Owner {
    /// Interprets the word of a slot that was read from the segment's file.
    pub(crate) fn from_word(word: u64) -> Self {
        Self(word)
    }

    /// The party that holds the slot. It may have died since it claimed it.
    #[inline]
    pub(crate) fn holder(self) -> Option<PartyId> {
        (self.0 & HOLDER != 0).then_some(PartyId((self.0 & HOLDER) as u32))
    }

    /// The generation of the current holder, or of the last holder if the slot is vacant. The first
    /// holder has generation 1.
    #[inline]
    pub(crate) fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Returns true if the holder is a receiver that misses messages instead of blocking its sender.
    #[inline]
    pub(crate) fn is_lossy(self) -> bool {
        self.0 & LOSSY != 0
    }

    /// Returns true if the holder with this generation has come and gone.
    #[inline]
    pub(crate) fn has_ended(self, generation: u32) -> bool {
        let later = self.generation().wrapping_sub(generation) as i32;
        later > 0 || (later == 0 && self.holder().is_none())
    }

    /// The generation of the current holder, or of the next holder if the slot is vacant.
    pub(crate) fn first_unended(self) -> u32 {
        self.generation().wrapping_add(self.holder().is_none().into())
    }

    fn vacated(self) -> Self {
        Self(self.0 & !(HOLDER | LOSSY))
    }

    fn passed_to(self, party: PartyId, lossy: bool) -> Self {
        let generation = u64::from(self.generation().wrapping_add(1));
        let lossy = if lossy { LOSSY } else { 0 };
        Self(generation << 32 | lossy | u64::from(party.0))
    }
}

/// An [`Owner`] in shared memory. Each change is a single atomic step, so a party that dies while
/// it claims, leaves or evicts leaves nothing half done.
#[derive(Debug, Default)]
#[repr(transparent)]
pub(crate) struct OwnerSlot(AtomicU64);

impl OwnerSlot {
    #[inline]
    pub(crate) fn get(&self) -> Owner {
        // Acquire: pairs with `replace`, so whoever sees that a holder has left sees all its work.
        Owner(self.0.load(Ordering::Acquire))
    }

    /// Claims the slot for `party`. Returns `None` if it has a holder that `is_alive`.
    pub(crate) fn claim(
        &self,
        party: PartyId,
        lossy: bool,
        is_alive: impl Fn(PartyId) -> bool,
    ) -> Option<Owner> {
        loop {
            let old = self.get();
            if old.holder().is_some_and(&is_alive) {
                return None;
            }
            let new = old.passed_to(party, lossy);
            if self.replace(old, new) {
                return Some(new);
            }
        }
    }

    /// Vacates the slot if `owner` still holds it.
    pub(crate) fn vacate(&self, owner: Owner) {
        self.replace(owner, owner.vacated());
    }

    /// Vacates the slot if its holder is dead, and returns the slot's value after that.
    pub(crate) fn evict_dead(&self, is_alive: impl Fn(PartyId) -> bool) -> Owner {
        let owner = self.get();
        if owner.holder().is_some_and(|holder| !is_alive(holder)) {
            self.vacate(owner);
        }
        self.get()
    }

    fn replace(&self, old: Owner, new: Owner) -> bool {
        // Release: pairs with `get`. It publishes the work of the holder that is leaving. If that
        // is a dead party, the kernel ordered its work before we learned of its death.
        self.0.compare_exchange(old.0, new.0, Ordering::Release, Ordering::Relaxed).is_ok()
    }
}
