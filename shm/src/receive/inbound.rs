//! A receiver's lane from one sender's slot: its records, and the events that fall between them.

use eyewall_ring::{
    Look,
    lane::{self, Corrupt},
};

use super::{
    cursor::BatchCursor,
    decoder::Decoder,
    latest_reader::LatestReader,
    skips::{SkipCounter, Standing},
};
use crate::{
    Error,
    end::{End, RecvError, SenderId, damage_in_reading},
    protocol::{Extent, Gap, LatestEntry, Owner, OwnerSlot, SlotHistory, Stamp},
    record::{Format, Tag},
    segment::{HUB, Mapped},
};

/// The smallest record: the lane's header and a sequence number.
const MIN_RECORD: usize = 16;
/// How often one call looks again when it finds the sender in the middle of a delivery. After that
/// it has found nothing, and the delivery will ring the doorbell.
const RETRIES: u32 = if cfg!(eyewall_loom) { 0 } else { 256 };

#[derive(Debug)]
pub(super) struct InboundLane {
    pub(super) reader: lane::Reader,
    pub(super) cursor: BatchCursor,
    pub(super) decoder: Decoder,
    /// The first sender whose exit has not been reported, and so the one to read from.
    pub(super) sender: SenderId,
    pub(super) skips: SkipCounter,
    /// This is `None` except in a broadcast of layout 2.
    pub(super) latest: Option<LatestReader>,
    /// The tag on that sender's records for this receiver.
    tag: Tag,
    sender_slot: Mapped<OwnerSlot>,
    sender_history: Mapped<SlotHistory>,
    is_lossy: bool,
}

/// What comes next in a lane.
enum Next {
    Record,
    /// The sender has cut this lossy receiver off, and all before the gap has been read.
    Gap,
    /// The senders before the generation `unended` have left, and their records have been read.
    Exit {
        unended: u32,
    },
    Nothing,
}

/// Where the newest message is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Newest {
    /// It is the last message of the lane's next record.
    InLane,
    /// It is the broadcast's latest message, which has been copied or pinned.
    Shared(LatestEntry, Standing),
}

impl InboundLane {
    /// Opens the lane from the sender's slot `peer`, and deals with what a predecessor left in it.
    /// `hub` is the value that the hub's slot had before `end` was claimed.
    ///
    /// # Safety
    ///
    /// `end` must be a receiver's, and may open this lane only once.
    pub(super) unsafe fn open(
        end: &End,
        peer: usize,
        hub: Owner,
        format: Format,
        is_lossy: bool,
    ) -> Result<Self, Error> {
        let segment = end.segment();
        let lane = end.lane_to(peer);
        // SAFETY: a receiver's slot guards the reading ends of its lanes.
        let reader = unsafe { end.reader(lane, peer) }?;
        let history = segment.map_history(lane + 1);
        let receiver = end.id().generation;
        let is_broadcast = peer == HUB;
        let generation = match is_broadcast {
            true => hub.first_unended(),
            false => history.last_reported().wrapping_add(1),
        };
        let arena = segment.arena();
        let arena_doorbell = arena.is_some().then(|| end.peer_doorbell(peer).clone());
        let mut inbound = Self {
            reader,
            cursor: BatchCursor::new(history, arena_doorbell),
            decoder: Decoder { arena, receiver, has_used_arena: false },
            sender: SenderId { slot: peer as u32, generation },
            skips: SkipCounter::default(),
            latest: segment.map_latest().map(LatestReader::new),
            tag: Tag::new(generation, if is_broadcast { receiver as u8 } else { 0 }),
            sender_slot: segment.map_slot(peer),
            sender_history: segment.map_history(peer),
            is_lossy,
        };
        if is_broadcast {
            inbound.discard_leftovers()?;
        } else {
            inbound.next_tag(Look::Everything)?;
            inbound.cursor.restore(inbound.reader.take(), format);
        }
        Ok(inbound)
    }

