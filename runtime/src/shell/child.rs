//! The conversation with one child, as far as it is the same for spouts and bolts.

use std::{
    fmt,
    io::{self, ErrorKind},
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    thread,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{
    framing::{Deframer, ProtocolError, quote},
    liveness::{Effort, Liveness},
    message::{Action, Message},
    metrics,
    outbox::Outbox,
    process::Process,
    settings::Settings,
    watcher::WakeUp,
};
use crate::{Context, Result, config::keys};

/// How long a child that has closed its output has to exit before it is killed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// How often a silent child is looked at, while its task waits for it.
pub(super) const CHECK_PERIOD: Duration = Duration::from_millis(50);
/// How many different warnings are given about one child's messages.
const MAX_WARNINGS: usize = 16;

/// What a task does with an action of its child.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Handled {
    Done,
    /// The task cannot emit in this call. The action and all that follow wait for a later one.
    Later,
}

/// How long a child has to exit once its input has been closed.
#[derive(Clone, Copy)]
pub(super) enum Grace {
    InAll(Duration),
    AfterEachEmit(Duration),
}

/// How a child has ended.
pub(super) struct Death {
    /// In words that follow "its child".
    cause: String,
    /// What the child said last, if that may explain its death.
    last_words: Option<String>,
    /// True if it exited with status 0, and had not just reported an error.
    pub(super) is_clean: bool,
    /// True if a signal ended it, and the signal was not this task's.
    pub(super) is_by_signal: bool,
    /// How long after its start it was last heard from.
    pub(super) lifetime: Duration,
}

pub(super) struct Child {
    task: Context,
    /// The name of the task.
    label: String,
    process: Process,
    /// It is removed at the first `sync`, so that a worker that is killed does not leave it behind.
    pid_directory: Option<TempDir>,
    deframer: Deframer,
    pub(super) outbox: Outbox,
    /// The process id that the child answered the handshake with.
    pid: Option<i32>,
    liveness: Liveness,
    started_at: Instant,
    heard_at: Instant,
    exit_checked_at: Instant,
    has_exited: bool,
    has_output_ended: bool,
    /// The last error that the child reported, and when.
    last_error: Option<(String, Instant)>,
    has_synced_since_error: bool,
    warnings: Vec<String>,
}

impl Child {
    pub(super) fn new(
        task: &Context,
        label: String,
        settings: &Settings,
        process: Process,
        pid_directory: TempDir,
    ) -> Self {
        let now = Instant::now();
        Self {
            task: task.clone(),
            label,
            process,
            pid_directory: Some(pid_directory),
            deframer: Deframer::new(settings.max_message),
            outbox: Outbox::default(),
            pid: None,
            liveness: Liveness::new(settings.timeout, now),
            started_at: now,
            heard_at: now,
            exit_checked_at: now,
            has_exited: false,
            has_output_ended: false,
            last_error: None,
            has_synced_since_error: true,
            warnings: Vec::new(),
        }
    }

    pub(super) fn has_shaken_hands(&self) -> bool {
        self.pid.is_some()
    }

    pub(super) fn has_unsent_input(&self) -> bool {
        !self.outbox.is_empty()
    }

    pub(super) fn has_unread_input(&self) -> bool {
        self.has_unsent_input() || self.process.unread_input() > 0
    }

    /// Returns how many bytes of its input the child has read.
    pub(super) fn total_read(&self) -> u64 {
        self.outbox.total_sent().saturating_sub(self.process.unread_input())
    }

    /// Starts the time-out. Call it when the child is asked something and owed no answer before.
    pub(super) fn expect_answer(&mut self, now: Instant) {
        self.liveness.reset(now);
    }

    pub(super) fn wake(&self, when: WakeUp) {
        // Nothing else tells of room in the pipe.
        self.process.wake(if self.has_unsent_input() { WakeUp::AfterNap } else { when });
    }

    /// Waits until the child has written something, or has room for what is unsent. Returns false if
    /// the time ran out.
    pub(super) fn wait(&self, timeout: Duration) -> bool {
        self.process.wait(self.has_unsent_input(), timeout)
    }

