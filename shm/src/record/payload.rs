//! The types that a channel can carry.

use std::any;

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

use super::format::{Format, MAX_ALIGN};
use crate::{Error, segment::Schema};

/// What a channel carries: `[u8]` for byte messages of any length, or a type of fixed size that
/// derives these four traits of `zerocopy`. Its size must not be zero, nor its alignment over 128.
/// The trait is implemented for every such type, and cannot be implemented for any other.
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

/// Keeps other crates from implementing [`Payload`].
pub trait Sealed {
    /// How the type's messages lie in a record.
    const FORMAT: Format;
}

impl Payload for [u8] {
    type Item = u8;
}

impl Sealed for [u8] {
    const FORMAT: Format = Format::BYTES;
}

impl<T: FromBytes + IntoBytes + KnownLayout + Immutable> Payload for T {
    type Item = T;
}

impl<T> Sealed for T {
    const FORMAT: Format = Format { typed: true, item: size_of::<T>(), align: align_of::<T>() };
}

/// Describes `T` for a segment's header, under `name` if there is one and its Rust name otherwise.
pub(crate) fn schema<T: Payload + ?Sized>(name: Option<&str>) -> Result<Schema, Error> {
    const {
        assert!(T::FORMAT.item > 0, "a message type must not be zero-sized");
        assert!(
            T::FORMAT.align <= MAX_ALIGN,
            "a message type must not be aligned to more than 128 bytes"
        );
    }
    let mut schema = Schema::new_zeroed();
    let name = name.map_or_else(|| without_paths(any::type_name::<T>()), str::to_owned);
    Error::check_range("the length of the type's name", name.len(), 1..schema.name.len() + 1)?;
    schema.name[..name.len()].copy_from_slice(name.as_bytes());
    schema.size = if T::FORMAT.typed { T::FORMAT.item as u32 } else { 0 };
    schema.align = T::FORMAT.align as u32;
    Ok(schema)
}

/// Removes the module paths from a type's name, because two programs may keep the same type in
/// different modules. `feed::Book<feed::Level>` becomes `Book<Level>`.
fn without_paths(name: &str) -> String {
    let is_identifier = |character: char| character.is_alphanumeric() || "_{}".contains(character);
    name.split_inclusive("::")
        .map(|part| {
            part.strip_suffix("::").map_or(part, |path| path.trim_end_matches(is_identifier))
        })
        .collect()
}

#[cfg(all(test, not(eyewall_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_named_without_its_modules() {
        assert_eq!(without_paths("a::b::Book<[c::Level; 4], u8>"), "Book<[Level; 4], u8>");
        assert_eq!(without_paths("app::main::{{closure}}::Quote"), "Quote");
    }
}
