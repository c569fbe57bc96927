//! A broadcast sender's lanes, one to each receiver.
//!
//! A small record is written in place in one lane and copied to the others. A large one is written
//! once in the arena, and each lane gets a reference to it. The sender alone accounts for the
//! arena, from the positions of the lanes' readers. No count is shared between processes, so a
//! receiver's death leaks nothing, and a new sender recovers the accounts by reading the lanes.

use std::ptr::NonNull;

use eyewall_ring::{
    Look,
    lane::{self, Corrupt},
};
use zerocopy::IntoBytes;

use super::{
    allocator::Allocator,
    copies::Copies,
    holds::Holds,
    latest::LatestWriter,
    subscriber::{Delivery, Subscriber},
};
use crate::{
    Error,
    end::End,
    protocol::{Extent, INLINE_LIMIT},
    record::{Format, Reference, Tag},
};

/// A scratch lane of this size can hold any record that is too small for the arena.
const SCRATCH_BESIDE_ARENA: usize = 4096;

#[derive(Debug)]
pub(super) struct BroadcastWriter {
    /// One writer for each subscriber, followed by a private scratch lane. A record that no
    /// receiver gets is written there, and never committed.
    writers: Box<[lane::Writer]>,
    _scratch_reader: lane::Reader,
    subscribers: Box<[Subscriber]>,
    /// This is `None` in layout 1.
    latest: Option<LatestWriter>,
    /// This is `None` in layout 1, and where no single message can be large.
    allocator: Option<Allocator>,
    format: Format,
    /// This sender's generation.
    generation: u32,
}

impl BroadcastWriter {
    pub(super) fn new(
        end: &End,
        mut writers: Vec<lane::Writer>,
        format: Format,
    ) -> Result<Self, Error> {
        let segment = end.segment();
        let generation = end.id().generation;
        let capacity = segment.layout.capacity();
        let allocator = segment.arena().map(|arena| Allocator::new(arena, capacity, format));
        let recover = |(slot, writer)| recover_subscriber(end, slot, writer, allocator.as_ref());
        let subscribers: Box<[_]> =
            end.peer_slots().zip(&mut writers).map(recover).collect::<Result<_, _>>()?;
        let latest = segment.map_latest().map(|shared| LatestWriter::new(shared, generation));
        for subscriber in &subscribers {
            subscriber.begin_addressing(latest.as_ref());
        }
        let scratch_capacity =
            if allocator.is_some() { SCRATCH_BESIDE_ARENA } else { writers[0].capacity() };
        let (scratch, _scratch_reader) = lane::Builder::new(scratch_capacity).build()?;
        writers.push(scratch);
        Ok(Self {
            writers: writers.into(),
            _scratch_reader,
            subscribers,
            latest,
            allocator,
            format,
            generation,
        })
    }

    /// Returns true if a payload of `bytes` is to be written in the arena.
    #[inline(always)]
    pub(super) fn is_large(&self, bytes: usize) -> bool {
        bytes > INLINE_LIMIT && self.allocator.is_some()
    }

    /// Returns true if there is room for a payload of `bytes`. If so, it has also decided what each
    /// receiver gets of that payload.
    #[inline]
    pub(super) fn ready(&mut self, bytes: usize, look: Look) -> Result<bool, Corrupt> {
        let is_ready = if self.is_large(bytes) {
            self.ready_in_arena(bytes)?
        } else {
            self.plan_deliveries(self.format.prefix() + bytes, look, None)?
        };
        if !is_ready {
            self.flush();
        }
        Ok(is_ready)
    }

    fn ready_in_arena(&mut self, bytes: usize) -> Result<bool, Corrupt> {
        let allocator = self.allocator();
        let size = allocator.block_size(bytes as u64);
        let backlog_limit = allocator.backlog_limit(size);
        let record_len = Reference::record_len(self.format);
        if !self.plan_deliveries(record_len, Look::Everything, Some(backlog_limit))? {
            return Ok(false);
        }
        if !self.allocator().has_room(size) && !self.make_room(size)? {
            return Ok(false);
        }
        if !self.allocator().is_shared() {
            for subscriber in self.subscribers.iter_mut().filter(|it| it.owner.is_lossy()) {
                subscriber.delivery = Delivery::Misses;
            }
        }
        Ok(true)
    }

