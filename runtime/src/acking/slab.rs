//! The ids of a spout task's pending messages.

/// Values by ticket. Tickets go round the table, which a slab's would not: messages come and go
/// roughly in order, so that each access is to the cache line after the last.
pub(crate) struct Ids<T> {
    /// A power of two, and at most half full.
    slots: Vec<Option<T>>,
    last: usize,
    len: usize,
}

impl<T> Ids<T> {
    pub(crate) fn new() -> Self {
        Self { slots: vec![None], last: 0, len: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, value: T) -> u32 {
        if 2 * self.len >= self.slots.len() {
            self.grow();
        }
        self.len += 1;
        loop {
            self.last = (self.last + 1) & (self.slots.len() - 1);
            if let slot @ None = &mut self.slots[self.last] {
                *slot = Some(value);
                return self.last as u32;
            }
        }
    }

    #[cold]
    fn grow(&mut self) {
        self.slots.resize_with(2 * self.slots.len(), || None);
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, ticket: u32) -> T {
        self.len -= 1;
        self.slots[ticket as usize].take().expect("a root is resolved once")
    }
}

#[test]
fn a_ticket_gives_back_its_value_in_any_order() {
    let (mut ids, mut pending, mut random) = (Ids::new(), Vec::new(), fastrand::Rng::with_seed(1));
    for value in 0..20_000 {
        pending.push((ids.insert(value), value));
        while pending.len() > random.usize(..1000) {
            let (ticket, value) = pending.swap_remove(random.usize(..pending.len()));
            assert_eq!(ids.remove(ticket), value);
        }
        assert_eq!(ids.len(), pending.len());
    }
    assert!(ids.slots.len() <= 2048);
}
