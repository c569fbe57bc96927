//! What a channel can carry, and how messages lie in a lane's records.
//!
//! A record holds the sequence number of its first message, padding up to the payload's alignment,
//! and then one byte message or any number of typed ones. Its tag says whom it is from and for.

use std::{any, fmt};

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

use crate::{Error, segment::Schema};

/// What a channel carries: `[u8]` for byte messages of any length, or a type of fixed size that
/// derives these four traits of `zerocopy`. Its size must not be zero, nor its alignment over 128.
/// Every such type is a payload already, and no other can be made one.
///
/// ```
/// use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};
///
/// #[derive(FromBytes, IntoBytes, KnownLayout, Immutable)]
/// #[repr(C)]
/// struct Reading {
///     value: f64,
///     sensor: u32,
///     // `IntoBytes` allows no hidden padding.
///     spare: u32,
/// }
/// eyewall_shm::Builder::one_to_one().anonymous::<Reading>()?;
/// # Ok::<(), eyewall_shm::Error>(())
/// ```
///
/// A type that breaks the limits is refused when the program is built:
///
/// ```compile_fail,E0080
/// eyewall_shm::Builder::one_to_one().anonymous::<()>();
/// ```
///
/// ```compile_fail,E0080
/// # use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};
/// #[derive(FromBytes, IntoBytes, KnownLayout, Immutable)]
/// #[repr(C, align(256))]
/// struct Wide([u8; 256]);
///
/// eyewall_shm::Builder::one_to_one().anonymous::<Wide>();
/// ```
pub trait Payload: FromBytes + IntoBytes + KnownLayout + Immutable + Sealed {
    /// What a [`Slot`](crate::Slot) is a slice of: `u8`, or else the type itself.
    type Item: FromBytes + IntoBytes + KnownLayout + Immutable;
}

pub trait Sealed {
    const TYPED: bool;
    const ITEM: usize;
    const ALIGN: usize;
    /// The bytes before the first item. The lane's own header is 8 more, and as each record is then
    /// a multiple of the alignment, so is the start of the next.
    const PREFIX: usize = if Self::ALIGN > 16 { Self::ALIGN - 8 } else { 8 };
}

impl Payload for [u8] {
    type Item = u8;
}

impl Sealed for [u8] {
    const TYPED: bool = false;
    const ITEM: usize = 1;
    const ALIGN: usize = 1;
}

impl<T: FromBytes + IntoBytes + KnownLayout + Immutable> Payload for T {
    type Item = T;
}

impl<T> Sealed for T {
    const TYPED: bool = true;
    const ITEM: usize = size_of::<T>();
    const ALIGN: usize = align_of::<T>();
}

/// The most items that a record can hold in a lane of `capacity` bytes.
pub(super) fn max_len<T: Payload + ?Sized>(capacity: usize) -> usize {
    (capacity / 2).saturating_sub(8 + T::PREFIX) / T::ITEM
}

/// Whether the items of `record` are aligned, as they are unless the lane is damaged.
#[inline]
pub(super) fn is_aligned<T: Payload + ?Sized>(record: &[u8]) -> bool {
    (record.as_ptr().addr() + T::PREFIX).is_multiple_of(T::ALIGN)
}

/// Describes `T` for a segment's header, under `name` or else its own.
pub(super) fn schema<T: Payload + ?Sized>(name: Option<&str>) -> Result<Schema, Error> {
    const {
        assert!(T::ITEM > 0, "a message type must not be zero-sized");
        assert!(T::ALIGN <= 128, "a message type must not be aligned to more than 128 bytes");
    }
    let mut schema = Schema::new_zeroed();
    let name = name.map_or_else(|| without_paths(any::type_name::<T>()), str::to_owned);
    Error::check_range("the length of the type's name", name.len(), 1..schema.name.len() + 1)?;
    schema.name[..name.len()].copy_from_slice(name.as_bytes());
    schema.size = if T::TYPED { T::ITEM as u32 } else { 0 };
    schema.align = T::ALIGN as u32;
    Ok(schema)
}

/// Two programs keep one type in different modules: `feed::Book<feed::Level>` is `Book<Level>`.
fn without_paths(name: &str) -> String {
    let is_identifier = |character: char| character.is_alphanumeric() || "_{}".contains(character);
    name.split_inclusive("::")
        .map(|part| {
            part.strip_suffix("::").map_or(part, |path| path.trim_end_matches(is_identifier))
        })
        .collect()
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", String::from_utf8_lossy(&self.name).trim_end_matches('\0'))?;
        match self.size {
            0 => f.write_str(" (bytes of any length)"),
            size => write!(f, " ({size} bytes, aligned to {})", self.align),
        }
    }
}

/// A record's tag: the low 24 bits of its sender's generation, and in a broadcast the low 8 of its
/// receiver's, which tell a newcomer what was meant for its predecessor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tag(pub(super) u32);

impl Tag {
    #[inline]
    pub(super) fn new(sender: u32, receiver: u8) -> Self {
        Self(sender << 8 | u32::from(receiver))
    }

    pub(super) fn receiver(self) -> u8 {
        self.0 as u8
    }

    /// The sender's whole generation, given one that is not before it.
    pub(super) fn sender(self, latest: u32) -> u32 {
        latest.wrapping_sub(latest.wrapping_sub(self.0 >> 8) & 0xff_ffff)
    }
}

#[cfg(all(test, not(eyewall_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_named_without_its_modules() {
        assert_eq!(without_paths("a::b::Book<[c::Level; 4], u8>"), "Book<[Level; 4], u8>");
        assert_eq!(without_paths("app::main::{{closure}}::Quote"), "Quote");
    }

    #[test]
    fn a_generation_is_recovered_across_the_wrap_of_its_tag() {
        for sender in [1, 0xff_ffff, 0x100_0000, u32::MAX] {
            assert_eq!(Tag::new(sender, 9).sender(sender.wrapping_add(5)), sender);
        }
    }
}
