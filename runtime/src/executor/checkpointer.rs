//! An executor's part in checkpoints, which is the same for spouts and bolts.

use std::{
    collections::VecDeque,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    call::CallError, code::ExecutorParts, context::WorkerCheckpoints, lifecycle::index_of,
    role::Fatal, tasks::TaskSet,
};
use crate::{
    Tuple,
    keyed::TaskSnapshot,
    output::{EmitError, Emitter, Streams},
    protocol::{Report, Round},
    scheduler::{Scheduler, Step},
    state::{Block, Job, JobStep},
};

/// A step encodes state for as long as its other work took, but never for longer than this.
const LONGEST_SLICE: Duration = Duration::from_millis(5);
/// How soon to try again when the disk has fallen behind.
const QUEUE_RETRY: Duration = Duration::from_millis(1);

pub(super) struct Checkpointer {
    shared: Arc<WorkerCheckpoints>,
    scheduler: Rc<Scheduler>,
    /// The last checkpoint whose marker this executor has sent.
    passed: u64,
    /// The last checkpoint that the tasks know to be complete.
    committed: u64,
    /// The snapshots that have blocks left, each with the index of its task.
    snapshots: VecDeque<(usize, TaskSnapshot)>,
    /// What is ready for the writer, and has not fitted into its queue.
    unsent: VecDeque<JobStep>,
}

impl Checkpointer {
    /// Returns `None` if the run takes no checkpoints.
    pub(super) fn new(parts: &ExecutorParts<'_>) -> Option<Self> {
        let shared = parts.context.worker.checkpoints.clone()?;
        parts.scheduler.gate.join(parts.context.interrupts.clone());
        Some(Self {
            committed: shared.restore.as_ref().map_or(0, |restore| restore.manifest.number),
            shared,
            scheduler: parts.scheduler.clone(),
            passed: 0,
            snapshots: VecDeque::new(),
            unsent: VecDeque::new(),
        })
    }

    /// Returns whether the tasks must not be called yet, because they could emit.
    pub(super) fn is_held(&self) -> bool {
        !self.scheduler.gate.is_open_for(self.passed)
    }

    /// Ends the run if a spout emits although the bolts had their last calls in an earlier run.
    pub(super) fn check_input_stays_ended<S>(&self, spouts: &TaskSet<S>) -> Result<(), Fatal> {
        let has_emitted = |index: &usize| spouts.all[*index].context.metrics.emitted.get() > 0;
        if let Some(last) = self.shared.restore.as_ref().filter(|it| it.manifest.input_has_ended)
            && let Some(index) = (0..spouts.len()).find(has_emitted)
        {
            spouts.executor.report(Report::Failed(last.explain_more_input(&spouts.name(index))));
            return Err(Fatal);
        }
        Ok(())
    }

    /// Tells the tasks if a further checkpoint is complete.
    pub(super) fn commit<I>(
        &mut self,
        checkpoint: u64,
        tasks: &mut TaskSet<I>,
        emitter: &mut Emitter,
    ) -> Result<(), Fatal> {
        if checkpoint > self.committed {
            self.committed = checkpoint;
            for index in 0..tasks.len() {
                tasks.call_for_state(index, emitter, |lifecycle, instance, _| {
                    (lifecycle.commit_checkpoint)(instance, checkpoint)
                })?;
            }
        }
        Ok(())
    }

    /// Fixes the state of every task, and puts the round's marker behind all that they have emitted.
    pub(super) fn take<I, T: Tuple + ?Sized>(
        &mut self,
        checkpoint: u64,
        round: &Round,
        tasks: &mut TaskSet<I>,
        streams: &mut Streams<T>,
    ) -> Result<(), Fatal> {
        streams.flush_all();
        tasks.check_lanes(&mut streams.emitter, None)?;
        for index in 0..tasks.len() {
            // Nobody replays a single tuple here, so only a recovery can bring it back.
            if tasks.all[index].context.metrics.failed.get() > 0 {
                let cause = "it failed an input, or dropped one that it had kept";
                tasks.fail(index, CallError::Failed(EmitError::Task(cause.into())))?;
            }
            let was_split = tasks.all[index].was_split;
            let snapshot = tasks.call_for_state(
                index,
                &mut streams.emitter,
                |lifecycle, instance, task| {
                    (lifecycle.prepare_checkpoint)(instance, checkpoint)?;
                    lifecycle.begin_snapshot(instance, task, was_split)
                },
            )?;
            self.snapshots.extend(snapshot.map(|snapshot| (index, snapshot)));
        }
        self.begin_next_file(tasks);

        let context = &tasks.executor;
        context.report(Report::Marked { executor: context.id, round: round.number });
        streams.send_marker(round.number);
        streams.flush_all();
        self.passed = checkpoint;
        self.scheduler.gate.arrive(checkpoint);
        Ok(())
    }

    /// Queues the start of the next snapshot, or the report if there is none.
    fn begin_next_file<I>(&mut self, tasks: &TaskSet<I>) {
        self.unsent.push_back(match self.snapshots.front() {
            Some(&(index, _)) => {
                let task = &tasks.all[index].context;
                let component = task.component().to_owned();
                JobStep::Open { task: task.id, component, index: index_of(task) }
            }
            None => JobStep::Report,
        });
    }

    /// Ends a step that `began` then, and would have had this result. It hands some more blocks to
    /// the writer, and asks for further steps while any are left.
    pub(super) fn end_step<I>(
        &mut self,
        step: Step,
        began: Instant,
        tasks: &mut TaskSet<I>,
        emitter: &mut Emitter,
    ) -> Result<Step, Fatal> {
        if self.snapshots.is_empty() && self.unsent.is_empty() {
            return Ok(step);
        }
        let now = Instant::now();
        let until = now + (now - began).min(LONGEST_SLICE);
        let mut has_encoded = false;
        while self.send_unsent(tasks) {
            let Some((index, snapshot)) = self.snapshots.front_mut() else { return Ok(step) };
            if std::mem::replace(&mut has_encoded, true) && Instant::now() >= until {
                return Ok(Step::Worked);
            }
            let block = tasks.call_for_state(*index, emitter, |lifecycle, instance, _| {
                snapshot.next_block(&mut |states| (lifecycle.keyed_state)(instance, states))
            })?;
            let is_last = matches!(block, Block::End(_));
            self.unsent.push_back(JobStep::Write(block));
            if is_last {
                self.snapshots.pop_front();
                self.begin_next_file(tasks);
            }
        }
        let Step::Idle { waiting, deadline } = step else { return Ok(step) };
        let deadline = deadline.into_iter().chain([now + QUEUE_RETRY]).min();
        Ok(Step::Idle { waiting, deadline })
    }

    /// Returns false if the writer's queue is full.
    fn send_unsent<I>(&mut self, tasks: &TaskSet<I>) -> bool {
        while let Some(step) = self.unsent.pop_front() {
            let job = Job { executor: tasks.executor.id, checkpoint: self.passed, step };
            if let Err(step) = self.shared.writer.try_send(job) {
                self.unsent.push_front(step);
                return false;
            }
        }
        true
    }
}
