//! Feeds a bolt's child, and carries out its emits, acks and fails.

use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::{
    child::{Child, Handled},
    inputs::Inputs,
    launcher::HEARTBEAT_PERIOD,
    message::Action,
    outputs::Outputs,
    pipeline::Pipeline,
    settings::Settings,
    throttle::Throttle,
    tuple::JsonTuple,
    watcher::WakeUp,
};
use crate::{Context, Held, Output, Result};

/// With this many tuples ahead of the child, its output is read after naps and not as it comes.
const STREAMING_BACKLOG: usize = 32;
/// How long one call keeps answering a child that waits for task ids after each emit.
const LONGEST_EXCHANGE: Duration = Duration::from_millis(1);

type Out = Output<JsonTuple<'static>>;

/// The part of a bolt that its child's actions change.
pub(super) struct Exchange {
    pub(super) inputs: Inputs,
    outputs: Outputs,
    pub(super) pipeline: Pipeline,
    /// This is `None` for a bolt that ticks, since it may keep any number of inputs until a tick.
    throttle: Option<Throttle>,
    /// True if the throttle held the input back when it was last asked.
    pub(super) is_behind: bool,
    /// True if the child has acked an input since this was last cleared.
    pub(super) has_acked: bool,
    /// How many untracked inputs the child has failed.
    pub(super) failed_untracked: u64,
    /// True if the child has been answered with task ids since this was last cleared.
    was_answered: bool,
    /// How many times the child has sent `sync` since the pipeline was last told.
    syncs: usize,
    /// About when an input last came or was settled.
    pub(super) changed_at: Instant,
}

impl Exchange {
    pub(super) fn new(task: &Context, settings: &Settings, now: Instant) -> Self {
        Self {
            inputs: Inputs::new(settings.message_timeout),
            outputs: Outputs::new(task),
            pipeline: Pipeline::new(now),
            throttle: settings.tick.is_none().then(|| Throttle::new(settings.message_timeout, now)),
            is_behind: false,
            has_acked: false,
            failed_untracked: 0,
            was_answered: false,
            syncs: 0,
            changed_at: now,
        }
    }

    /// Takes the child's output and gives it more input. Returns when to do so next.
    pub(super) fn run(&mut self, child: &mut Child, now: Instant, out: &mut Out) -> Result<WakeUp> {
        self.was_answered = false;
        loop {
            let was_heard =
                child.receive(|action, outbox| self.handle(action, outbox, now, out))?;
            for _ in 0..std::mem::take(&mut self.syncs) {
                self.pipeline.handle_sync(child.total_read(), now);
            }
            // A period that ends just before the watcher's would leave out every other heartbeat.
            let needs_heartbeat = self.pipeline.idle_for(now) >= HEARTBEAT_PERIOD * 3 / 4;
            if child.has_shaken_hands() && (self.pipeline.can_send_batch() || needs_heartbeat) {
                self.send_batch(child);
            }
            child.send()?;
            if !self.was_answered {
                let is_streaming = was_heard && self.pipeline.backlog() >= STREAMING_BACKLOG;
                return Ok(if is_streaming { WakeUp::AfterNap } else { WakeUp::OnOutput });
            }
            // Waiting here saves the child two wake-ups of other threads for each emit.
            let goes_on = self.pipeline.awaits_answer() && now.elapsed() < LONGEST_EXCHANGE;
            if !goes_on || !child.wait(LONGEST_EXCHANGE) {
                return Ok(WakeUp::OnOutput);
            }
        }
    }

    /// Returns whether the child has enough tuples for now.
    pub(super) fn is_full(&mut self, now: Instant) -> bool {
        let kept = self.inputs.len().saturating_sub(self.pipeline.backlog());
        self.is_behind = self.throttle.as_mut().is_some_and(|it| it.holds_back(kept, now));
        self.is_behind || self.pipeline.is_full() || self.inputs.is_full()
    }

    pub(super) fn send_batch(&mut self, child: &mut Child) {
        let now = Instant::now();
        if !self.pipeline.awaits_answer() {
            child.expect_answer(now);
        }
        self.pipeline.send_batch(self.inputs.new_id(), now, &mut child.outbox);
    }

    pub(super) fn handle(
        &mut self,
        action: Action<'_>,
        outbox: &mut Vec<u8>,
        now: Instant,
        out: &mut Out,
    ) -> Result<Handled> {
        match action {
            Action::Emit(emission) => {
                let mut anchors = SmallVec::<[&Held; 4]>::new();
                for id in emission.anchors() {
                    anchors.extend(self.inputs.anchor(id)?);
                }
                let checked = self.outputs.check(&emission)?;
                let emit = match checked.port() {
                    Some(port) => out.to(port),
                    None => out.to_default(),
                };
                checked.emit(emit.anchored(anchors), outbox);
                self.was_answered |= emission.needs_task_ids;
            }
            Action::Ack(id) | Action::Fail(id) => {
                if let Some(input) = self.inputs.take(id.get())? {
                    self.changed_at = now;
                    if let Some(throttle) = &mut self.throttle {
                        throttle.note_settled();
                    }
                    if matches!(action, Action::Ack(_)) {
                        self.has_acked = true;
                        input.ack(out);
                    } else {
                        self.failed_untracked += u64::from(!input.is_tracked());
                        input.fail(out);
                    }
                }
            }
            Action::Sync => self.syncs += 1,
        }
        Ok(Handled::Done)
    }
}
