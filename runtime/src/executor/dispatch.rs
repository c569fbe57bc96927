//! Hands the messages of one lane to a bolt's tasks. These are the innermost loops of a bolt.

use std::{mem::ManuallyDrop, sync::Arc};

use eyewall_ring::lane::{Message, Reader};

use super::tasks::Task;
use crate::{
    Bolt, Output, Result, TaskId, Tuple, TupleError,
    input::{InLane, MALFORMED},
    metrics::Cell,
    output::EmitError,
    protocol::Round,
    record::{Edge, Envelope, Pack, Tag},
    sync::Interrupts,
    task::CurrentInput,
    tuple::Private,
};

/// Reads a tuple of a further input, and hands it to the bolt.
pub(crate) type Handler<B> =
    Arc<dyn Fn(&mut B, &[u8], &mut Output<<B as Bolt>::Out>) -> Result + Send + Sync>;

/// How the tuples of one input are handed over.
pub(super) struct InputHandling<B: Bolt> {
    /// `None` stands for `Bolt::execute`.
    pub(super) handler: Option<Handler<B>>,
    /// True if each message is for all of several tasks.
    pub(super) is_broadcast: bool,
}

/// One burst of calls. If a call fails or panics, the burst ends and its tuple counts as consumed.
pub(super) struct Burst<'a, B: Bolt> {
    pub(super) tasks: &'a mut [Task<B>],
    pub(super) inputs: &'a [InputHandling<B>],
    pub(super) out: &'a mut Output<B::Out>,
    pub(super) interrupts: &'a Interrupts,
    pub(super) max_calls: u32,
    pub(super) calls: u32,
    /// The index of a task that was waiting to be rebuilt when an untracked tuple came for it.
    pub(super) dropped_by: Option<usize>,
    /// True if the lane has delivered a watermark.
    pub(super) has_progress: bool,
}

impl<B: Bolt> Burst<'_, B> {
    /// Executes tuples until the lane's batch or the burst ends, or the executor is interrupted.
    pub(super) fn run(&mut self, lane: &mut InLane) -> Result {
        let InLane {
            reader,
            first_task,
            marker,
            calls_made,
            is_blocked,
            progress,
            has_heartbeat,
            ..
        } = lane;
        loop {
            let Some(message) = reader.take() else { return Ok(()) };
            let tag = Tag(message.tag());
            let input = self.inputs.get(tag.input()).filter(|_| tag.target() < self.tasks.len());
            match (Envelope::open(tag, &message), input) {
                (Some(Envelope::Marker(round)), _) => {
                    *marker = round;
                    *is_blocked = Round::is_checkpoint(round);
                    if *is_blocked {
                        return Ok(());
                    }
                }
                (Some(Envelope::Progress { progress: new, is_heartbeat }), _) => {
                    *progress = new;
                    *has_heartbeat |= is_heartbeat;
                    self.has_progress = true;
                }
                (Some(Envelope::Tuple { edges, tuple }), Some(input)) if !input.is_broadcast => {
                    self.begin(*first_task, tag, tag.target(), edges);
                    self.execute(tag.target(), input, tuple)?;
                    drop(message);
                    self.execute_same_tag_run(reader, tag, input)?;
                }
                (Some(_), Some(input)) => {
                    self.execute_in_parts(message, *first_task, input, calls_made)?;
                }
                _ => self.out.emitter().lanes.defer_error(EmitError::Lane(MALFORMED.into())),
            }
            if self.is_over() {
                return Ok(());
            }
        }
    }

    #[inline(always)]
    fn is_over(&self) -> bool {
        self.calls >= self.max_calls || self.interrupts.is_raised()
    }

    #[inline(always)]
    fn begin(&mut self, first_task: TaskId, tag: Tag, task: usize, edges: &[[u8; Edge::SIZE]]) {
        self.out.input = Some(CurrentInput { first_task, tag });
        self.out.emitter().enter(task);
        self.out.emitter().begin_input(edges);
    }

    /// Makes one call for any input and any task, after `begin`.
    #[inline(always)]
    fn execute(&mut self, index: usize, input: &InputHandling<B>, tuple: &[u8]) -> Result {
        self.calls += 1;
        let task = &mut self.tasks[index];
        match (&mut task.instance, &input.handler) {
            (Some(bolt), None) => bolt.execute(B::In::read(tuple)?, self.out)?,
            (Some(bolt), Some(handler)) => handler(bolt, tuple, self.out)?,
            (None, _) => {
                if !self.out.emitter().fail_input() {
                    self.dropped_by = Some(index);
                }
            }
        }
        task.context.metrics.executed.add(1);
        self.out.emitter().end_input();
        Ok(())
    }

    /// Returns the fast path for further tuples of the same sender, input and task as the last.
    #[inline(always)]
    fn fast_path(&mut self, task: usize, input: &InputHandling<B>) -> Option<FastPath<'_, B>> {
        let Task { instance, context, .. } = &mut self.tasks[task];
        Some(FastPath {
            bolt: instance.as_mut().filter(|_| input.handler.is_none())?,
            out: self.out,
            interrupts: self.interrupts,
            executed: &context.metrics.executed,
            max_calls: self.max_calls.saturating_sub(self.calls),
        })
    }

    /// Executes the messages that follow one with this tag, for as long as they have it too.
    #[inline(always)]
    fn execute_same_tag_run(
        &mut self,
        reader: &mut Reader,
        tag: Tag,
        input: &InputHandling<B>,
    ) -> Result {
        // With several tasks, consecutive tuples rarely share a tag, and looking would not pay.
        if self.tasks.len() == 1
            && reader.next_tag() == Some(tag.0)
            && let Some(path) = self.fast_path(0, input)
        {
            self.calls += match tag.kind() {
                Tag::UNTRACKED => path.execute_messages::<0>(reader, tag)?,
                Tag::ONE_ROOT => path.execute_messages::<1>(reader, tag)?,
                _ => 0,
            };
        }
        Ok(())
    }

    /// Carries on with a pack or a broadcast, which stays in its lane until its last call is made.
    #[inline(never)]
    fn execute_in_parts(
        &mut self,
        message: Message<'_>,
        first_task: TaskId,
        input: &InputHandling<B>,
        calls_made: &mut usize,
    ) -> Result {
        // A message that is not dropped stays in its lane, so a failed call loses no other tuple.
        let message = ManuallyDrop::new(message);
        let tag = Tag(message.tag());
        let calls_needed = match Envelope::open(tag, &message) {
            Some(Envelope::Pack(pack)) => {
                self.execute_pack(pack, first_task, tag, input, calls_made)?;
                pack.tuple_count()
            }
            Some(Envelope::Tuple { edges, tuple }) => {
                let tasks = self.tasks.len();
                for task in *calls_made..tasks {
                    *calls_made += 1;
                    self.begin(first_task, tag, task, edges);
                    self.out.emitter().share_input(task, tasks);
                    self.execute(task, input, tuple)?;
                    if self.is_over() {
                        break;
                    }
                }
                tasks
            }
            Some(Envelope::Marker(_) | Envelope::Progress { .. }) | None => 0,
        };
        let message = ManuallyDrop::into_inner(message);
        if *calls_made < calls_needed {
            message.keep();
        } else {
            *calls_made = 0;
        }
        Ok(())
    }

    fn execute_pack(
        &mut self,
        pack: Pack<'_>,
        first_task: TaskId,
        tag: Tag,
        input: &InputHandling<B>,
        calls_made: &mut usize,
    ) -> Result {
        self.begin(first_task, tag, tag.target(), &[]);
        if let Some(path) = self.fast_path(tag.target(), input) {
            let before = *calls_made;
            path.execute_pack(pack, calls_made)?;
            self.calls += (*calls_made - before) as u32;
            return Ok(());
        }
        for tuple in pack.tuples(*calls_made) {
            *calls_made += 1;
            self.begin(first_task, tag, tag.target(), &[]);
            self.execute(tag.target(), input, tuple.ok_or_else(damaged_pack)?)?;
            if self.is_over() {
                break;
            }
        }
        Ok(())
    }
}

