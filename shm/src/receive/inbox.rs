//! A receiving end, apart from its message type.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use eyewall_ring::{Look, Wait};
use zerocopy::{FromBytes, Immutable, KnownLayout};

use super::{
    inbound::InboundLane,
    message::{Message, Portion},
    round_robin::RoundRobin,
};
use crate::{
    Error,
    end::{End, RecvError, Role, deadline_after},
    fork::DropInOwner,
    record::Format,
    segment::{HUB, Segment},
};

/// A receiver's slot and lanes. Each `find` call that succeeds may be followed by one `lend` call.
pub(crate) struct Inbox {
    pub(super) lanes: DropInOwner<RoundRobin>,
    pub(crate) end: DropInOwner<End>,
}

impl Inbox {
    pub(crate) fn claim(
        segment: &Arc<Segment>,
        format: Format,
        wait: Wait,
        is_lossy: bool,
    ) -> Result<Self, Error> {
        if is_lossy && let Some(mut arena) = segment.arena() {
            // This adds the reserve, where the sender writes if lossy receivers hold all the rest.
            let capacity = segment.layout.capacity() as u64;
            arena.grow_to(capacity + capacity / 2)?;
        }
        // Read this before the claim, because any sender from then on may address this receiver.
        let hub = segment.evict_dead(HUB);
        let role = if is_lossy { Role::LossyReceiver } else { Role::Receiver };
        let (end, lanes) = End::claim(segment, role, wait, |end, peer| {
            // SAFETY: the end is a new receiver's, and this is called once for each peer.
            unsafe { InboundLane::open(end, peer, hub, format, is_lossy) }
        })?;
        let lanes = DropInOwner::new(RoundRobin::new(lanes, wait));
        Ok(Self { lanes, end: DropInOwner::new(end) })
    }

    #[inline(always)]
    pub(crate) fn find(&mut self, timeout: Duration) -> Result<(), RecvError> {
        let is_found =
            self.lanes.has_record() || (self.end.is_worth_spinning() && self.lanes.spin());
        if is_found { Ok(()) } else { self.wait(timeout) }
    }

    #[inline(never)]
    fn wait(&mut self, timeout: Duration) -> Result<(), RecvError> {
        let look = self.lanes.first_look();
        let is_found = self.lanes.rotate(look)?
            || self.end.wait(deadline_after(timeout), |look| self.lanes.rotate(look))?;
        if is_found { Ok(()) } else { Err(RecvError::TimedOut) }
    }

    #[inline(always)]
    pub(crate) fn try_find(&mut self) -> Result<(), RecvError> {
        let is_found = self.lanes.has_record() || self.lanes.ready(Look::Everything)?;
        if is_found { Ok(()) } else { Err(RecvError::Empty) }
    }

    pub(crate) fn poll_find(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), RecvError>> {
        self.end.poll(cx, |look| self.lanes.ready(look))
    }

    /// Borrows the next message.
    #[inline(always)]
    pub(crate) fn lend<T: FromBytes + KnownLayout + Immutable + ?Sized>(
        &mut self,
        format: Format,
    ) -> Result<Message<'_, T>, RecvError> {
        Ok(Message::borrow(self.lanes.take(), format, Portion::First)?)
    }

    /// Borrows the rest of the next record.
    #[inline(always)]
    pub(super) fn lend_batch<T: FromBytes + KnownLayout + Immutable>(
        &mut self,
        format: Format,
    ) -> Result<Message<'_, [T]>, RecvError> {
        Ok(Message::borrow(self.lanes.take(), format, Portion::All)?)
    }
}
