//! Gathers runs of small untracked tuples, so that each run is one message.
//!
//! Only executors on shared threads pack. A pack is invisible to its reader until it is closed,
//! which happens at the end of every step. An executor with a thread of its own may block in a
//! call, so its tuples go straight into the lanes, where their readers can find them meanwhile.

use super::{
    lanes::OutLanes,
    target::{DynFill, Fill, Target, copy, once},
};
use crate::record::{PackWriter, Tag};

/// The memory for all packs of one executor. It is meant to stay in the second-level cache.
const TOTAL_BYTES: usize = 128 << 10;

/// What the packer needs to know of an outbound lane.
pub(crate) struct PackedLane {
    /// The number of tasks that take tuples from the lane. It is 0 for a lane that carries acks.
    pub(crate) tasks: usize,
    pub(crate) capacity: usize,
}

/// Holds one pack for each receiving task. A pack has tuples of one sender and one input only, and
/// is closed before any other tuple goes to its task. That keeps each pair of tasks in order.
#[derive(Default)]
pub(crate) struct Packer {
    /// The packs for the tasks of one bolt are next to each other, in the order of the tasks.
    pub(super) packs: Box<[PackWriter]>,
    /// One for each pack.
    receivers: Vec<Receiver>,
    /// For each lane, the index of the pack of its first task.
    first_packs: Vec<u16>,
    /// The packs that may have tuples, each once.
    in_use: Vec<u16>,
    /// True once a tuple has asked for a pack since the last flush. The first goes alone, because at
    /// light load it is the only one.
    has_had_tuple: bool,
}

struct Receiver {
    /// Its tag has only the receiving task.
    target: Target,
    is_in_use: bool,
}

impl Packer {
    /// With so many receiving tasks that each pack would be tiny, the result packs nothing.
    pub(crate) fn new(lanes: &[PackedLane]) -> Self {
        let tasks: usize = lanes.iter().map(|lane| lane.tasks).sum();
        let share = (TOTAL_BYTES / tasks.max(1)).min(PackWriter::MAX_CAPACITY);
        if share < PackWriter::MIN_CAPACITY {
            return Self::default();
        }
        let mut packs = Vec::new();
        let mut receivers = Vec::new();
        let mut first_packs = Vec::new();
        for (index, lane) in lanes.iter().enumerate() {
            first_packs.push(packs.len() as u16);
            for task in 0..lane.tasks {
                packs.push(PackWriter::new(share.min(lane.capacity / 4)));
                let target = Target::new(index as u16, Tag::to_task(0, task));
                receivers.push(Receiver { target, is_in_use: false });
            }
        }
        let in_use = Vec::with_capacity(tasks);
        Self { packs: packs.into(), receivers, first_packs, in_use, has_had_tuple: false }
    }

    /// Returns the index of the pack for the task with this index behind `lane`.
    pub(super) fn index_of(&self, lane: u16, task: usize) -> u16 {
        let first = self.first_packs.get(usize::from(lane));
        first.map_or(Target::NO_PACK, |first| first + task as u16)
    }

    /// Sends an untracked tuple, in a pack if its target has one.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        lanes: &mut OutLanes,
        target: Target,
        len: usize,
        fill: impl Fill,
    ) {
        match self.packs.get_mut(usize::from(target.pack)) {
            Some(pack) if pack.takes(Tag(target.tag).sender(), len) => {
                if let Err(error) = pack.push(len, fill) {
                    lanes.defer_error(error.into());
                }
            }
            Some(_) => self.send_in_new_pack(lanes, target, len, &mut once(fill)),
            None => self.send_alone(lanes, target, len, fill),
        }
    }

    /// Sends a tuple as a message of its own, behind all that are packed.
    #[inline(always)]
    pub(super) fn send_alone(
        &mut self,
        lanes: &mut OutLanes,
        target: Target,
        len: usize,
        fill: impl Fill,
    ) {
        if !self.in_use.is_empty() {
            self.close_all(lanes);
        }
        lanes.send(target, len, fill);
    }

    #[cold]
    fn send_in_new_pack(
        &mut self,
        lanes: &mut OutLanes,
        target: Target,
        len: usize,
        fill: DynFill<'_>,
    ) {
        let is_first = !std::mem::replace(&mut self.has_had_tuple, true);
        if is_first || len > PackWriter::MAX_TUPLE {
            return self.send_alone(lanes, target, len, fill);
        }
        let index = usize::from(target.pack);
        self.close(lanes, index);
        if !std::mem::replace(&mut self.receivers[index].is_in_use, true) {
            self.in_use.push(target.pack);
        }
        self.packs[index].sender = Tag(target.tag).sender();
        if let Err(error) = self.packs[index].push(len, fill) {
            lanes.defer_error(error.into());
        }
    }

    /// Closes the packs at the end of a step.
    #[inline]
    pub(super) fn flush(&mut self, lanes: &mut OutLanes) {
        self.has_had_tuple = false;
        if !self.in_use.is_empty() {
            self.close_all(lanes);
        }
    }

    #[inline(never)]
    pub(super) fn close_all(&mut self, lanes: &mut OutLanes) {
        while let Some(index) = self.in_use.pop().map(usize::from) {
            self.receivers[index].is_in_use = false;
            self.close(lanes, index);
        }
    }

    fn close(&mut self, lanes: &mut OutLanes, index: usize) {
        if self.close_with(index, |target, len, fill| lanes.try_send(target, len, fill)) {
            return;
        }
        // The wait may be long, so the other packs go first if they can.
        for position in 0..self.in_use.len() {
            let other = usize::from(self.in_use[position]);
            self.close_with(other, |target, len, fill| lanes.try_send(target, len, fill));
        }
        self.close_with(index, |target, len, fill| {
            lanes.send_slowly(target, len, fill);
            true
        });
    }

    /// Closes a pack if `send` takes its message, and returns whether it is closed.
    fn close_with(
        &mut self,
        index: usize,
        send: impl FnOnce(Target, usize, DynFill<'_>) -> bool,
    ) -> bool {
        let pack = &self.packs[index];
        let target = self.receivers[index].target.with_tag_bits(pack.sender);
        let is_closed = match pack.tuple_count() {
            0 => true,
            1 => send(target, pack.tuples().len(), &mut copy(pack.tuples())),
            _ => send(target.with_tag_bits(Tag::PACK), pack.message_len(), &mut |message| {
                pack.write_message(message);
                Ok(())
            }),
        };
        if is_closed {
            self.packs[index].clear();
        }
        is_closed
    }
}
