//! Measuring what waits in a channel, by walking its lanes.

use std::fs::File;

use crate::{
    Error,
    end::End,
    protocol::{Extent, Owner, SlotHistory},
    receive::Receiver,
    record::{Format, Payload, Reference, Tag, first_word},
    segment::{HUB, Kind, Layout, RawRecord, read_value, scan},
    send::Sender,
    service::Server,
};

/// The messages that have been sent and not yet released.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backlog {
    /// The number of messages. Each typed message of a batch counts.
    pub messages: u64,
    /// The sum of their lengths.
    pub bytes: u64,
}

/// What waits in one lane, or in all the lanes of a hub.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub(super) backlog: Backlog,
    /// Whether there is no room for another message like the largest that waits.
    pub(super) is_full: bool,
}

/// Reads a channel's state from its file, and writes nothing.
pub(super) struct Survey<'a> {
    pub(super) file: &'a File,
    pub(super) layout: &'a Layout,
    pub(super) format: Format,
}

#[derive(Default)]
struct Tally {
    backlog: Backlog,
    arena_bytes: u64,
    /// The length of the longest record, and the size of the largest block in the arena.
    largest: Option<(usize, u64)>,
}

impl Survey<'_> {
    pub(super) fn owner(&self, slot: usize) -> Result<Owner, Error> {
        read_value(self.file, self.layout.slots.at(slot)).map(Owner::from_word)
    }

    pub(super) fn history_word(&self, slot: usize, offset: u64) -> Result<u64, Error> {
        read_value(self.file, self.layout.histories.at(slot) + offset)
    }

    /// Measures the lane of the spoke in `slot`. In a service that is the lane of its requests.
    pub(super) fn spoke(&self, slot: usize) -> Result<Load, Error> {
        let is_broadcast = self.layout.kind() == Kind::OneToMany;
        let receiver = self.owner(slot)?.generation() as u8;
        let mark = self.history_word(slot, SlotHistory::BATCH_MARK_OFFSET)?;
        let unread = scan(self.file, self.layout, slot - 1, |tally: &mut Tally, record| {
            if !is_broadcast || Tag(record.tag).receiver() == receiver {
                self.count(tally, &record, mark);
            }
        })?;
        let Tally { backlog, arena_bytes, largest } = unread.summary;
        let capacity = self.layout.capacity() as u64;
        let is_full = largest
            .is_some_and(|(len, block)| !unread.has_room(len) || arena_bytes + block > capacity);
        Ok(Load { backlog, is_full })
    }

    /// Combines the loads of the `spokes` for their hub. A broadcast's sender is as far ahead as its
    /// slowest receiver is behind, and any other hub has all its lanes to read.
    pub(super) fn combine(&self, spokes: impl IntoIterator<Item = Load>) -> Load {
        let mut total = Load::default();
        for Load { backlog, is_full } in spokes {
            total.is_full |= is_full;
            if self.layout.kind() != Kind::OneToMany {
                total.backlog.messages += backlog.messages;
                total.backlog.bytes += backlog.bytes;
            } else if backlog.messages > total.backlog.messages {
                total.backlog = backlog;
            }
        }
        total
    }

    /// Returns true if the lane of a slot with this `owner` counts towards its hub's load.
    pub(super) fn counts_for_hub(&self, owner: Owner) -> bool {
        self.layout.kind() != Kind::OneToMany || (owner.holder().is_some() && !owner.is_lossy())
    }

    fn count(&self, tally: &mut Tally, record: &RawRecord, mark: u64) {
        let is_broadcast = self.layout.kind() == Kind::OneToMany;
        let reference = Reference::parse(&record.head).filter(|_| is_broadcast);
        let block = reference.map_or(0, |it| it.payload().len().next_multiple_of(Extent::UNIT));
        let bytes = match reference {
            Some(reference) => reference.payload().len(),
            None => record.len.saturating_sub(self.format.prefix()) as u64,
        };
        let messages = self.format.messages(bytes as usize);
        let released = match (tally.largest, first_word(&record.head)) {
            (None, Ok(first)) => SlotHistory::released(mark, record.tag, first, messages),
            _ => 0,
        };
        tally.backlog.messages += messages - released;
        tally.backlog.bytes += bytes - released * self.format.item as u64;
        tally.arena_bytes += block;
        let (longest_record, largest_block) = tally.largest.unwrap_or_default();
        tally.largest = Some((longest_record.max(record.len), largest_block.max(block)));
    }
}

fn backlog_of(end: &End, format: Format) -> Result<Backlog, Error> {
    let segment = end.segment();
    let survey = Survey { file: segment.file(), layout: &segment.layout, format };
    let slot = end.id().slot as usize;
    if slot != HUB {
        return Ok(survey.spoke(slot)?.backlog);
    }
    let counted = end.peer_slots().filter(|&slot| survey.counts_for_hub(segment.slot(slot).get()));
    let loads: Vec<_> = counted.map(|slot| survey.spoke(slot)).collect::<Result<_, _>>()?;
    Ok(survey.combine(loads).backlog)
}

impl<T: Payload + ?Sized> Sender<T> {
    /// Returns what has been sent through this end and not yet released. In a broadcast that is the
    /// backlog of the slowest receiver that is not lossy.
    ///
    /// This walks the backlog with system calls, so it is for sampling and not for each message.
    ///
    /// # Errors
    ///
    /// [`Error::Corrupt`] if a lane is damaged, and [`Error::Io`] if the segment cannot be read.
    pub fn backlog(&self) -> Result<Backlog, Error> {
        backlog_of(&self.end, T::FORMAT)
    }
}

impl<T: Payload + ?Sized> Receiver<T> {
    /// Returns what is waiting for this receiver, from all its senders. What a lossy receiver has
    /// missed does not count.
    ///
    /// ```
    /// let channel = eyewall_shm::Builder::one_to_one().anonymous::<[u8]>()?;
    /// let (mut sender, receiver) = (channel.sender()?, channel.receiver()?);
    /// sender.send(b"one")?;
    /// sender.send(b"three")?;
    /// let backlog = receiver.backlog()?;
    /// assert_eq!((backlog.messages, backlog.bytes), (2, 8));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// This walks the backlog with system calls, so it is for sampling and not for each message.
    ///
    /// # Errors
    ///
    /// The same as for [`Sender::backlog`].
    pub fn backlog(&self) -> Result<Backlog, Error> {
        backlog_of(&self.inbox.end, T::FORMAT)
    }
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Server<Q, R> {
    /// Returns the requests that are waiting for this server. Like [`Sender::backlog`], it is for
    /// sampling.
    ///
    /// # Errors
    ///
    /// The same as for [`Sender::backlog`].
    pub fn backlog(&self) -> Result<Backlog, Error> {
        backlog_of(&self.end, Q::FORMAT)
    }
}
