//! Why a receiver returns no message, and how a lane's errors map to a channel's.

use eyewall_ring::{
    Gone,
    lane::{self, Corrupt},
};

use super::identity::SenderId;
use crate::protocol::ExitReason;

/// Why no message was received.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecvError {
    /// There is no message now. Only the `try_` forms return this.
    #[error("the channel is empty")]
    Empty,
    /// No message came in time.
    #[error("timed out waiting for a message")]
    TimedOut,
    /// A sender has left, and all that it committed has been received. This is reported once.
    /// The next call continues with other senders, or waits for a successor.
    #[error("sender {sender} {}", describe_exit(*.why))]
    Gone {
        /// The sender that has left.
        sender: SenderId,
        /// How it left.
        why: Gone,
    },
    /// This lossy receiver fell behind. The next call continues after the gap.
    ///
    /// Any receiver also gets this for the messages that a call of
    /// [`recv_latest`](crate::Receiver::recv_latest) skipped before it failed or was cancelled.
    #[error("fell behind and missed {missed} messages")]
    Lagged {
        /// How many messages it will never get.
        missed: u64,
    },
    /// The segment is damaged.
    #[error(transparent)]
    Corrupt(#[from] Corrupt),
}

pub(crate) fn describe_exit(why: Gone) -> &'static str {
    match why {
        Gone::Closed => "has closed",
        Gone::Panicked => "panicked",
        _ => "died",
    }
}

/// A channel's lanes never close and carry no fragments, so any failure of one is damage.
pub(crate) fn damage_in_reading(error: lane::RecvError) -> Corrupt {
    match error {
        lane::RecvError::Corrupt(corrupt) => corrupt,
        lane::RecvError::Gone(_) => Corrupt::State,
        _ => Corrupt::Record,
    }
}

/// Like [`damage_in_reading`]. The caller must have checked the message's length.
pub(crate) fn damage_in_writing(error: lane::SendError) -> Corrupt {
    match error {
        lane::SendError::Corrupt(corrupt) => corrupt,
        _ => Corrupt::State,
    }
}

impl ExitReason {
    pub(crate) fn to_gone(self) -> Gone {
        match self {
            Self::Closed => Gone::Closed,
            Self::Panicked => Gone::Panicked,
            Self::Died => Gone::Died,
        }
    }
}
