//! The table that holds the ids of a spout task's pending messages.

/// A slab that hands out its keys in a circle, instead of reusing the last one freed. Messages come
/// and go roughly in order, so each access is to the cache line after the previous one.
pub(crate) struct RingSlab<T> {
    /// The length is a power of two, and at most three quarters of the slots are in use.
    slots: Vec<Option<T>>,
    last_key: usize,
    len: usize,
}

impl<T> RingSlab<T> {
    pub(crate) fn new() -> Self {
        Self { slots: vec![None], last_key: 0, len: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, value: T) -> u32 {
        if 4 * (self.len + 1) > 3 * self.slots.len() {
            self.grow();
        }
        self.len += 1;
        loop {
            self.last_key = (self.last_key + 1) & (self.slots.len() - 1);
            if let slot @ None = &mut self.slots[self.last_key] {
                *slot = Some(value);
                return self.last_key as u32;
            }
        }
    }

    #[cold]
    fn grow(&mut self) {
        self.slots.resize_with(2 * self.slots.len(), || None);
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, key: u32) -> T {
        self.len -= 1;
        self.slots[key as usize].take().expect("a root is resolved once")
    }
}

#[test]
fn a_key_gives_back_its_value_in_any_order() {
    let mut ids = RingSlab::new();
    let mut pending = Vec::new();
    let mut random = fastrand::Rng::with_seed(1);
    for value in 0..20_000 {
        pending.push((ids.insert(value), value));
        while pending.len() > random.usize(..1000) {
            let (key, value) = pending.swap_remove(random.usize(..pending.len()));
            assert_eq!(ids.remove(key), value);
        }
        assert_eq!(ids.len(), pending.len());
    }
    assert!(ids.slots.len() <= 2048);
}
