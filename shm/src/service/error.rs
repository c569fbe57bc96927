//! Why a call brings no reply.

use eyewall_ring::{Gone, lane::Corrupt};

use crate::end::describe_exit;

/// Why a call brought no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// No reply came in time. If the request was sent, the server may still carry it out.
    #[error("timed out waiting for a reply")]
    TimedOut,
    /// The server has left, during this call or since the last one. This is reported once, and the
    /// next call waits for a successor.
    #[error("the server {}, and the request {}", describe_exit(*.why), describe_request(*.was_sent))]
    #[non_exhaustive]
    Gone {
        /// How it left.
        why: Gone,
        /// If this is true, the server may have carried the request out. If it is false, no server
        /// has seen the request, and it is safe to call again.
        was_sent: bool,
    },
    /// The server dropped the request without a reply.
    #[error("the server dropped the request without a reply")]
    Unanswered,
    /// The request is too long, and was not sent.
    #[error("a request of {len} bytes is over the limit of {limit}: ask for more capacity")]
    TooLarge {
        /// The request's length, in bytes.
        len: usize,
        /// The longest that the service carries.
        limit: usize,
    },
    /// The segment is damaged.
    #[error(transparent)]
    Corrupt(#[from] Corrupt),
}

fn describe_request(was_sent: bool) -> &'static str {
    if was_sent { "may have been carried out" } else { "was not sent" }
}
