//! Ports, which name a component's further outputs, and the map that finds one at each emit.

use std::{fmt, marker::PhantomData};

/// The name and type of a further output, beside a component's default one.
///
/// Make it a constant. [`Declarer::port`](crate::Declarer::port) turns it into a stream, and
/// [`Output::to`](crate::Output::to) emits on it.
pub struct Port<T: ?Sized> {
    pub(crate) name: &'static str,
    /// The hash of the name. For a constant port it is computed at compile time.
    hash: u64,
    tuple: PhantomData<fn(&T)>,
}

impl<T: ?Sized> Port<T> {
    /// Returns the port with this name. `"default"` is taken.
    pub const fn new(name: &'static str) -> Self {
        Self { name, hash: hash(name), tuple: PhantomData }
    }
}

impl<T: ?Sized> Clone for Port<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Port<T> {}

impl<T: ?Sized> fmt::Debug for Port<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Port").field(&self.name).finish()
    }
}

/// FNV-1a, which unlike the standard hashers can run in a constant.
const fn hash(name: &str) -> u64 {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    let mut rest = name.as_bytes();
    while let [byte, tail @ ..] = rest {
        hash = (hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3);
        rest = tail;
    }
    // The table uses both ends of the hash, and FNV mixes the last byte into neither very well.
    (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A map from port names, whose look-up uses the hash that the port carries.
pub(crate) struct PortMap<V>(hashbrown::HashTable<(&'static str, V)>);

impl<V> PortMap<V> {
    pub(crate) fn new() -> Self {
        Self(hashbrown::HashTable::new())
    }

    /// Adds a name, unless the map has it already.
    pub(crate) fn insert(&mut self, name: &'static str, value: V) {
        let entry = self.0.entry(hash(name), |entry| entry.0 == name, |entry| hash(entry.0));
        entry.or_insert((name, value));
    }

    #[inline]
    pub(crate) fn get_mut<T: ?Sized>(&mut self, port: Port<T>) -> Option<&mut V> {
        self.0.find_mut(port.hash, |entry| entry.0 == port.name).map(|(_, value)| value)
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.iter_mut().map(|(_, value)| value)
    }
}
