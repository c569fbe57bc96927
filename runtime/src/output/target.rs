//! The address of a message, and the closures that fill one.

use crate::TupleError;

/// Where a message goes. It is small enough to travel in one register.
#[derive(Clone, Copy, Debug)]
#[repr(align(8))]
pub(crate) struct Target {
    pub(super) tag: u32,
    /// The lane's index in `OutLanes`. An executor has at most one lane to each other executor.
    pub(super) lane: u16,
    /// The index of the receiving task's pack in the `Packer`, or `NO_PACK`.
    pub(super) pack: u16,
}

const _: () = assert!(crate::limits::EXECUTORS <= u16::MAX as usize);

impl Target {
    pub(super) const NO_PACK: u16 = u16::MAX;

    #[inline(always)]
    pub(super) fn new(lane: u16, tag: u32) -> Self {
        Self { tag, lane, pack: Self::NO_PACK }
    }

    #[inline(always)]
    pub(super) fn with_tag_bits(self, bits: u32) -> Self {
        Self { tag: self.tag | bits, ..self }
    }

    #[inline(always)]
    pub(super) fn unpacked(self) -> Self {
        Self { pack: Self::NO_PACK, ..self }
    }
}

/// Fills a message with a tuple's encoding.
pub(crate) trait Fill: FnOnce(&mut [u8]) -> Result<(), TupleError> {}

impl<F: FnOnce(&mut [u8]) -> Result<(), TupleError>> Fill for F {}

/// A `Fill` with its type erased, so that the slow paths are not compiled for each tuple type.
pub(super) type DynFill<'a> = &'a mut dyn FnMut(&mut [u8]) -> Result<(), TupleError>;

/// Makes a `Fill` fit a `DynFill`, which is called once at most.
#[inline(always)]
pub(super) fn once(fill: impl Fill) -> impl FnMut(&mut [u8]) -> Result<(), TupleError> {
    let mut fill = Some(fill);
    move |bytes| fill.take().expect("a message is filled once")(bytes)
}

/// Fills a message with bytes that exist already.
#[inline(always)]
pub(super) fn copy(source: &[u8]) -> impl Fn(&mut [u8]) -> Result<(), TupleError> {
    move |bytes| {
        bytes.copy_from_slice(source);
        Ok(())
    }
}
