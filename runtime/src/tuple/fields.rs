//! The layout of a tuple's fields, shared by Rust's tuples, `Option` and the derive.
//!
//! Fields follow each other in order. One of varying size is preceded by that size, a
//! little-endian `u32`. Zero bytes then pad to the field's alignment. An enum's first field
//! is the index of its variant, a `u8`.

use super::{Tuple, TupleError};

const PREFIX: usize = size_of::<u32>();

pub const fn align(mut fields: &[usize]) -> usize {
    let mut most = 1;
    while let [first, rest @ ..] = fields {
        most = if *first > most { *first } else { most };
        fields = rest;
    }
    most
}

pub fn schema(name: &str, fields: &[(&str, String)]) -> String {
    let fields: Vec<_> = fields.iter().map(|(name, schema)| format!("{name}: {schema}")).collect();
    format!("{name} {{ {} }}", fields.join(", "))
}

#[inline]
fn start<T: Tuple + ?Sized>(at: usize) -> usize {
    (at + if T::SIZE.is_some() { 0 } else { PREFIX }).next_multiple_of(T::ALIGN)
}

/// Returns the offset at which a field ends, if the previous field ends at `at`.
#[inline]
pub fn end<T: Tuple + ?Sized>(at: usize, value: &T::View<'_>) -> usize {
    start::<T>(at) + T::size(value)
}

#[inline]
pub fn write<T: Tuple + ?Sized>(
    value: &T::View<'_>,
    bytes: &mut [u8],
    at: &mut usize,
) -> Result<(), TupleError> {
    let (start, size) = (start::<T>(*at), T::size(value));
    let field = bytes.get_mut(*at..start + size).ok_or_else(TupleError::length)?;
    let (lead, body) = field.split_at_mut(start - *at);
    lead.fill(0);
    if T::SIZE.is_none() {
        let size = u32::try_from(size).map_err(|_| TupleError::length())?;
        lead[..PREFIX].copy_from_slice(&size.to_le_bytes());
    }
    *at = start + size;
    T::write(value, body)
}

#[inline]
pub fn read<'a, T: Tuple + ?Sized>(
    bytes: &'a [u8],
    at: &mut usize,
) -> Result<T::View<'a>, TupleError> {
    let prefix = || Some(u32::from_le_bytes(*bytes.get(*at..)?.first_chunk()?) as usize);
    let size = T::SIZE.or_else(prefix).ok_or_else(TupleError::length)?;
    let start = start::<T>(*at);
    let body = bytes.get(start..).and_then(|rest| rest.get(..size));
    *at = start.saturating_add(size);
    T::read(body.ok_or_else(TupleError::length)?)
}

/// Checks that the last field, which ended at `at`, left no bytes over.
#[inline]
pub fn finish<V>(value: V, bytes: &[u8], at: usize) -> Result<V, TupleError> {
    if at == bytes.len() { Ok(value) } else { Err(TupleError::length()) }
}

#[cold]
pub fn no_variant() -> TupleError {
    TupleError::new("it is no variant of its enum")
}