    /// Clears away what the previous receiver in a broadcast's slot left behind.
    fn discard_leftovers(&mut self) -> Result<(), Corrupt> {
        self.cursor.history.set_pin(Extent::default());
        // If the lane is cut off, a newcomer must neither read up to the gap nor hear of it.
        let is_cut_off = self.is_cut_off();
        while let Some(tag) = self.next_tag(Look::Everything)?
            && (is_cut_off || tag.receiver() != self.tag.receiver())
        {
            drop(self.reader.take());
        }
        if is_cut_off && let Some(gap) = self.rejoin() {
            // These were sent while the receiver was joining. It can still take the last of them.
            self.skips.pass_gap(Gap { messages: 0, ..gap });
        }
        Ok(())
    }

    /// The hot path. Returns true if the next record is known to be there, and to be ours.
    #[inline(always)]
    pub(super) fn has_record(&self) -> bool {
        self.reader.next_tag() == Some(self.tag.0)
    }

    /// Spins until something is published, and returns true if it is a record for us. Anything else
    /// is left for `ready` to find.
    #[inline(always)]
    pub(super) fn spin(&mut self, spins: u32, is_stream: bool) -> bool {
        for _ in 0..spins {
            // In a stream this would only take lines from the sender while it writes them.
            if !is_stream {
                self.reader.prefetch();
            }
            if self.reader.glance() {
                return self.has_record();
            }
            std::hint::spin_loop();
        }
        false
    }

    /// Returns true if there is a record now. An exit before it is returned once, as an error, and
    /// so is the count of any messages that were missed or skipped.
    #[inline(always)]
    pub(super) fn ready(&mut self, look: Look) -> Result<bool, RecvError> {
        loop {
            if self.skips.has_unreported() {
                return Err(RecvError::Lagged { missed: self.skips.report() });
            }
            match self.peek(look)? {
                Next::Record => return Ok(true),
                Next::Nothing => return Ok(false),
                Next::Gap => self.pass_gap(),
                Next::Exit { unended } => self.report_exit(unended)?,
            }
        }
    }

    /// Drops all but the newest message, and returns where that is. An exit is returned as in
    /// `ready`, but a gap is only counted.
    pub(super) fn skip_to_newest(&mut self, format: Format) -> Result<Option<Newest>, RecvError> {
        // A fast sender must not keep us here. After a lane's worth of records, the next one is at
        // least as new as any that had been sent when we began.
        let mut records_left = self.reader.capacity() / MIN_RECORD;
        let mut retries_left = RETRIES;
        loop {
            let unended = match self.peek(Look::Everything)? {
                Next::Record => {
                    let is_stale = self.is_cut_off() || self.reader.is_followed()?;
                    if !is_stale || records_left == 0 {
                        return Ok(Some(Newest::InLane));
                    }
                    records_left -= 1;
                    self.skip_record(format)?;
                    continue;
                }
                Next::Gap => {
                    self.pass_gap();
                    continue;
                }
                Next::Nothing => None,
                Next::Exit { unended } => Some(unended),
            };
            let Some((entry, standing)) = self.acquire_latest() else {
                let Some(unended) = unended else { return Ok(None) };
                self.report_exit(unended)?;
                continue;
            };
            let has_left = unended.is_some() || entry.sender != self.sender.generation;
            if self.is_settled(standing, has_left) {
                return Ok(Some(Newest::Shared(entry, standing)));
            }
            self.cursor.unpin();
            let Some(fewer) = retries_left.checked_sub(1) else { return Ok(None) };
            retries_left = fewer;
        }
    }

    fn skip_record(&mut self, format: Format) -> Result<(), Corrupt> {
        let record = self.reader.take().ok_or(Corrupt::Record)?;
        let contents = self.decoder.decode(&record, format)?;
        let released = self.cursor.released as u64;
        self.skips.skip(format.messages(contents.payload.len()).saturating_sub(released));
        self.cursor.release_rest(record);
        if contents.is_in_arena {
            self.cursor.announce_arena_space();
        }
        Ok(())
    }

    /// Copies or pins the broadcast's latest message, unless the receiver has had it. A later
    /// sender's has to wait until the current sender's exit has been reported.
    fn acquire_latest(&mut self) -> Option<(LatestEntry, Standing)> {
        self.latest.as_mut()?.acquire(&self.cursor, |entry| {
            if entry.sender.wrapping_sub(self.sender.generation) as i32 > 0 {
                return None;
            }
            let history = &self.cursor.history;
            self.skips.standing(entry, || history.is_addressed(self.decoder.receiver, entry.number))
        })
    }

