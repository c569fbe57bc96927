//! Turns SIGINT and SIGTERM into a stop, and a second signal into an abort.

use std::thread;

use eyewall_shm::__private::SignalListener;
use nix::sys::signal::Signal;

use super::running::Running;
use crate::{RunError, admin::Control, retry::retry_shortage, status::Status, sync::Lock};

/// Catches the two signals for as long as it lives. Afterwards they do what they did before.
pub(crate) struct Signals(SignalListener);

impl Signals {
    pub(crate) fn catch() -> Self {
        Self(SignalListener::start())
    }

    /// Returns whether a signal has arrived, and if so consumes it.
    pub(crate) fn take_pending(&mut self) -> bool {
        self.0.try_next().is_some()
    }

    /// Waits for the end of the run, and passes signals on to it meanwhile.
    pub(crate) fn oversee(self, running: Running) -> Result<Status, RunError> {
        let control = running.control().clone();
        let has_ended = Lock::new(false);
        // The lock lets each attempt to start the thread have a copy of the closure.
        let listener = Lock::new(self.0);
        let next_signal = || listener.lock().next_unless(|| *has_ended.lock());
        thread::scope(|scope| {
            let control = &control;
            let pass_on = move || {
                let Some(first) = next_signal() else { return };
                // A stop may wait for another host, and a second signal must not wait behind it.
                let stop = move || request_stop(control, first);
                if thread::Builder::new().spawn_scoped(scope, stop).is_err() {
                    stop();
                }
                while next_signal().is_some() {
                    let _ = control.abort();
                }
            };
            retry_shortage("start a thread", &mut || false, || {
                thread::Builder::new().name("eyewall-signals".into()).spawn_scoped(scope, pass_on)
            })?;
            let outcome = running.wait();
            *has_ended.lock() = true;
            SignalListener::wake_all();
            outcome
        })
    }
}

/// The response is not needed: the run's outcome says how the stop went.
fn request_stop(control: &Control, signal: Signal) {
    let _ = if signal == Signal::SIGTERM { control.terminate() } else { control.stop() };
}
