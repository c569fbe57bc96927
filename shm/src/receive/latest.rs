//! The newest message, while it is being read.

use std::{fmt, ops::Deref};

use eyewall_ring::lane::Corrupt;

use super::{
    cursor::BatchCursor,
    inbound::{InboundLane, Newest},
    message::{Message, Portion},
    skips::Standing,
};
use crate::{
    end::SenderId,
    protocol::{LatestEntry, Location},
    record::Payload,
};

/// The newest message, borrowed from the channel, with the number that were skipped to reach it.
/// [`Receiver::recv_latest`](crate::Receiver::recv_latest) returns one. Dropping it releases it.
pub struct Latest<'a, T: ?Sized = [u8]> {
    loan: Loan<'a, T>,
    sequence: u64,
    sender: SenderId,
    skipped: u64,
}

enum Loan<'a, T: ?Sized> {
    InLane(Message<'a, T>),
    /// The message is a copy in the receiver's buffer, or else is pinned in the arena. It is a
    /// pointer because the sender may write there once the pin has been dropped.
    Shared {
        payload: Pointer<T>,
        _pin: Option<Pin<'a>>,
    },
}

struct Pointer<T: ?Sized>(std::ptr::NonNull<T>);

// SAFETY: the pointer stands for a `&T`.
unsafe impl<T: Sync + ?Sized> Send for Pointer<T> {}
// SAFETY: as above.
unsafe impl<T: Sync + ?Sized> Sync for Pointer<T> {}

/// Gives up the receiver's pin when it is dropped.
struct Pin<'a>(&'a BatchCursor);

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        self.0.unpin();
    }
}

impl<'a, T: Payload + ?Sized> Latest<'a, T> {
    /// Borrows the message that has just been found for `lane`.
    pub(super) fn borrow(lane: &'a mut InboundLane, newest: Newest) -> Result<Self, Corrupt> {
        match newest {
            Newest::InLane => Self::from_lane(lane),
            Newest::Shared(entry, standing) => Self::from_entry(lane, &entry, standing),
        }
    }

    fn from_lane(lane: &'a mut InboundLane) -> Result<Self, Corrupt> {
        let record = lane.reader.take().ok_or(Corrupt::Record)?;
        let contents = lane.decoder.decode(&record, T::FORMAT)?;
        record.keep();
        let sender = lane.sender;
        let released = lane.cursor.released as u64;
        let last = T::FORMAT.messages(contents.payload.len()) - 1;
        lane.skips.skip(last.saturating_sub(released));
        lane.cursor.released = last as usize;
        let skipped = lane.skips.report();
        let message = Message::<T>::borrow(lane, T::FORMAT, Portion::First)?;
        Ok(Self { sequence: message.sequence(), sender, skipped, loan: Loan::InLane(message) })
    }

    fn from_entry(
        lane: &'a mut InboundLane,
        entry: &LatestEntry,
        standing: Standing,
    ) -> Result<Self, Corrupt> {
        let InboundLane { cursor, decoder, sender, skips, latest, .. } = lane;
        let pin = matches!(entry.location, Location::Arena(_)).then(|| Pin(cursor));
        let skipped = skips.take_entry(entry, standing);
        let bytes = latest.as_ref().and_then(|latest| latest.bytes(entry, decoder));
        // SAFETY: the bytes are initialised. They are pinned, or else they are in the buffer of the
        // lane, which stays borrowed.
        let bytes = unsafe { bytes.ok_or(Corrupt::Record)?.as_ref() };
        let payload = Pointer(T::ref_from_bytes(bytes).map_err(|_| Corrupt::Record)?.into());
        Ok(Self {
            loan: Loan::Shared { payload, _pin: pin },
            sequence: entry.sequence,
            sender: SenderId { generation: entry.sender, ..*sender },
            skipped,
        })
    }
}

impl<T: ?Sized> Latest<'_, T> {
    /// Returns the number that its sender gave it.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// Returns the id of its sender.
    pub fn sender(&self) -> SenderId {
        self.sender
    }

    /// Returns how many messages lie between this one and the previous one that the receiver got.
    /// Messages from before a broadcast's receiver joined do not count, and neither do those that
    /// [`Lagged`](crate::RecvError::Lagged) has reported. Where there are several senders, each has
    /// a count of its own.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }
}

impl<T: ?Sized> Deref for Latest<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match &self.loan {
            Loan::InLane(message) => message,
            // SAFETY: this was a `&T`, and its bytes do not change while the loan lasts.
            Loan::Shared { payload, .. } => unsafe { payload.0.as_ref() },
        }
    }
}

impl<T: fmt::Debug + ?Sized> fmt::Debug for Latest<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Latest")
            .field("sender", &self.sender)
            .field("sequence", &self.sequence)
            .field("skipped", &self.skipped)
            .field("payload", &&**self)
            .finish()
    }
}