    /// Writes as much of the outbox as the pipe takes.
    pub(super) fn send(&mut self) -> Result {
        let sent = match &self.process.stdin {
            Some(stdin) => self.outbox.send_to(stdin),
            None => self.outbox.send_to(io::sink()),
        };
        match sent {
            Err(error) if !is_temporary(error.kind()) => {
                Err(format!("cannot write to its child: {error}").into())
            }
            _ => Ok(()),
        }
    }

    /// Reads once, and gives `handle` each action with the outbox. Returns whether the child was
    /// heard from.
    pub(super) fn receive(
        &mut self,
        mut handle: impl FnMut(Action<'_>, &mut Vec<u8>) -> Result<Handled>,
    ) -> Result<bool> {
        let mut was_heard = false;
        match self.deframer.read_from(&*self.process.stdout) {
            Ok(0) => self.has_output_ended = true,
            Ok(_) => was_heard = true,
            // A process that the child has started may keep the pipe open.
            Err(error) if is_temporary(error.kind()) => self.has_output_ended = self.has_exited,
            Err(error) => return Err(format!("cannot read from its child: {error}").into()),
        }
        while let Some(place) = self.deframer.next_message()? {
            was_heard = true;
            let bytes = self.deframer.bytes(place.clone());
            let mut warning = None;
            match Message::parse(bytes)? {
                Message::Pid(pid) if self.pid.is_none() => self.pid = Some(pid),
                Message::Log { text, level } => log(&self.label, &text, level),
                // Storm's own libraries take the end of their input for an error.
                Message::Error(text) if self.process.stdin.is_none() => {
                    tracing::debug!("{}: {text}", self.label);
                }
                Message::Error(text) => {
                    self.task.report_error(&text);
                    self.last_error = Some((text, Instant::now()));
                    self.has_synced_since_error = false;
                }
                Message::Metric { name, value } => {
                    let refusal = metrics::record(&self.task, &name, value).err();
                    warning = refusal.map(|why| format!("ignoring the metric {name:?}: {why}"));
                }
                Message::Unknown(command) => {
                    warning = Some(format!("ignoring the unknown command {command:?}"));
                }
                Message::Action(action) if self.pid.is_some() => {
                    if matches!(action, Action::Sync) {
                        self.has_synced_since_error = true;
                        self.pid_directory = None;
                    }
                    if handle(action, &mut self.outbox.bytes)? == Handled::Later {
                        self.deframer.put_back(place);
                        break;
                    }
                }
                Message::Pid(_) | Message::Action(_) => {
                    let cause = "a child sends its pid once, before any command".into();
                    return Err(ProtocolError::Malformed { quote: quote(bytes), cause }.into());
                }
            }
            if let Some(warning) = warning
                && self.warnings.len() < MAX_WARNINGS
                && !self.warnings.contains(&warning)
            {
                tracing::warn!("{}: {warning}", self.label);
                self.warnings.push(warning);
            }
        }
        if was_heard {
            // The clock is read only now, since an emit may have waited for room.
            self.heard_at = Instant::now();
            self.liveness.reset(self.heard_at);
        }
        Ok(was_heard)
    }

    /// Returns the child's death if it has ended, or if it `owes_answer` and hangs. Call it after
    /// `receive`, and drop the child if it has died.
    pub(super) fn check(&mut self, owes_answer: bool) -> Option<Death> {
        let now = Instant::now();
        if self.has_output_ended {
            while !self.process.has_exited() && now.elapsed() < EXIT_TIMEOUT {
                thread::sleep(Duration::from_millis(1));
            }
            let cause = "closed its standard output, and was killed".to_owned();
            return Some(self.reap((!self.process.has_exited()).then_some(cause)));
        }
        if now - self.exit_checked_at.max(self.heard_at) >= CHECK_PERIOD {
            self.exit_checked_at = now;
            self.has_exited = self.process.has_exited();
        }
        let owes_answer = (owes_answer || self.pid.is_none()) && !self.has_exited;
        let measure = || Effort {
            processor_time: self.process.processor_time(self.pid),
            bytes_read: self.outbox.total_sent().saturating_sub(self.process.unread_input()),
        };
        if owes_answer && self.liveness.hangs(now, measure) {
            let (silence, key) = (self.liveness.silence(now), keys::SUBPROCESS_TIMEOUT);
            let cause = format!("did not answer for {silence:.1?} ({key}), and was killed");
            return Some(self.reap(Some(cause)));
        }
        None
    }

    /// Closes the child's input, which tells it to exit, and takes its actions until it has. Returns
    /// `None` if the time ran out, and the child was killed.
    pub(super) fn dismiss(
        mut self,
        grace: Grace,
        mut handle: impl FnMut(Action<'_>, &mut Vec<u8>) -> Result<Handled>,
    ) -> Result<Option<Death>> {
        self.process.stdin = None;
        let (Grace::InAll(timeout) | Grace::AfterEachEmit(timeout)) = grace;
        let mut since = Instant::now();
        loop {
            let mut has_emitted = false;
            self.receive(|action, outbox| {
                has_emitted |= matches!(action, Action::Emit(_));
                handle(action, outbox)
            })?;
            self.send()?;
            if let Some(death) = self.check(false) {
                return Ok(Some(death));
            }
            if has_emitted && matches!(grace, Grace::AfterEachEmit(_)) {
                since = Instant::now();
            } else if since.elapsed() > timeout {
                let label = &self.label;
                tracing::warn!(
                    "{label}: killing its child, {timeout:?} after the end of its input"
                );
                return Ok(None);
            }
            self.wait(CHECK_PERIOD);
        }
    }

    /// `cause` is given if the child did not end by itself.
    fn reap(&mut self, cause: Option<String>) -> Death {
        let (status, stderr) = self.process.reap();
        let is_success = cause.is_none() && status.is_some_and(|status| status.success());
        // pystorm reports an exception and then exits. An older error is not the likely cause.
        let error = self.last_error.take().filter(|(_, at)| self.heard_at - *at < EXIT_TIMEOUT);
        let last_words = match error {
            Some((error, _)) => Some(format!("its last error was: {}", last_line(&error))),
            None if stderr.is_empty() => None,
            None => Some(format!("its standard error ended with: {}", stderr.join(" | "))),
        };
        Death {
            is_by_signal: cause.is_none() && status.is_some_and(|status| status.signal().is_some()),
            cause: cause.unwrap_or_else(|| describe(status)),
            last_words,
            is_clean: is_success && self.has_synced_since_error,
            lifetime: self.heard_at - self.started_at,
        }
    }
}

impl Death {
    /// Stands for a child that could not be started again.
    pub(super) fn unborn(error: &dyn fmt::Display) -> Self {
        let cause = format!("could not be replaced: {error}");
        Self {
            cause,
            last_words: None,
            is_clean: false,
            is_by_signal: false,
            lifetime: Duration::ZERO,
        }
    }

    /// Returns the cause, then `consequence`, and then the child's last words.
    pub(super) fn explain(&self, consequence: &str) -> String {
        let last_words = self.last_words.as_ref().map(|words| format!("; {words}"));
        format!("its child {}{consequence}{}", self.cause, last_words.unwrap_or_default())
    }
}

fn is_temporary(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn last_line(text: &str) -> &str {
    text.lines().next_back().unwrap_or_default()
}

fn describe(status: Option<ExitStatus>) -> String {
    let signal = status.and_then(|status| Signal::try_from(status.signal()?).ok());
    match (status.and_then(|status| status.code()), signal) {
        (Some(code), _) => format!("exited with status {code}"),
        (None, Some(signal)) => format!("was killed by {signal}"),
        (None, None) => "ended".to_owned(),
    }
}

fn log(label: &str, text: &str, level: Option<u8>) {
    match level {
        Some(0) => tracing::trace!("{label}: {text}"),
        Some(1) => tracing::debug!("{label}: {text}"),
        Some(3) => tracing::warn!("{label}: {text}"),
        Some(4) => tracing::error!("{label}: {text}"),
        _ => tracing::info!("{label}: {text}"),
    }
}
