//! The file that lists a checkpoint's snapshots.
//!
//! It holds the 8 bytes `EYECHECK`, the format's version (`u32`), the manifest as MessagePack with
//! named fields, and a CRC-32 of all that (`u32`). Numbers are little-endian.

use std::io;

use super::snapshot::ReadError;
use crate::protocol::{self, Manifest};

const MAGIC: [u8; 8] = *b"EYECHECK";
const VERSION: u32 = 1;

pub(crate) fn encode(manifest: &Manifest) -> io::Result<Vec<u8>> {
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &protocol::encode(manifest)?].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Manifest, ReadError> {
    let (body, checksum) = bytes.split_last_chunk().ok_or(ReadError::Damaged)?;
    if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
        return Err(ReadError::Damaged);
    }
    let rest = body.strip_prefix(&MAGIC).ok_or(ReadError::Damaged)?;
    let (version, rest) = rest.split_first_chunk().ok_or(ReadError::Damaged)?;
    match u32::from_le_bytes(*version) {
        VERSION => Ok(protocol::decode(rest)?),
        other => Err(ReadError::Version(other)),
    }
}
