//! The right to hold an end, which passes from party to party.

use super::atomic::{AtomicU64, Ordering};

/// One attachment of a process to a segment. It is also the byte of the file that it keeps locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartyId(u32);

impl PartyId {
    /// The id for the `count`th party to join: from 1 to 2³¹ − 1, and round again.
    pub fn nth(count: u32) -> Self {
        Self(count % HOLDER as u32 + 1)
    }

    /// The offset of this party's lock.
    pub fn byte(self) -> u32 {
        self.0
    }
}

const HOLDER: u64 = (1 << 31) - 1;
const LOSSY: u64 = 1 << 31;

/// Who holds a seat, and how many have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Owner(u64);

impl Owner {
    /// The party in the seat. It may have died since.
    #[inline]
    pub fn holder(self) -> Option<PartyId> {
        (self.0 & HOLDER != 0).then_some(PartyId((self.0 & HOLDER) as u32))
    }

    /// The number of the present or else the last tenure. The first is 1.
    #[inline]
    pub fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Whether the holder would rather miss messages than hold its sender back.
    #[inline]
    pub fn is_lossy(self) -> bool {
        self.0 & LOSSY != 0
    }

    /// Whether the tenure numbered `generation` is over.
    #[inline]
    pub fn has_ended(self, generation: u32) -> bool {
        let later = self.generation().wrapping_sub(generation) as i32;
        later > 0 || later == 0 && self.holder().is_none()
    }

    /// The number of the first tenure that is not over.
    pub fn first_unended(self) -> u32 {
        self.generation().wrapping_add(self.holder().is_none().into())
    }

    fn vacated(self) -> Self {
        Self(self.0 & !(HOLDER | LOSSY))
    }

    fn passed_to(self, party: PartyId, lossy: bool) -> Self {
        let generation = u64::from(self.generation().wrapping_add(1));
        Self(generation << 32 | if lossy { LOSSY } else { 0 } | u64::from(party.0))
    }
}

/// An [`Owner`] in shared memory. Each change is one atomic step, so a party that dies while
/// it claims, leaves or evicts leaves nothing half done.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct OwnerSlot(AtomicU64);

impl OwnerSlot {
    /// The occupancy now.
    #[inline]
    pub fn get(&self) -> Owner {
        // Acquire: pairs with `replace`, so whoever sees that a tenure is over sees all its work.
        Owner(self.0.load(Ordering::Acquire))
    }

    /// Takes the seat for `party`, unless a holder is in it that `is_alive`.
    pub fn claim(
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

    /// Ends `tenure`, unless it is over already.
    pub fn vacate(&self, tenure: Owner) {
        self.replace(tenure, tenure.vacated());
    }

    /// Vacates the seat if its holder is dead, and gives the occupancy after that.
    pub fn evict_dead(&self, is_alive: impl Fn(PartyId) -> bool) -> Owner {
        let tenure = self.get();
        if tenure.holder().is_some_and(|holder| !is_alive(holder)) {
            self.vacate(tenure);
        }
        self.get()
    }

    fn replace(&self, old: Owner, new: Owner) -> bool {
        // Release: pairs with `get`. It passes on the holder's work: our own, or that of a dead
        // party, which the kernel ordered before the news of its death.
        self.0.compare_exchange(old.0, new.0, Ordering::Release, Ordering::Relaxed).is_ok()
    }
}
