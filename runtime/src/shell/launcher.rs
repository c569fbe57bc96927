//! Starts a task's children: the first, and another after each death.

use std::{
    ffi::OsStr,
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    process::Command,
    task::Waker,
    time::{Duration, Instant},
};

use serde_json::Value as Json;

use super::{
    child::{CHECK_PERIOD, Child, Death, Handled},
    framing::END,
    handshake::{Details, handshake},
    process::{Process, Program},
    settings::Settings,
};
use crate::{Context, Result, config::keys};

const FIRST_BACKOFF: Duration = Duration::from_millis(10);
/// The longest pause before a restart. A child that has answered for this long ends a row of deaths.
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
/// An idle bolt gets a heartbeat this often.
pub(super) const HEARTBEAT_PERIOD: Duration = Duration::from_secs(1);

/// Makes a command of a program and its arguments.
pub(super) fn command(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Command> {
    let mut words = words.into_iter();
    let mut command = Command::new(words.next().ok_or("the command has no program")?);
    command.args(words);
    Ok(command)
}

pub(super) struct Launcher {
    pub(super) task: Context,
    pub(super) settings: Settings,
    program: Program,
    /// The command and its directory, for errors.
    description: String,
    /// What to add to the error if the program cannot be started.
    advice: &'static str,
    handshake: Json,
    waker: Waker,
    deaths_in_a_row: usize,
    /// The next child is not started before this.
    pub(super) restart_at: Instant,
}

impl Launcher {
    /// `waker` is woken when a child needs attention.
    pub(super) fn new(
        mut command: Command,
        details: &Details,
        task: &Context,
        waker: Waker,
    ) -> Result<Self> {
        let settings = Settings::new(task.config())?;
        let mut origin = String::new();
        if let (Some(directory), None) = (&settings.directory, command.get_current_dir()) {
            command.current_dir(directory);
            origin = format!(" ({})", keys::SUBPROCESS_DIR);
        }
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let mut description = format!("{:?}", Vec::from_iter(words));
        if let Some(directory) = command.get_current_dir() {
            description += &format!(" in {directory:?}{origin}");
            if !directory.is_dir() {
                return Err(format!("cannot run {description}: there is no such directory").into());
            }
        }
        let is_one_line = command.get_args().len() == 0
            && command.get_program().as_encoded_bytes().contains(&b' ');
        let advice = "; no shell splits a command, so make each word an item of its list";
        Ok(Self {
            advice: if is_one_line { advice } else { "" },
            task: task.clone(),
            settings,
            program: Program::new(command),
            description,
            handshake: handshake(task, details),
            waker,
            deaths_in_a_row: 0,
            restart_at: Instant::now(),
        })
    }

    fn label(&self) -> String {
        format!("{:?} task {}", self.task.component(), self.task.task_id())
    }

    pub(super) fn warn(&self, text: &str) {
        tracing::warn!("{}: {text}", self.label());
    }

    /// Starts a child, and begins to send it the handshake.
    pub(super) fn launch(&mut self) -> Result<Child> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("eyewall-pids-").permissions(Permissions::from_mode(0o700));
        let pid_directory = builder
            .tempdir()
            .map_err(|error| format!("cannot make a directory for its child's pid: {error}"))?;
        self.handshake["pidDir"] = pid_directory.path().to_string_lossy().into();

        let label = self.label();
        let period = HEARTBEAT_PERIOD.min(self.settings.timeout / 4);
        let process = Process::start(&self.program, label.clone(), self.waker.clone(), period)
            .map_err(|error| format!("cannot run {}: {error}{}", self.description, self.advice))?;
        let mut child = Child::new(&self.task, label, &self.settings, process, pid_directory);
        serde_json::to_writer(&mut child.outbox.bytes, &self.handshake)?;
        child.outbox.bytes.extend_from_slice(END);
        child.send()?;
        Ok(child)
    }

    /// Starts the task's first child, and waits for its answer to the handshake.
    pub(super) fn launch_first(&mut self) -> Result<Child> {
        let mut child = self.launch()?;
        loop {
            child.receive(|_, _| Ok(Handled::Later))?;
            if child.has_shaken_hands() {
                return Ok(child);
            }
            if let Some(death) = child.check(true) {
                return Err(self.explain_failed_start(&death).into());
            }
            child.send()?;
            child.wait(CHECK_PERIOD);
        }
    }

    pub(super) fn explain_failed_start(&self, death: &Death) -> String {
        death.explain(&format!(" at the start, as {}", self.description))
    }

    /// Ends a row of deaths, since the current child has done some work.
    pub(super) fn note_progress(&mut self) {
        self.deaths_in_a_row = 0;
    }

    /// Reports a death and sets the time of the restart, or fails if there have been too many.
    pub(super) fn schedule_restart(&mut self, death: &Death) -> Result {
        if death.lifetime >= LONGEST_BACKOFF {
            self.note_progress();
        }
        self.deaths_in_a_row += 1;
        if self.deaths_in_a_row > self.settings.max_restarts {
            let (restarts, key) = (self.settings.max_restarts, keys::SUBPROCESS_MAX_RESTARTS);
            return Err(death
                .explain(&format!(" after {restarts} restarts in a row ({key})"))
                .into());
        }
        let doublings = (self.deaths_in_a_row - 1).min(16);
        let backoff = LONGEST_BACKOFF.min(FIRST_BACKOFF * (1 << doublings));
        self.restart_at = Instant::now() + backoff;
        self.task.report_error(death.explain(&format!(", and is started again in {backoff:?}")));
        // A child that has used up the task's counters must still be restarted.
        if let Ok(restarts) = self.task.counter("child restarts") {
            restarts.add(1);
        }
        Ok(())
    }
}
