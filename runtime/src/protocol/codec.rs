//! The encoding of control messages: MessagePack with named fields. On a socket, each message
//! follows its length as a little-endian `u64`.

use std::io::{self, Read, Write};

use serde::{Serialize, de::DeserializeOwned};

/// Deeper messages are refused before they can overflow the stack. The deepest part of a real one
/// is a configuration, each level of which takes up to two levels here.
const MAX_DEPTH: usize = 4 * crate::limits::CONFIG_DEPTH;

pub(crate) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    rmp_serde::to_vec_named(message).map_err(io::Error::other)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(MAX_DEPTH);
    T::deserialize(&mut deserializer)
        .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

pub(crate) fn send(mut socket: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = vec![0; 8];
    rmp_serde::encode::write_named(&mut frame, message).map_err(io::Error::other)?;
    let len = frame.len() as u64 - 8;
    frame[..8].copy_from_slice(&len.to_le_bytes());
    socket.write_all(&frame)
}

/// Reads no further than the message, since a descriptor may follow it.
pub(crate) fn receive<T: DeserializeOwned>(mut socket: impl Read) -> io::Result<T> {
    let mut len = [0; 8];
    socket.read_exact(&mut len)?;
    let mut frame = Vec::new();
    socket.take(u64::from_le_bytes(len)).read_to_end(&mut frame)?;
    decode(&frame)
}
