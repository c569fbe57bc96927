//! A bolt whose work a child process does.

use std::{
    ffi::OsStr,
    fmt,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use smallvec::SmallVec;

use super::{
    child::{CHECK_PERIOD, Child, Death, Handled},
    handshake::Details,
    inputs::Inputs,
    launcher::{self, HEARTBEAT_PERIOD, Launcher},
    message::Action,
    outputs::Outputs,
    pipeline::{Pipeline, Tick},
    tuple::{JsonTuple, join_names},
    watcher::WakeUp,
};
use crate::{Bolt, Context, Drain, Flush, Held, Output, Result, Source};

/// With this many tuples ahead of the child, its output is read after naps and not as it comes.
const STREAMING_BACKLOG: usize = 32;
/// How long one call keeps answering a child that waits for task ids after each emit.
const LONGEST_EXCHANGE: Duration = Duration::from_millis(1);
/// The most ticks that a drain adds, to have the child settle what it keeps.
const MAX_EXTRA_TICKS: u32 = 100;
/// How long a drain waits for a child that has never acked, and so perhaps never does.
const WAIT_FOR_FIRST_ACK: Duration = Duration::from_secs(3);
/// How long a child has to exit once its input has been closed, after a drain and otherwise.
const EXIT_TIMEOUT_AFTER_DRAIN: Duration = Duration::from_secs(5);
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

type Out = Output<JsonTuple<'static>>;

/// A bolt whose work a child process does; see the [module](super).
///
/// The child is given some milliseconds of tuples ahead, and may emit, ack and fail at any time. If it
/// dies, the tuples that it has not settled fail and another child is started. If any of those were
/// untracked, the run goes on but ends with an error.
pub struct ShellBolt {
    launcher: Launcher,
    /// This is `None` between a death and the restart, and after the last call.
    child: Option<Child>,
    sources: Vec<SourceStream>,
    work: Work,
    /// The time of the last call that read the clock.
    now: Instant,
    has_input_since_tick: bool,
    extra_ticks: u32,
    /// How many untracked tuples were with children that died.
    lost: usize,
}

/// One of the streams that the bolt subscribes to.
struct SourceStream {
    component: String,
    stream: String,
    /// The JSON of both, for a tuple's message.
    json: String,
    /// The fields that the child was told of, as a tuple holds them.
    names: String,
}

/// The part of a bolt that its child's actions change.
struct Work {
    inputs: Inputs,
    outputs: Outputs,
    pipeline: Pipeline,
    /// True once the child has acked or failed anything, even a tick.
    settles: bool,
    /// True if the child has acked an input since this was last cleared.
    has_acked: bool,
    /// True if the child has been answered with task ids since this was last cleared.
    was_answered: bool,
    /// About when an input last came or was settled.
    changed_at: Instant,
}

impl ShellBolt {
    /// Starts the task's child, and waits until it answers a heartbeat. `command` is the program and
    /// its arguments, which no shell sees.
    ///
    /// # Errors
    ///
    /// If the child cannot be started, or ends or hangs before it answers.
    pub fn open(command: impl IntoIterator<Item: AsRef<OsStr>>, task: &Context) -> Result<Self> {
        Self::from_command(launcher::command(command)?, task)
    }

    /// Like [`open`](Self::open), for a command with an environment or a directory of its own. Its
    /// standard streams and its process group are replaced.
    ///
    /// # Errors
    ///
    /// As for `open`.
    pub fn from_command(command: Command, task: &Context) -> Result<Self> {
        Self::with_details(command, &Details::default(), task)
    }

    pub(crate) fn with_details(
        command: Command,
        details: &Details,
        task: &Context,
    ) -> Result<Self> {
        let mut launcher = Launcher::new(command, details, task, task.waker())?;
        let mut child = launcher.launch_first()?;
        let now = Instant::now();
        let mut work = Work {
            inputs: Inputs::new(launcher.settings.message_timeout),
            outputs: Outputs::new(task),
            pipeline: Pipeline::new(now),
            settles: false,
            has_acked: false,
            was_answered: false,
            changed_at: now,
        };

        // Most libraries run the user's initialization after the handshake, and then answer this.
        work.pipeline.send_batch(work.inputs.new_id(), now, &mut child.outbox);
        let mut has_acted = false;
        while !has_acted {
            child.send()?;
            child.wait(CHECK_PERIOD);
            child.receive(|_, _| {
                has_acted = true;
                Ok(Handled::Later)
            })?;
            if !has_acted && let Some(death) = child.check(true) {
                return Err(launcher.explain_failed_start(&death).into());
            }
        }
        task.waker().wake();
        Ok(Self {
            launcher,
            child: Some(child),
            sources: Vec::new(),
            work,
            now,
            has_input_since_tick: false,
            extra_ticks: 0,
            lost: 0,
        })
    }

    /// Returns the index of a stream in `sources`, which it is added to at its first tuple.
    fn find_source(&mut self, Source { component, stream, .. }: Source<'_>) -> usize {
        let is_it = |known: &SourceStream| known.component == component && known.stream == stream;
        self.sources.iter().position(is_it).unwrap_or_else(|| {
            let streams = self.launcher.task.streams();
            let declared = streams.iter().find(|it| it.component == component && it.name == stream);
            self.sources.push(SourceStream {
                component: component.to_owned(),
                stream: stream.to_owned(),
                json: format!(r#""comp":{},"stream":{}"#, json!(component), json!(stream)),
                names: join_names(declared.map_or(&[], |declared| declared.fields)),
            });
            self.sources.len() - 1
        })
    }

    /// Does all that is due: takes the child's output, gives it more input, and replaces it if it has
    /// died. It leaves a wake-up on order.
    fn serve(&mut self, out: &mut Out) -> Result {
        self.now = Instant::now();
        if self.child.is_none() && self.launcher.restart_at <= self.now {
            match self.launcher.launch() {
                Ok(child) => self.child = Some(child),
                Err(error) => self.handle_death(&Death::unborn(&error), out)?,
            }
        }
        if let Some(child) = &mut self.child {
            let when = self.work.exchange(child, self.now, out)?;
            if std::mem::take(&mut self.work.has_acked) {
                self.launcher.note_progress();
            }
            match child.check(self.work.pipeline.awaits_answer()) {
                Some(death) => self.handle_death(&death, out)?,
                None => child.wake(when),
            }
        }
        self.work.inputs.make_room(self.now, out);
        self.regulate(out);
        Ok(())
    }

    /// Pauses the input while the child has enough, so that the senders wait.
    fn regulate(&self, out: &mut Out) {
        let Work { pipeline, inputs, .. } = &self.work;
        let is_ready = self.child.as_ref().is_some_and(Child::has_shaken_hands);
        if is_ready && !pipeline.is_full() && !inputs.is_full() {
            out.resume_input();
        } else {
            out.pause_input();
        }
        out.set_busy(pipeline.awaits_answer());
    }

    fn handle_death(&mut self, death: &Death, out: &mut Out) -> Result {
        self.child = None;
        self.lost += self.work.inputs.untracked();
        self.work.inputs.fail_all(out);
        self.work.pipeline = Pipeline::new(self.now);
        self.launcher.schedule_restart(death)?;
        let (restart_at, waker) = (self.launcher.restart_at, self.launcher.task.waker());
        thread::Builder::new().name("eyewall-restart".into()).spawn(move || {
            thread::sleep(restart_at.saturating_duration_since(Instant::now()));
            waker.wake();
        })?;
        Ok(())
    }

    /// Sends a tick, unless the child has yet to get through the last. Returns whether it did.
    fn send_tick(&mut self, is_awaited: bool) -> bool {
        let Work { pipeline, inputs, .. } = &mut self.work;
        let child = self.child.as_mut().filter(|child| child.has_shaken_hands());
        let (Some(child), Some(period)) = (child, self.launcher.settings.tick) else {
            return false;
        };
        if pipeline.awaits_tick() {
            return false;
        }
        let now = Instant::now();
        if !pipeline.awaits_answer() {
            child.expect_answer(now);
        }
        let tick = Tick { id: inputs.new_id(), heartbeat_id: inputs.new_id(), period, is_awaited };
        pipeline.send_tick(tick, now, &mut child.outbox);
        // The tuples of the next batch come after this tick.
        self.has_input_since_tick = pipeline.has_queued_tuples();
        true
    }
}

impl Work {
    /// Takes the child's output and gives it more input. Returns when to do so next.
    fn exchange(&mut self, child: &mut Child, now: Instant, out: &mut Out) -> Result<WakeUp> {
        self.was_answered = false;
        loop {
            let was_heard =
                child.receive(|action, outbox| self.handle(action, outbox, now, out))?;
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

    fn send_batch(&mut self, child: &mut Child) {
        let now = Instant::now();
        if !self.pipeline.awaits_answer() {
            child.expect_answer(now);
        }
        self.pipeline.send_batch(self.inputs.new_id(), now, &mut child.outbox);
    }

    fn handle(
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
                self.settles = true;
                if let Some(input) = self.inputs.take(id.get())? {
                    self.changed_at = now;
                    if matches!(action, Action::Ack(_)) {
                        self.has_acked = true;
                        input.ack(out);
                    } else {
                        input.fail(out);
                    }
                }
            }
            Action::Sync => self.pipeline.handle_sync(now),
        }
        Ok(Handled::Done)
    }
}

impl Bolt for ShellBolt {
    type In = JsonTuple<'static>;
    type Out = JsonTuple<'static>;

    fn execute(&mut self, tuple: JsonTuple<'_>, out: &mut Out) -> Result {
        let source = out.source().ok_or("a shell bolt executes only the tuples of its inputs")?;
        let task = source.task;
        let source = self.find_source(source);
        let SourceStream { component, stream, json, names } = &self.sources[source];
        if !names.is_empty() && tuple.names != **names {
            let (fields, declared) =
                (Vec::from_iter(tuple.fields()), Vec::from_iter(names.lines()));
            return Err(format!(
                "{component:?} emitted the fields {fields:?} on the stream {stream:?}, but has \
                 declared {declared:?}"
            )
            .into());
        }
        let work = &mut self.work;
        let id = work.inputs.add(out.keep(), self.now);
        work.pipeline.push(id, json, task.into(), &tuple.values);
        work.changed_at = self.now;
        self.has_input_since_tick = true;
        self.extra_ticks = 0;

        // A child that has work will be heard from, and the tuple goes with the next batch then.
        let is_urgent = !work.pipeline.awaits_answer() || work.pipeline.is_full();
        if is_urgent
            && work.pipeline.can_send_batch()
            && let Some(child) = self.child.as_mut().filter(|child| child.has_shaken_hands())
        {
            work.send_batch(child);
            child.send()?;
            if child.has_unsent_input() {
                child.wake(WakeUp::AfterNap);
            }
        }
        work.inputs.make_room(self.now, out);
        self.regulate(out);
        Ok(())
    }

    fn tick(&mut self, out: &mut Out) -> Result {
        self.send_tick(false);
        self.serve(out)
    }

    fn wake(&mut self, out: &mut Out) -> Result {
        self.serve(out)
    }

    fn flush(&mut self, why: Drain, out: &mut Out) -> Result<Flush> {
        // Every input is kept until the child acks it, so a spout is often at its limit.
        if why == Drain::Stalled {
            return Ok(Flush::Done);
        }
        self.serve(out)?;
        let Work { pipeline, inputs, settles, changed_at, .. } = &self.work;
        if pipeline.backlog() > 0 {
            return Ok(Flush::Pending);
        }

        // The protocol has no flush, but a child that batches acts on ticks.
        let keeps_inputs = inputs.len() > 0;
        let patience =
            if *settles { self.launcher.settings.timeout / 2 } else { WAIT_FOR_FIRST_ACK };
        let may_yet_settle = keeps_inputs && changed_at.elapsed() < patience;
        let wants_tick = self.has_input_since_tick
            || (keeps_inputs && *settles && self.extra_ticks < MAX_EXTRA_TICKS);
        if wants_tick && self.launcher.settings.tick.is_some() && self.child.is_some() {
            self.extra_ticks += u32::from(self.send_tick(true));
            self.serve(out)?;
            return Ok(Flush::Pending);
        }
        Ok(if may_yet_settle { Flush::Pending } else { Flush::Done })
    }

    fn finish(&mut self, _: Drain, out: &mut Out) -> Result {
        // A child that is at work on a tick may still need task ids.
        while let Some(child) = self.child.as_ref().filter(|_| self.work.pipeline.awaits_answer()) {
            child.wait(CHECK_PERIOD);
            self.serve(out)?;
        }
        if let Some(child) = self.child.take() {
            let handle = |action: Action<'_>, outbox: &mut Vec<u8>| {
                self.work.handle(action, outbox, self.now, out)
            };
            child.dismiss(EXIT_TIMEOUT_AFTER_DRAIN, handle)?;
        }
        if self.work.settles && self.work.inputs.len() > 0 {
            let count = self.work.inputs.len();
            let warning =
                format_args!("its child has ended without acking or failing {count} tuples");
            self.launcher.task.report_error(warning);
        }
        out.set_busy(false);
        out.resume_input();
        Ok(())
    }

    fn close(&mut self) -> Result {
        if let Some(child) = self.child.take() {
            child.dismiss(EXIT_TIMEOUT, |_, _| Ok(Handled::Done))?;
        }
        match self.lost {
            0 => Ok(()),
            lost => Err(format!(
                "the results are incomplete: its child died with untracked tuples, which no spout \
                 replays ({lost} in all)"
            )
            .into()),
        }
    }
}

impl fmt::Debug for ShellBolt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShellBolt").finish_non_exhaustive()
    }
}