/// Calls `Bolt::execute` of one task again and again, with nothing to look up between the calls.
/// Its loops are out of line, so that the bolt's code has the registers to itself.
struct FastPath<'a, B: Bolt> {
    bolt: &'a mut B,
    out: &'a mut Output<B::Out>,
    interrupts: &'a Interrupts,
    executed: &'a Cell,
    max_calls: u32,
}

impl<B: Bolt> FastPath<'_, B> {
    /// Executes the next messages that have this tag and `ROOTS` edges. Returns how many there were.
    #[inline(never)]
    fn execute_messages<const ROOTS: usize>(self, reader: &mut Reader, tag: Tag) -> Result<u32> {
        let mut calls = 0;
        while calls < self.max_calls
            && !self.interrupts.is_raised()
            && let Some(message) = reader.take_tagged(tag.0)
        {
            let Some((edges, tuple)) = message.split_at_checked(ROOTS * Edge::SIZE) else {
                // `Burst::run` reports the malformed message.
                message.keep();
                break;
            };
            self.out.emitter().begin_input(edges.as_chunks().0);
            self.bolt.execute(B::In::read(tuple)?, self.out)?;
            self.executed.add(1);
            if ROOTS > 0 {
                self.out.emitter().end_input();
            }
            calls += 1;
        }
        Ok(calls)
    }

    #[inline(never)]
    fn execute_pack(self, pack: Pack<'_>, calls_made: &mut usize) -> Result {
        let (start, lengths) = pack.lengths(*calls_made);
        let mut bytes = pack.bytes.get(start..).unwrap_or_default();
        // If the pack is not UTF-8, no tuple fits in this text, and each of them fails in turn.
        let mut text = match B::In::__FROM_TEXT {
            Some(_) => eyewall_ring::__private::text(bytes).unwrap_or_default(),
            None => "",
        };
        for len in lengths.take(self.max_calls as usize) {
            *calls_made += 1;
            self.out.emitter().begin_next_untracked_input();
            let tuple = match B::In::__FROM_TEXT {
                Some(from_text) => {
                    let (tuple, rest) = text.split_at_checked(len).ok_or_else(damaged_pack)?;
                    text = rest;
                    from_text(tuple, Private)
                }
                None => B::In::read(bytes.split_off(..len).ok_or_else(damaged_pack)?)?,
            };
            self.bolt.execute(tuple, self.out)?;
            self.executed.add(1);
            if self.interrupts.is_raised() {
                break;
            }
        }
        Ok(())
    }
}

#[cold]
fn damaged_pack() -> TupleError {
    TupleError::new("its pack is damaged")
}
