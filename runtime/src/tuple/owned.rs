//! A copy of a tuple that borrows nothing.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    marker::PhantomData,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_bytes::ByteBuf;
use smallvec::{SmallVec, smallvec};
use zerocopy::IntoBytes;

use super::{Tuple, TupleError};

/// A copy of a tuple of any type, for a bolt to keep after `execute` has returned.
///
/// It holds the tuple's encoding, and allocates only if that is over 32 bytes. Copies are compared
/// and hashed by their encodings. They are serde types, so they can be part of a task's state.
/// A saved copy has no field names, so rename that state if you reorder the fields of `T`.
///
/// ```
/// use eyewall_runtime::{Bolt, Output, Result, Tuple, tuple::Owned};
///
/// /// Emits each tuple when the next one arrives.
/// struct Previous<T: Tuple + ?Sized>(Option<Owned<T>>);
///
/// impl<T: Tuple + ?Sized> Bolt for Previous<T> {
///     type In = T;
///     type Out = T;
///
///     fn execute(&mut self, input: T::View<'_>, out: &mut Output<T>) -> Result {
///         if let Some(previous) = self.0.replace(Owned::new(&input)?) {
///             out.emit(previous.get());
///         }
///         Ok(())
///     }
/// }
/// ```
pub struct Owned<T: ?Sized> {
    /// Words, because a tuple may need its bytes aligned to 8.
    words: SmallVec<[u64; 4]>,
    len: usize,
    tuple: PhantomData<fn(&T)>,
}

impl<T: Tuple + ?Sized> Owned<T> {
    /// Copies a tuple.
    ///
    /// # Errors
    ///
    /// If the value has no encoding.
    #[inline]
    pub fn new(tuple: &T::View<'_>) -> Result<Self, TupleError> {
        let mut owned = Self::zeroed(T::size(tuple));
        T::write(tuple, owned.bytes_mut())?;
        Ok(owned)
    }

    /// Returns the tuple, as a bolt would receive it.
    ///
    /// # Panics
    ///
    /// If the tuple's type cannot read what it wrote. A copy of a bolt's input has been read before.
    #[inline]
    pub fn get(&self) -> T::View<'_> {
        T::read(self.bytes()).expect("a tuple can be read as it was written")
    }
}

impl<T: ?Sized> Owned<T> {
    #[inline]
    fn zeroed(len: usize) -> Self {
        Self { words: smallvec![0; len.div_ceil(8)], len, tuple: PhantomData }
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        &self.words.as_bytes()[..self.len]
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.words.as_mut_bytes()[..self.len]
    }
}

impl<T: ?Sized> Clone for Owned<T> {
    fn clone(&self) -> Self {
        Self { words: SmallVec::from_slice(&self.words), ..*self }
    }
}

impl<T: ?Sized> PartialEq for Owned<T> {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

impl<T: ?Sized> Eq for Owned<T> {}

impl<T: ?Sized> Hash for Owned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bytes().hash(state);
    }
}

impl<T: ?Sized> PartialOrd for Owned<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: ?Sized> Ord for Owned<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.bytes().cmp(other.bytes())
    }
}

impl<T: ?Sized> Serialize for Owned<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.bytes())
    }
}

impl<'de, T: Tuple + ?Sized> Deserialize<'de> for Owned<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = ByteBuf::deserialize(deserializer)?;
        let mut owned = Self::zeroed(bytes.len());
        owned.bytes_mut().copy_from_slice(&bytes);
        // The bytes may have been written for another type, and `get` must not be the one to find out.
        T::read(owned.bytes()).map_err(D::Error::custom)?;
        Ok(owned)
    }
}

impl<T: ?Sized> fmt::Debug for Owned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Owned").field("len", &self.len).finish_non_exhaustive()
    }
}
