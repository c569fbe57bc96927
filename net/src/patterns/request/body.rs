//! The format of requests and replies. Each starts with the request's number, in 8 bytes.

use std::ops::Deref;

use eyewall_ring::lane::Message;

/// The tag of a request, and of a reply.
pub(super) const BODY: u32 = 0;
/// The tag that says that the server has dropped the request.
pub(super) const UNANSWERED: u32 = 1;

const NUMBER: usize = size_of::<u64>();

/// The bytes of a request or a reply, borrowed from their lane.
#[derive(Debug)]
pub struct Body<'a>(pub(super) Message<'a>);

/// The request's number, or `None` if the message is too short to have one.
#[inline]
pub(super) fn number(message: &[u8]) -> Option<u64> {
    message.first_chunk().copied().map(u64::from_le_bytes)
}

impl Deref for Body<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0[NUMBER..]
    }
}

impl AsRef<[u8]> for Body<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}
