//! A bolt whose work a child process does.

use std::{
    ffi::OsStr,
    fmt,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::json;

use super::{
    child::{CHECK_PERIOD, Child, Death, Grace, Handled},
    exchange::Exchange,
    handshake::Details,
    launcher::{self, Launcher},
    message::Action,
    pipeline::{Pipeline, Tick},
    tuple::{JsonTuple, join_names},
    watcher::WakeUp,
    watermark::WatermarkHold,
};
use crate::{Bolt, Context, Drain, Flush, Output, Result, Source, Timestamp, config::keys};

/// The most ticks that a drain adds, to have the child settle what it keeps.
const MAX_EXTRA_TICKS: u32 = 100;
/// How long a child has to exit once its input has been closed, after a drain and otherwise.
const EXIT_TIMEOUT_AFTER_DRAIN: Duration = Duration::from_secs(5);
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// An abort does not wait long for a task, and a child with work left would not exit in time.
const EXIT_TIMEOUT_WITH_WORK_LEFT: Duration = Duration::from_millis(250);

const KILLED_WITHOUT_ACKS: &str = "its child did not exit at the end of its input and was killed, \
    and without acks nothing shows that it had finished";

type Out = Output<JsonTuple<'static>>;

/// A bolt whose work a child process does; see the [module](super).
///
/// The child is given some milliseconds of tuples ahead, and may emit, ack and fail at any time. If it
/// dies, the tuples that it has not settled fail and another child is started. If any of those were
/// untracked, the run goes on but ends with an error. So it does if the child fails an untracked tuple.
/// It must ack the others, unless `topology.subprocess.acks.untracked` is false.
///
/// Declare its [`output_fields`](crate::Declarer::output_fields). Without them its tuples have no
/// field names, and can be read only by position. It [may be slow](Bolt::may_be_slow), so the queues
/// that lead to it are short by default.
///
/// A checkpoint cannot hold what a child has in memory. A topology that runs exactly once therefore
/// refuses the bolt unless it is declared [replaceable](crate::Declarer::replaceable), which is true
/// only of a child that remembers nothing of the tuples that it has acked.
pub struct ShellBolt {
    launcher: Launcher,
    /// This is `None` between a death and the restart, and after the last call.
    child: Option<Child>,
    sources: Vec<SourceStream>,
    exchange: Exchange,
    /// The time of the last call that read the clock.
    now: Instant,
    has_input_since_tick: bool,
    extra_ticks: u32,
    watermark_hold: WatermarkHold,
    /// How many untracked tuples were with children that died.
    lost: usize,
    /// What went wrong as the last child ended, if the results are incomplete because of it.
    bad_end: Option<String>,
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
        let mut exchange = Exchange::new(task, &launcher.settings, now);

        // Most libraries run the user's initialization after the handshake, and then answer this.
        exchange.pipeline.send_batch(exchange.inputs.new_id(), now, &mut child.outbox);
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
            exchange,
            now,
            has_input_since_tick: false,
            extra_ticks: 0,
            watermark_hold: WatermarkHold::new(),
            lost: 0,
            bad_end: None,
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
            let when = self.exchange.run(child, self.now, out)?;
            if std::mem::take(&mut self.exchange.has_acked) {
                self.launcher.note_progress();
            }
            match child.check(self.exchange.pipeline.awaits_answer()) {
                Some(death) => self.handle_death(&death, out)?,
                None => child.wake(when),
            }
        }
        let Exchange { inputs, pipeline, .. } = &mut self.exchange;
        if !self.launcher.settings.acks_untracked {
            inputs.release_untracked(pipeline, out);
        }
        inputs.make_room(pipeline, self.now, out);
        self.regulate(out);
        Ok(())
    }

    /// Pauses the input while the child has enough, so that the senders wait.
    fn regulate(&mut self, out: &mut Out) {
        let is_ready = self.child.as_ref().is_some_and(Child::has_shaken_hands);
        if is_ready && !self.exchange.is_full(self.now) {
            out.resume_input();
        } else {
            out.pause_input();
        }
        out.set_busy(self.exchange.pipeline.awaits_answer() || self.exchange.is_behind);
    }

    fn handle_death(&mut self, death: &Death, out: &mut Out) -> Result {
        self.child = None;
        // No spout replays single tuples then, so all tasks must go back to a checkpoint.
        if self.launcher.task.is_exactly_once() {
            return Err(death.explain("").into());
        }
        self.lost += self.exchange.inputs.untracked();
        self.exchange.inputs.fail_all(out);
        self.exchange.pipeline = Pipeline::new(self.now);
        self.launcher.schedule_restart(death)?;
        self.launcher.task.wake_at(self.launcher.restart_at);
        Ok(())
    }

    /// Says what the child left unacked when it ended. Nothing tells a child that never acks from
    /// one that kept the tuples for a batch, so any untracked ones count as lost.
    fn report_unsettled(&mut self) {
        let Self { exchange: Exchange { inputs, .. }, launcher, .. } = self;
        let count = inputs.len() + inputs.given_up();
        if count == 0 {
            return;
        }
        let mut text = format!("its child has ended with unacked tuples ({count} in all)");
        if launcher.settings.tick.is_none() {
            text += &format!("; if it batches them, it needs {}", keys::TICK);
        }
        if inputs.untracked() + inputs.given_up() == 0 {
            return launcher.task.report_error(text);
        }
        if launcher.settings.acks_untracked {
            let key = keys::SUBPROCESS_ACKS_UNTRACKED;
            text += &format!("; if it is not meant to ack, set {key} to false");
        }
        self.bad_end.get_or_insert(text);
    }

    /// Ends a child that has had no last call, because its task moves or the run is aborted.
    fn dismiss_early(&mut self, child: Child) -> Result {
        let mut discarded = 0_u64;
        let has_work = self.exchange.inputs.len() > 0;
        let timeout = if has_work { EXIT_TIMEOUT_WITH_WORK_LEFT } else { EXIT_TIMEOUT };
        child.dismiss(Grace::InAll(timeout), |action, _| {
            match action {
                Action::Emit(_) => discarded += 1,
                Action::Ack(id) => drop(self.exchange.inputs.take(id.get())?),
                Action::Fail(_) | Action::Sync => {}
            }
            Ok(Handled::Done)
        })?;
        // The task's successor starts from a checkpoint, which has left nothing with the child.
        if self.launcher.task.is_exactly_once() {
            return Ok(());
        }
        if self.exchange.inputs.untracked() + self.exchange.inputs.given_up() > 0 {
            self.report_unsettled();
        }
        if discarded > 0 {
            let text = format!("its child emitted as the task was closed ({discarded} in all)");
            self.bad_end.get_or_insert(text);
        }
        Ok(())
    }

    /// Sends a tick, unless the child has yet to get through the last. Returns whether it did.
    fn send_tick(&mut self, is_awaited: bool) -> bool {
        let Exchange { pipeline, inputs, .. } = &mut self.exchange;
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
        let exchange = &mut self.exchange;
        let id = exchange.inputs.add(out.keep(), self.now);
        exchange.pipeline.push(id, json, task.into(), &tuple.values);
        exchange.changed_at = self.now;
        self.has_input_since_tick = true;
        self.extra_ticks = 0;

        // A child that has work will be heard from, and the tuple goes with the next batch then.
        let is_urgent = !exchange.pipeline.awaits_answer() || exchange.pipeline.is_full();
        if is_urgent
            && exchange.pipeline.can_send_batch()
            && let Some(child) = self.child.as_mut().filter(|child| child.has_shaken_hands())
        {
            exchange.send_batch(child);
            child.send()?;
            if child.has_unsent_input() {
                child.wake(WakeUp::AfterNap);
            }
        }
        exchange.inputs.make_room(&exchange.pipeline, self.now, out);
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

    fn watermark(&mut self, watermark: Timestamp, _: &mut Out) -> Result<Timestamp> {
        let Exchange { inputs, pipeline, .. } = &mut self.exchange;
        // A child may still emit for a tuple just after it has acked it.
        let oldest_id = inputs.oldest_id().into_iter().chain(pipeline.oldest_id()).min();
        Ok(self.watermark_hold.advance(watermark, oldest_id, inputs.next_id()))
    }

    fn flush(&mut self, why: Drain, out: &mut Out) -> Result<Flush> {
        // Every input is kept until the child acks it, so a spout is often at its limit.
        if why == Drain::Stalled {
            return Ok(Flush::Done);
        }
        self.serve(out)?;
        let Exchange { pipeline, inputs, changed_at, .. } = &self.exchange;
        if pipeline.backlog() > 0 {
            return Ok(Flush::Pending);
        }

        // The protocol has no flush, but a child that batches acts on ticks.
        let keeps_inputs = inputs.len() > 0;
        let patience = self.launcher.settings.timeout / 2;
        let may_yet_settle = keeps_inputs && changed_at.elapsed() < patience;
        let wants_tick =
            self.has_input_since_tick || (keeps_inputs && self.extra_ticks < MAX_EXTRA_TICKS);
        if wants_tick && self.launcher.settings.tick.is_some() && self.child.is_some() {
            self.extra_ticks += u32::from(self.send_tick(true));
            self.serve(out)?;
            return Ok(Flush::Pending);
        }
        Ok(if may_yet_settle { Flush::Pending } else { Flush::Done })
    }

    fn finish(&mut self, _: Drain, out: &mut Out) -> Result {
        // A child that is at work on a tick may still need task ids.
        while let Some(child) =
            self.child.as_ref().filter(|_| self.exchange.pipeline.awaits_answer())
        {
            child.wait(CHECK_PERIOD);
            self.serve(out)?;
        }
        if let Some(child) = self.child.take() {
            let handle = |action: Action<'_>, outbox: &mut Vec<u8>| {
                self.exchange.handle(action, outbox, self.now, out)
            };
            let death = child.dismiss(Grace::AfterEachEmit(EXIT_TIMEOUT_AFTER_DRAIN), handle)?;
            self.bad_end = match death {
                // Libraries differ in the status that they exit with at the end of their input.
                Some(death) => {
                    death.is_by_signal.then(|| death.explain(" after the end of its input"))
                }
                None if self.launcher.settings.acks_untracked => None,
                None => Some(KILLED_WITHOUT_ACKS.into()),
            };
        }
        self.report_unsettled();
        out.set_busy(false);
        out.resume_input();
        Ok(())
    }

    fn close(&mut self) -> Result {
        if let Some(child) = self.child.take() {
            self.dismiss_early(child)?;
        }
        let failed = self.exchange.failed_untracked;
        if failed > 0 && !self.launcher.task.is_exactly_once() {
            self.bad_end.get_or_insert(format!(
                "its child failed untracked tuples, which no spout replays ({failed} in all)"
            ));
        }
        let cause = match (self.lost, self.bad_end.take()) {
            (0, None) => return Ok(()),
            (0, Some(cause)) => cause,
            (lost, _) => {
                format!(
                    "its child died with untracked tuples, which no spout replays ({lost} in all)"
                )
            }
        };
        Err(format!("the results are incomplete: {cause}").into())
    }

    fn may_be_slow() -> bool {
        true
    }
}

impl fmt::Debug for ShellBolt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShellBolt").finish_non_exhaustive()
    }
}
