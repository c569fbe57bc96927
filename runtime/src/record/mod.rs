//! The format of the messages that executors put in their lanes.
//!
//! A message on a data lane is a tuple, a pack, a round's marker or a watermark; see [`Envelope`]. A
//! message on an ack lane is one [`Edge`], tagged with its [`AckKind`], or a marker. All numbers
//! are little-endian.

mod buffer;
mod edge;
mod envelope;
mod pack;
pub(crate) mod short;
mod tag;

pub(crate) use buffer::AlignedBuffer;
pub(crate) use edge::{AckKind, Edge};
pub(crate) use envelope::Envelope;
pub(crate) use pack::{Pack, PackWriter};
pub(crate) use tag::Tag;