    /// Decides what each receiver gets of a record of `len` bytes. A receiver has room for it if
    /// its lane does, and if it holds no more of the arena than `backlog_limit`. Returns false if a
    /// receiver that is not lossy has no room.
    #[inline(always)]
    fn plan_deliveries(
        &mut self,
        len: usize,
        look: Look,
        backlog_limit: Option<u64>,
    ) -> Result<bool, Corrupt> {
        for (subscriber, writer) in self.subscribers.iter_mut().zip(&mut self.writers) {
            let owner = subscriber.refresh(self.latest.as_ref());
            if owner.holder().is_none() {
                subscriber.delivery = Delivery::Absent;
                continue;
            }
            if owner.is_lossy() && subscriber.history.is_cut_off() {
                subscriber.delivery = Delivery::Misses;
                continue;
            }
            // Cutting a receiver off cannot be undone, so that takes the closest look.
            let look = if owner.is_lossy() { Look::Everything } else { look };
            let mut has_room = subscriber.has_room(writer, len, look)?;
            if has_room && let Some(limit) = backlog_limit {
                has_room = subscriber.holds_at_most(limit, writer)?;
            }
            subscriber.delivery = match (has_room, owner.is_lossy()) {
                (true, _) => {
                    Delivery::Receives(Tag::new(self.generation, owner.generation() as u8))
                }
                (false, true) => Delivery::Misses,
                (false, false) => return Ok(false),
            };
        }
        Ok(true)
    }

    /// Finds room for a block of `size`. Returns false if the sender has to wait for a receiver.
    fn make_room(&mut self, size: u64) -> Result<bool, Corrupt> {
        let usage = self.collect_usage()?;
        let allocator = self.allocator();
        if allocator.search(size) {
            return Ok(true);
        }
        if usage.by_reliable && !usage.by_lossy {
            return Ok(false);
        }
        if allocator.grow(size) || allocator.search_reserve(size) {
            return Ok(true);
        }
        // There is no memory left, and only the latest message may still be in the way.
        match &mut self.latest {
            Some(latest) if !usage.by_reliable && !latest.extent().is_empty() => {
                latest.withdraw();
                self.make_room(size)
            }
            _ => Ok(false),
        }
    }

    /// Releases the blocks that have been read, and tells the allocator which are still in use.
    fn collect_usage(&mut self) -> Result<Usage, Corrupt> {
        let (Some(allocator), Some(latest)) = (&mut self.allocator, &self.latest) else {
            return Err(Corrupt::State);
        };
        let mut usage = Usage::default();
        allocator.in_use.clear();
        allocator.in_use.push(latest.extent());
        latest.before_reading_pins();
        for (subscriber, writer) in self.subscribers.iter_mut().zip(&mut self.writers) {
            // Read the slot again, because a receiver that has just joined may already have a pin.
            if subscriber.slot.get().holder().is_none() {
                continue;
            }
            let pin = subscriber.history.pin();
            allocator.in_use.push(pin);
            if subscriber.holds.bytes() != 0 {
                subscriber.holds.release(writer.read_position()?);
            }
            allocator.in_use.extend(subscriber.holds.runs());
            let has_backlog = subscriber.holds.bytes() != 0;
            usage.by_reliable |= has_backlog && !subscriber.owner.is_lossy();
            usage.by_lossy |= !pin.is_empty() || (has_backlog && subscriber.owner.is_lossy());
        }
        allocator.in_use.retain(|extent| !extent.is_empty());
        Ok(usage)
    }

    fn allocator(&mut self) -> &mut Allocator {
        self.allocator.as_mut().expect("only a broadcast with an arena has large payloads")
    }

    /// Call this after `ready` for a small payload. Returns the lane to write the record in, the
    /// record's tag there, and the other places that it goes to.
    #[inline]
    pub(super) fn lend_lane(&mut self) -> (&mut lane::Writer, Tag, Copies<'_>) {
        let recipient = |(index, subscriber): (usize, &Subscriber)| match subscriber.delivery {
            Delivery::Receives(tag) => Some((index, tag)),
            _ => None,
        };
        let first = self.subscribers.iter().enumerate().find_map(recipient);
        let (index, tag) = first.unwrap_or((self.subscribers.len(), Tag(0)));
        let (writer, later_writers) =
            self.writers[index..].split_first_mut().expect("there is a scratch lane");
        let latest = self.latest.as_mut();
        (writer, tag, Copies { subscribers: &self.subscribers, later_writers, latest })
    }

