//! A spout whose tuples a child process makes.

use std::{
    ffi::OsStr,
    fmt,
    io::Write,
    process::Command,
    task::Waker,
    time::{Duration, Instant},
};

use super::{
    child::{CHECK_PERIOD, Child, Death, Grace, Handled},
    framing::END,
    handshake::Details,
    launcher::{self, Launcher},
    message::{Action, Emission},
    outputs::Outputs,
    tuple::JsonTuple,
};
use crate::{Context, Failure, Next, Result, Spout, SpoutOutput, config::keys};

/// How long a child has to answer `activate` or `deactivate` once it has read it. Storm's `storm.js`
/// never does.
const ACTIVATION_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a child has to exit once its input has been closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// The JSON of the id of a command that has none.
const NO_ID: &str = r#""""#;

type Out = SpoutOutput<ShellSpout>;

/// A spout whose tuples a child process makes; see the [module](super).
///
/// Each call waits until the child ends its turn, so where executors share threads, give the spout
/// [its own](crate::Declarer::own_threads). A child that exits with status 0 has ended the spout's
/// input. One that dies in any other way is started again, and hears nothing of its predecessor's
/// messages.
pub struct ShellSpout {
    launcher: Launcher,
    /// This is `None` between a death and the restart, and once the input has ended.
    child: Option<Child>,
    /// The number of children before this one.
    generation: u32,
    outputs: Outputs,
    /// True if the current child has been told `activate`, and not `deactivate` since.
    is_child_active: bool,
    /// This is set while the child owes a `sync`.
    turn: Option<Turn>,
    /// How many turns its children have ended.
    answers: u64,
    /// True if the child has emitted since `next` last returned.
    has_emitted: bool,
    has_input_ended: bool,
    /// True once any message has timed out.
    has_timed_out: bool,
    /// How many messages failed or were emitted too late for anything to be done about them.
    lost: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Ordinary,
    /// One that the child need not answer.
    Activation,
}

/// The id that a [`ShellSpout`]'s child gave a message. It is opaque, and public only because it is
/// that spout's [`Spout::Id`].
#[derive(Debug)]
pub struct MessageId {
    generation: u32,
    json: Box<str>,
}

impl ShellSpout {
    /// Starts the task's child, and waits for its answer to the handshake. `command` is the program
    /// and its arguments, which no shell sees.
    ///
    /// # Errors
    ///
    /// If the child cannot be started, or ends or hangs before it answers. Also if the topology runs
    /// exactly once, since a child cannot be rewound.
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
        if task.is_exactly_once() {
            return Err(
                "a shell spout cannot run exactly once, since the multi-language protocol \
                 cannot rewind its child"
                    .into(),
            );
        }
        // The child speaks only when it is asked, so the spout is polled and never woken.
        let mut launcher = Launcher::new(command, details, task, Waker::noop().clone())?;
        Ok(Self {
            child: Some(launcher.launch_first()?),
            launcher,
            generation: 0,
            outputs: Outputs::new(task),
            is_child_active: false,
            turn: None,
            answers: 0,
            has_emitted: false,
            has_input_ended: false,
            has_timed_out: false,
            lost: 0,
        })
    }

    /// Sends a command, and takes the child's actions until its `sync`. Without `out`, the turn is
    /// left open at the first emit.
    fn take_turn(&mut self, command: &str, id: &str, mut out: Option<&mut Out>) -> Result {
        self.await_sync(out.as_deref_mut())?;
        let Some(child) = self.child.as_mut() else { return Ok(()) };
        write!(child.outbox.bytes, r#"{{"command":"{command}","id":{id}}}"#)?;
        child.outbox.bytes.extend_from_slice(END);
        child.expect_answer(Instant::now());
        child.send()?;
        child.wait(CHECK_PERIOD);
        let is_activation = matches!(command, "activate" | "deactivate");
        self.turn = Some(if is_activation { Turn::Activation } else { Turn::Ordinary });
        self.await_sync(out)
    }

    /// Takes the child's actions until it owes no answer. It reads at least once, so that a `sync`
    /// that came unasked or late is not taken for the end of the next turn.
    fn await_sync(&mut self, mut out: Option<&mut Out>) -> Result {
        let mut read_command_at = None;
        while let Some(child) = &mut self.child {
            let mut handled = Handled::Done;
            child.receive(|action, outbox| {
                match (action, out.as_deref_mut()) {
                    (Action::Sync, _) => {
                        self.turn = None;
                        self.answers += 1;
                    }
                    (Action::Emit(emission), Some(out)) => {
                        emit(&emission, &mut self.outputs, self.generation, outbox, out)?;
                        self.has_emitted = true;
                    }
                    (Action::Emit(_), None) => handled = Handled::Later,
                    (Action::Ack(_) | Action::Fail(_), _) => {
                        return Err("its child sent `ack` or `fail`, as only a bolt does".into());
                    }
                }
                Ok(handled)
            })?;
            child.send()?;
            if handled == Handled::Later {
                break;
            }
            if let Some(death) = child.check(self.turn.is_some()) {
                return self.handle_death(&death);
            }
            if self.turn == Some(Turn::Activation) && !child.has_unread_input() {
                let read_at = *read_command_at.get_or_insert_with(Instant::now);
                self.turn.take_if(|_| read_at.elapsed() >= ACTIVATION_TIMEOUT);
            }
            if self.turn.is_none() && child.has_shaken_hands() {
                break;
            }
            child.wait(CHECK_PERIOD);
        }
        Ok(())
    }

    fn handle_death(&mut self, death: &Death) -> Result {
        let had_shaken_hands = self.child.take().is_some_and(|child| child.has_shaken_hands());
        self.turn = None;
        self.is_child_active = false;
        self.has_input_ended = death.is_clean && had_shaken_hands;
        if self.has_input_ended {
            return Ok(());
        }
        if self.answers == 0 {
            return Err(self.launcher.explain_failed_start(death).into());
        }
        self.generation += 1;
        self.launcher.schedule_restart(death)
    }
}

