//! A record as the spout emits it, and as the bolt is given it.

use std::fmt;

use eyewall_runtime::{Tuple, tuple::TupleError};

/// A record that was read from Kafka.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Tuple)]
pub struct Record<'a> {
    /// The topic that it was read from.
    pub topic: &'a str,
    /// Its partition.
    pub partition: i32,
    /// Its place in the partition.
    pub offset: i64,
    /// In milliseconds since the Unix epoch.
    pub timestamp: Option<i64>,
    /// Its key. `None` is not the same as an empty one.
    pub key: Option<&'a [u8]>,
    /// Its value, or `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    /// Its headers.
    pub headers: Headers<'a>,
}

/// A record's headers. A name may come more than once.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Headers<'a>(
    /// Each header is stored as its size, a little-endian `u32`, followed by an encoded `Header`.
    pub(super) &'a [u8],
);

type Header = (&'static str, Option<&'static [u8]>);

impl<'a> Headers<'a> {
    /// Each name and value, in order.
    pub fn iter(mut self) -> impl Iterator<Item = (&'a str, Option<&'a [u8]>)> {
        std::iter::from_fn(move || self.take())
    }

    /// The value of the last header with this name, if it has one.
    pub fn get(self, name: &str) -> Option<&'a [u8]> {
        self.iter().filter(|header| header.0 == name).last()?.1
    }

    fn take(&mut self) -> Option<(&'a str, Option<&'a [u8]>)> {
        let (size, rest) = self.0.split_first_chunk()?;
        let (header, rest) = rest.split_at_checked(u32::from_le_bytes(*size) as usize)?;
        let header = Header::read(header).ok()?;
        self.0 = rest;
        Some(header)
    }

    /// Appends one header to the encoded headers in `bytes`.
    pub(super) fn append(bytes: &mut Vec<u8>, name: &str, value: Option<&[u8]>) {
        let size = Header::size(&(name, value));
        bytes.extend((size as u32).to_le_bytes());
        let start = bytes.len();
        bytes.resize(start + size, 0);
        Header::write(&(name, value), &mut bytes[start..]).expect("a header is under 4 GiB");
    }
}

impl Tuple for Headers<'static> {
    type View<'a> = Headers<'a>;

    fn schema() -> String {
        format!("[{}]", Header::schema())
    }

    fn size(headers: &Headers<'_>) -> usize {
        headers.0.len()
    }

    fn write(headers: &Headers<'_>, bytes: &mut [u8]) -> Result<(), TupleError> {
        <[u8]>::write(&headers.0, bytes)
    }

    fn read(bytes: &[u8]) -> Result<Headers<'_>, TupleError> {
        let mut rest = Headers(bytes);
        while !rest.0.is_empty() {
            rest.take().ok_or_else(|| TupleError::new("it is no list of headers"))?;
        }
        Ok(Headers(bytes))
    }
}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// The record that a [`KafkaBolt`](super::KafkaBolt) is about to send. It starts with no key, value
/// or headers, with the present time, and with its partition left to the `partitioner` property.
#[derive(Debug, Default)]
pub struct Draft {
    pub(super) key: Field,
    pub(super) value: Field,
    pub(super) headers: Vec<u8>,
    pub(super) partition: Option<i32>,
    pub(super) timestamp: Option<i64>,
}

/// An optional key or value. Unlike an `Option<Vec<u8>>`, it keeps its buffer for the next record.
#[derive(Debug, Default)]
pub(super) struct Field {
    bytes: Vec<u8>,
    present: bool,
}

impl Field {
    pub(super) fn get(&self) -> Option<&[u8]> {
        self.present.then_some(&self.bytes)
    }

    fn set(&mut self, bytes: Option<&[u8]>) {
        bytes.unwrap_or_default().clone_into(&mut self.bytes);
        self.present = bytes.is_some();
    }
}

impl Draft {
    /// Sets its key.
    pub fn key(&mut self, key: impl AsRef<[u8]>) -> &mut Self {
        self.key.set(Some(key.as_ref()));
        self
    }

    /// Sets its value. A record with none is a tombstone.
    pub fn value(&mut self, value: impl AsRef<[u8]>) -> &mut Self {
        self.value.set(Some(value.as_ref()));
        self
    }

    /// Adds a header.
    ///
    /// # Panics
    ///
    /// If it takes 4 GiB or more.
    pub fn header(&mut self, name: &str, value: impl AsRef<[u8]>) -> &mut Self {
        Headers::append(&mut self.headers, name, Some(value.as_ref()));
        self
    }

    /// Sends it to this partition.
    pub fn partition(&mut self, partition: i32) -> &mut Self {
        self.partition = Some(partition);
        self
    }

    /// Sets its time, in milliseconds since the Unix epoch.
    pub fn timestamp(&mut self, timestamp: i64) -> &mut Self {
        self.timestamp = Some(timestamp);
        self
    }

    /// Replaces its key, value, headers and time by those of `record`.
    pub fn copy(&mut self, record: &Record<'_>) -> &mut Self {
        self.key.set(record.key);
        self.value.set(record.value);
        record.headers.0.clone_into(&mut self.headers);
        self.timestamp = record.timestamp;
        self
    }

    pub(super) fn clear(&mut self) {
        self.copy(&Record::default());
        self.partition = None;
    }
}