    /// Call this after `ready` for a large payload. Returns the place to write it, which nobody
    /// else touches until it has been published.
    pub(super) fn lend_block(&mut self, bytes: usize) -> Result<NonNull<[u8]>, Corrupt> {
        self.allocator().lend(bytes)
    }

    /// Publishes `payload`, which is the start of the block that was lent.
    pub(super) fn publish_block(&mut self, payload: &[u8], sequence: u64) {
        let allocator = self.allocator();
        let place = allocator.next_payload(payload.len());
        let is_shared = allocator.is_shared();
        let block = allocator.allocate(payload.len());
        let messages = self.format.messages(payload.len());
        // The latest message comes first, so that a receiver that hears of a miss can find it.
        if let Some(latest) = &mut self.latest {
            let offset = self.format.last_message(payload.len());
            let last = Extent { start: place.start + offset as u64, end: place.end };
            latest.set(sequence + messages - 1, &payload[offset..], is_shared.then_some(last));
        }
        let record_len = Reference::record_len(self.format);
        let prefix = self.format.prefix();
        for (subscriber, writer) in self.subscribers.iter_mut().zip(&mut self.writers) {
            subscriber.notify(messages, self.latest.as_ref());
            let Delivery::Receives(tag) = subscriber.delivery else { continue };
            if subscriber.slot.get() != subscriber.owner {
                continue;
            }
            let mut record = writer.try_reserve(record_len).expect("`ready` found room");
            record.set_tag(tag.0);
            // A slot may have been truncated so far that a reference would take up more of the lane.
            if prefix + payload.len() < record_len {
                record.truncate(prefix + payload.len());
                record[..8].copy_from_slice(&sequence.to_ne_bytes());
                record[prefix..].copy_from_slice(payload);
                record.publish();
                continue;
            }
            let reference = Reference::new(sequence, place, subscriber.owner.generation());
            record[..size_of::<Reference>()].copy_from_slice(reference.as_bytes());
            record.publish();
            subscriber.holds.push(block, writer.position());
            if let Some(memory) = &mut subscriber.memory {
                memory.count_large(block.len());
            }
        }
    }

    pub(super) fn flush(&mut self) {
        for writer in &mut self.writers {
            writer.flush();
        }
    }

    /// Returns true if every receiver that is not lossy has released all its messages.
    pub(super) fn is_drained(&mut self) -> Result<bool, Corrupt> {
        self.flush();
        for (subscriber, writer) in self.subscribers.iter().zip(&mut self.writers) {
            let owner = subscriber.slot.get();
            if owner.holder().is_some() && !owner.is_lossy() && !writer.is_drained()? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Who is using the arena, apart from the sender.
#[derive(Default)]
struct Usage {
    /// A receiver that may hold the sender back has unread blocks.
    by_reliable: bool,
    /// A lossy receiver has unread blocks, or some receiver has a pin.
    by_lossy: bool,
}

/// Describes the receiver in `slot`, with the blocks that earlier senders left in its lane.
fn recover_subscriber(
    end: &End,
    slot: usize,
    writer: &mut lane::Writer,
    allocator: Option<&Allocator>,
) -> Result<Subscriber, Error> {
    let segment = end.segment();
    let owner = segment.slot(slot).get();
    let mut holds = Holds::default();
    if let Some(allocator) = allocator
        && owner.holder().is_some()
    {
        let positions = writer.read_position()?..writer.position();
        let unread = segment.records(end.lane_to(slot), positions, |record| {
            let reference = Reference::parse(&record.head)?;
            (reference.receiver == owner.generation()).then_some((reference.payload(), record.end))
        })?;
        for (payload, until) in unread {
            let block = Extent::new(payload.start, allocator.block_size(payload.len()));
            if block.end == u64::MAX {
                return Err(Error::Corrupt("a reference points outside the arena"));
            }
            holds.push(block, until);
        }
    }
    Ok(Subscriber {
        slot: segment.map_slot(slot),
        history: segment.map_history(slot),
        doorbell: end.peer_doorbell(slot).clone(),
        owner,
        holds,
        delivery: Delivery::Absent,
        memory: segment.sparse_lane(end.lane_to(slot), writer),
    })
}
