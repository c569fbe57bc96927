//! Splits a message of a data lane into its parts.

use super::{Edge, Pack, Tag};
use crate::progress::{Progress, Timestamp};

/// The contents of a message on a data lane.
pub(crate) enum Envelope<'a> {
    /// One tuple, with an edge for each tree that it belongs to.
    Tuple { edges: &'a [[u8; Edge::SIZE]], tuple: &'a [u8] },
    /// Several untracked tuples for one task.
    Pack(Pack<'a>),
    /// The marker of the round with this number.
    Marker(u64),
    /// The sender's progress in event time.
    Progress { progress: Progress, is_heartbeat: bool },
}

impl<'a> Envelope<'a> {
    /// Returns `None` if the message is too short for what its tag says.
    #[inline(always)]
    pub(crate) fn open(tag: Tag, message: &'a [u8]) -> Option<Self> {
        let (edges, tuple) = match tag.kind() {
            Tag::UNTRACKED => return Some(Self::Tuple { edges: &[], tuple: message }),
            Tag::ONE_ROOT => message.split_at_checked(Edge::SIZE)?,
            Tag::MANY_ROOTS => {
                let (count, rest) = message.split_first_chunk()?;
                let count = usize::try_from(u64::from_le_bytes(*count)).ok()?;
                rest.split_at_checked(count.checked_mul(Edge::SIZE)?)?
            }
            _ => {
                return match message.try_into() {
                    Ok(watermark) if tag.is_progress() => Self::open_progress(tag, watermark),
                    Ok(round) => Some(Self::Marker(u64::from_le_bytes(round))),
                    Err(_) => Pack::open(message).map(Self::Pack),
                };
            }
        };
        Some(Self::Tuple { edges: edges.as_chunks().0, tuple })
    }

    #[inline(always)]
    fn open_progress(tag: Tag, watermark: [u8; 8]) -> Option<Self> {
        let watermark = Timestamp::from_le_bytes(watermark);
        let progress = Progress { watermark, activity: tag.activity()? };
        Some(Self::Progress { progress, is_heartbeat: tag.is_heartbeat() })
    }
}
