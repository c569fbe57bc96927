//! A receiver's lane from one sender's slot: its records, and the events that fall between them.

use eyewall_ring::{
    Look,
    lane::{self, Corrupt},
};

use super::{
    cursor::BatchCursor,
    decoder::{Contents, Decoder},
    latest_reader::{LatestReader, Position, SkipCounter},
};
use crate::{
    Error,
    end::{End, RecvError, SenderId, damage_in_reading},
    protocol::{Extent, LatestEntry, Owner, OwnerSlot, SlotHistory},
    record::{Format, Tag},
    segment::{HUB, Mapped},
};

/// The smallest record: the lane's header and a sequence number.
const MIN_RECORD: usize = 16;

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
    format: Format,
    is_lossy: bool,
    /// Records before this sequence number are dropped, because the receiver already has a message
    /// that is as new. It is zero if there can be no such record.
    first_wanted: u64,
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
    Shared(LatestEntry),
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
            format,
            is_lossy,
            first_wanted: 0,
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
        if is_cut_off {
            self.cursor.history.rejoin();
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
    pub(super) fn spin(&mut self, spins: u32) -> bool {
        for _ in 0..spins {
            if self.reader.glance() {
                return self.has_record();
            }
            std::hint::spin_loop();
        }
        false
    }

    /// Returns true if there is a record now. A gap or an exit before it is returned once, as an
    /// error.
    #[inline(always)]
    pub(super) fn ready(&mut self, look: Look) -> Result<bool, RecvError> {
        loop {
            match self.peek(look)? {
                Next::Record => return Ok(true),
                Next::Nothing => return Ok(false),
                Next::Gap => self.report_gap()?,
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
        loop {
            match self.peek(Look::Everything)? {
                Next::Record => {
                    let is_stale = self.is_cut_off() || self.reader.is_followed()?;
                    if !is_stale || records_left == 0 {
                        return Ok(Some(Newest::InLane));
                    }
                    records_left -= 1;
                    self.skip_record(format)?;
                }
                Next::Gap => self.skips.missed(self.cursor.history.rejoin()),
                Next::Nothing => return Ok(self.acquire_latest()),
                Next::Exit { unended } => match self.acquire_latest() {
                    None => self.report_exit(unended)?,
                    found => return Ok(found),
                },
            }
        }
    }

    fn skip_record(&mut self, format: Format) -> Result<(), Corrupt> {
        let record = self.reader.take().ok_or(Corrupt::Record)?;
        let contents = self.decoder.decode(&record, format)?;
        let released = self.cursor.released as u64;
        let sequence = contents.sequence.wrapping_add(released);
        let messages = format.messages(contents.payload.len()).saturating_sub(released);
        self.skips.dropped(Position { sender: self.sender.generation, sequence }, messages);
        self.cursor.release_rest(record);
        if contents.is_in_arena {
            self.cursor.announce_arena_space();
        }
        Ok(())
    }

    /// Takes the broadcast's latest message, unless the receiver has had it. A later sender's has to
    /// wait until the current sender's exit has been reported.
    fn acquire_latest(&mut self) -> Option<Newest> {
        let current = self.sender.generation;
        let is_wanted = |&LatestEntry { sender, sequence, .. }: &LatestEntry| {
            sender.wrapping_sub(current) as i32 <= 0
                && self.skips.is_new(Position { sender, sequence })
        };
        let entry = self.latest.as_mut()?.acquire(&self.cursor, is_wanted)?;
        if entry.sender == current {
            self.first_wanted = entry.sequence.wrapping_add(1);
        }
        Some(Newest::Shared(entry))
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
                Some(_) if self.first_wanted != 0 => self.drop_if_unwanted()?,
                Some(_) => return Ok(Next::Record),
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

    #[cold]
    fn drop_if_unwanted(&mut self) -> Result<(), Corrupt> {
        let record = self.reader.take().ok_or(Corrupt::Record)?;
        let Contents { sequence, payload, .. } = self.decoder.decode(&record, self.format)?;
        if sequence >= self.first_wanted {
            self.first_wanted = 0;
            record.keep();
        } else {
            drop(record);
            let first = Position { sender: self.sender.generation, sequence };
            self.skips.passed(first, self.format.messages(payload.len()));
            self.cursor.announce_arena_space();
        }
        Ok(())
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

    /// Ends a gap, and fails with the number of its messages that the receiver has not heard of.
    #[cold]
    fn report_gap(&mut self) -> Result<(), RecvError> {
        // Read this first, because a message that is sent after the gap has ended is not missed.
        let latest = self.latest.as_ref().and_then(LatestReader::position);
        self.skips.missed(self.cursor.history.rejoin());
        match self.skips.report(latest) {
            0 => Ok(()),
            missed => Err(RecvError::Lagged { missed }),
        }
    }

    /// Moves on to the next sender, and fails with the exit of the last one. All senders before the
    /// generation `unended` must be known to have left.
    #[cold]
    fn report_exit(&mut self, unended: u32) -> Result<(), RecvError> {
        let exit = self.sender_history.next_exit(&mut self.sender.generation, unended);
        self.tag = Tag::new(self.sender.generation, self.tag.receiver());
        self.first_wanted = 0;
        self.skips.change_sender();
        self.cursor.history.set_last_reported(self.sender.generation.wrapping_sub(1));
        let Some((generation, reason)) = exit else { return Ok(()) };
        let sender = SenderId { generation, ..self.sender };
        Err(RecvError::Gone { sender, why: reason.to_gone() })
    }
}
