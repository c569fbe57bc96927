//! Turns SIGINT and SIGTERM into a stop, and a second one into an abort.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag, iterator,
};

use super::running::Running;
use crate::{RunError, status::Status, sync::Lock};

/// How many runs catch the signals now, and the flag that gives them their default effect when none
/// does. A handler cannot be taken out again.
static CATCHING: Lock<(usize, Option<Arc<AtomicBool>>)> = Lock::new((0, None));

pub(crate) struct Signals(iterator::Signals);

impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        let signals = iterator::Signals::new([SIGINT, SIGTERM])?;
        let (runs, uncaught) = &mut *CATCHING.lock();
        if uncaught.is_none() {
            let flag = uncaught.insert(Arc::default());
            flag::register_conditional_default(SIGINT, flag.clone())?;
            flag::register_conditional_default(SIGTERM, flag.clone())?;
        }
        *runs += 1;
        // Relaxed: the flag publishes nothing.
        uncaught.iter().for_each(|flag| flag.store(false, Ordering::Relaxed));
        Ok(Self(signals))
    }

    /// Waits for the run's end, and passes signals on to it meanwhile.
    pub(crate) fn oversee(mut self, running: Running) -> Result<Status, RunError> {
        let (control, handle) = (running.control().clone(), self.0.handle());
        let (control, signals) = (&control, &mut self.0);
        // It may wait for another host, and the second signal must not wait behind it.
        let stop = move |signal| {
            drop(if signal == SIGTERM { control.terminate() } else { control.stop() })
        };
        thread::scope(|scope| {
            let pass_on = move || {
                for (count, signal) in signals.forever().enumerate() {
                    if count > 0 {
                        let _ = control.abort();
                    } else if thread::Builder::new()
                        .spawn_scoped(scope, move || stop(signal))
                        .is_err()
                    {
                        stop(signal);
                    }
                }
            };
            let thread = thread::Builder::new().name("eyewall-signals".into());
            thread
                .spawn_scoped(scope, pass_on)
                .map_err(RunError::while_trying_to("start a thread"))?;
            let outcome = running.wait();
            handle.close();
            outcome
        })
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        let (runs, uncaught) = &mut *CATCHING.lock();
        *runs -= 1;
        // Relaxed: the flag publishes nothing.
        uncaught.iter().for_each(|flag| flag.store(*runs == 0, Ordering::Relaxed));
    }
}