fn emit(
    emission: &Emission<'_>,
    outputs: &mut Outputs,
    generation: u32,
    outbox: &mut Vec<u8>,
    out: &mut Out,
) -> Result {
    let checked = outputs.check(emission)?;
    let send = |out: &mut Out| match checked.port() {
        Some(port) => checked.emit(out.to(port), outbox),
        None => checked.emit(out.to_default(), outbox),
    };
    match emission.id {
        Some(id) => out.track(MessageId { generation, json: id.get().into() }, send),
        None => send(out),
    }
    Ok(())
}

impl Spout for ShellSpout {
    type Out = JsonTuple<'static>;
    type Id = MessageId;

    fn next(&mut self, out: &mut Out) -> Result<Next> {
        if self.has_input_ended {
            return Ok(Next::Finished);
        }
        if self.child.is_none() {
            if let Some(delay) = self.launcher.restart_at.checked_duration_since(Instant::now()) {
                return Ok(Next::IdleFor(delay));
            }
            match self.launcher.launch() {
                Ok(child) => self.child = Some(child),
                Err(error) => self.handle_death(&Death::unborn(&error))?,
            }
        }
        // The child is activated here and not in `activate`, since it may emit in any turn.
        if !std::mem::replace(&mut self.is_child_active, true) {
            self.take_turn("activate", NO_ID, Some(out))?;
        }
        self.take_turn("next", NO_ID, Some(out))?;
        self.is_child_active &= self.child.is_some();
        Ok(if std::mem::take(&mut self.has_emitted) { Next::Emitted } else { Next::Idle })
    }

    fn ack(&mut self, id: MessageId, out: &mut Out) -> Result {
        if id.generation != self.generation {
            return Ok(());
        }
        self.take_turn("ack", &id.json, Some(out))
    }

    fn fail(&mut self, id: MessageId, why: Failure, out: &mut Out) -> Result {
        // The child is not told why a message failed, so it cannot say this itself.
        if why == Failure::TimedOut && !std::mem::replace(&mut self.has_timed_out, true) {
            self.launcher.warn(&format!(
                "a message has timed out ({}), so a bolt is too slow or does not ack; further \
                 timeouts are only counted",
                keys::TIMEOUT
            ));
        }
        if id.generation != self.generation {
            return Ok(());
        }
        self.await_sync(Some(out))?;
        let answers = self.answers;
        self.take_turn("fail", &id.json, Some(out))?;
        // The child may have exited before it was told, or instead of answering.
        self.lost += u64::from(self.has_input_ended && self.answers == answers);
        Ok(())
    }

    fn deactivate(&mut self) -> Result {
        if !std::mem::take(&mut self.is_child_active) {
            return Ok(());
        }
        self.take_turn("deactivate", NO_ID, None)
    }

    fn close(&mut self) -> Result {
        if let Some(child) = self.child.take() {
            child.dismiss(Grace::InAll(EXIT_TIMEOUT), |action, _| {
                self.lost += u64::from(matches!(action, Action::Emit(_)));
                Ok(Handled::Done)
            })?;
        }
        match self.lost {
            0 => Ok(()),
            lost => Err(format!(
                "the results are incomplete: messages failed after its child had exited, or were \
                 emitted after the drain ({lost} in all)"
            )
            .into()),
        }
    }
}

impl fmt::Debug for ShellSpout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShellSpout").finish_non_exhaustive()
    }
}