    /// Returns true if the latest message, which has just been read, will not come through the lane
    /// as well. `has_left` says whether its sender had left before it was read.
    fn is_settled(&mut self, standing: Standing, has_left: bool) -> bool {
        // The standing may be wrong if anything has come since the lane was found empty.
        let mut is_quiet = || !self.is_cut_off() && self.next_tag(Look::Everything) == Ok(None);
        match standing {
            Standing::BeforeJoining => true,
            Standing::LastMissed => is_quiet(),
            Standing::Undelivered => has_left && is_quiet(),
        }
    }

    #[inline(always)]
    fn peek(&mut self, look: Look) -> Result<Next, RecvError> {
        loop {
            // Read these first. If the lane is empty after that, all before them has been read.
            let owner = self.sender_slot.get();
            let has_left = owner.has_ended(self.sender.generation);
            let is_cut_off = self.is_cut_off();
            let is_awaited = owner.generation().wrapping_add(1) == self.sender.generation;
            if is_awaited && !is_cut_off {
                return Ok(Next::Nothing);
            }
            match self.next_tag(if has_left || is_cut_off { Look::Everything } else { look })? {
                Some(tag) if tag != self.tag => self.pass_foreign_record(tag)?,
                Some(_) => {
                    self.skips.reach_record();
                    return Ok(Next::Record);
                }
                None if is_cut_off => return Ok(Next::Gap),
                None if has_left => return Ok(Next::Exit { unended: owner.first_unended() }),
                None if owner.generation() == self.sender.generation => return Ok(Next::Nothing),
                None => return Err(Corrupt::State.into()),
            }
        }
    }

    #[inline(always)]
    fn is_cut_off(&self) -> bool {
        self.is_lossy && self.cursor.history.is_cut_off()
    }

    #[inline(always)]
    fn next_tag(&mut self, look: Look) -> Result<Option<Tag>, Corrupt> {
        if !self.reader.ready(look).map_err(damage_in_reading)? {
            return Ok(None);
        }
        self.reader.next_tag().map(|tag| Some(Tag(tag))).ok_or(Corrupt::Record)
    }

    /// Deals with a record that is for an earlier receiver, or from a later sender.
    #[cold]
    fn pass_foreign_record(&mut self, tag: Tag) -> Result<(), RecvError> {
        if tag.receiver() != self.tag.receiver() {
            if self.sender.slot != HUB as u32 {
                return Err(Corrupt::Record.into());
            }
            drop(self.reader.take());
            return Ok(());
        }
        let later = tag.sender(self.sender_slot.get().generation());
        if later.wrapping_sub(self.sender.generation) as i32 <= 0 {
            return Err(Corrupt::Record.into());
        }
        self.report_exit(later)
    }

    #[cold]
    fn pass_gap(&mut self) {
        if let Some(gap) = self.rejoin() {
            self.skips.pass_gap(gap);
        }
    }

    /// Ends a gap, and returns it unless it was an earlier receiver that missed its messages.
    fn rejoin(&mut self) -> Option<Gap> {
        let gap = self.cursor.history.rejoin();
        let is_ours = gap.receiver == Stamp::of(self.decoder.receiver.into());
        // The gaps of layout 1 have no stamps.
        (is_ours || self.latest.is_none()).then_some(gap)
    }

    /// Moves on to the next sender, and fails with the exit of the last one. All senders before the
    /// generation `unended` must be known to have left.
    #[cold]
    fn report_exit(&mut self, unended: u32) -> Result<(), RecvError> {
        let exit = self.sender_history.next_exit(&mut self.sender.generation, unended);
        self.tag = Tag::new(self.sender.generation, self.tag.receiver());
        self.cursor.history.set_last_reported(self.sender.generation.wrapping_sub(1));
        let Some((generation, reason)) = exit else { return Ok(()) };
        let sender = SenderId { generation, ..self.sender };
        Err(RecvError::Gone { sender, why: reason.to_gone() })
    }
}
