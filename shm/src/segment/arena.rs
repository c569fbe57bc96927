//! The memory in which a broadcast's large messages lie.

use std::{ptr::NonNull, sync::Arc};

use super::{backing, mapping::Segment};
use crate::{Error, protocol::Extent};

/// One end's handle on the arena, which is the last part of the segment's file.
///
/// The arena's largest size is mapped from the start, but only the part that the file covers may be
/// touched. The file grows when receivers that lag keep old messages in use. It never shrinks.
#[derive(Debug)]
pub(crate) struct Arena {
    segment: Arc<Segment>,
    /// The bytes of the arena that the file was last seen to cover.
    size: u64,
}

impl Segment {
    pub(crate) fn arena(self: &Arc<Self>) -> Option<Arena> {
        let size = self.layout.description.arena as u64;
        (size != 0).then(|| Arena { segment: self.clone(), size })
    }
}

impl Arena {
    /// The arena's size when this handle last looked. Another party may have made it larger since.
    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// Returns the address of `extent`, or `None` if it is not within the arena.
    #[inline]
    pub(crate) fn bytes(&mut self, extent: Extent) -> Option<NonNull<[u8]>> {
        if extent.end > self.size {
            self.refresh();
        }
        if extent.end > self.size || extent.start >= self.size {
            return None;
        }
        let start = self.segment.at(self.segment.layout.arena_offset() + extent.start);
        Some(NonNull::slice_from_raw_parts(start, extent.len() as usize))
    }

    /// Makes the arena at least `size` bytes long.
    pub(crate) fn grow_to(&mut self, size: u64) -> Result<(), Error> {
        self.refresh();
        if size > self.size {
            let layout = &self.segment.layout;
            let bytes = layout.arena_offset().saturating_add(size);
            if size > layout.max_arena() {
                return Err(Error::NoSpace { bytes });
            }
            let added = layout.arena_offset() + self.size..bytes;
            backing::reserve(&self.segment.file, &[added])?;
            self.size = size;
        }
        Ok(())
    }

    #[cold]
    fn refresh(&mut self) {
        let layout = &self.segment.layout;
        if let Ok(metadata) = self.segment.file.metadata() {
            let covered = metadata.len().saturating_sub(layout.arena_offset());
            self.size = covered.clamp(self.size, layout.max_arena());
        }
    }
}
