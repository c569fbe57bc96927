//! The tag that says who wrote a record, and for whom.

/// The low 24 bits of the sender's generation, followed by the low 8 bits of the receiver's. The
/// second part is zero except in a broadcast, where a new receiver uses it to skip the records that
/// were meant for its predecessor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tag(pub(crate) u32);

impl Tag {
    #[inline]
    pub(crate) fn new(sender: u32, receiver: u8) -> Self {
        Self(sender << 8 | u32::from(receiver))
    }

    pub(crate) fn receiver(self) -> u8 {
        self.0 as u8
    }

    /// Recovers the sender's whole generation from `latest`, which must not be an earlier one.
    pub(crate) fn sender(self, latest: u32) -> u32 {
        latest.wrapping_sub(latest.wrapping_sub(self.0 >> 8) & 0xff_ffff)
    }
}

#[cfg(all(test, not(eyewall_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_generation_is_recovered_across_the_wrap_of_its_tag() {
        for sender in [1, 0xff_ffff, 0x100_0000, u32::MAX] {
            assert_eq!(Tag::new(sender, 9).sender(sender.wrapping_add(5)), sender);
        }
    }
}
