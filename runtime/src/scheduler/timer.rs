//! A worker's timer thread. It interrupts a busy executor when a tick or a timeout is due, so that
//! the executor need not read the clock for each tuple.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Condvar, PoisonError},
    thread,
    time::Instant,
};

use crate::sync::{Interrupts, Lock, Reason};

/// The thread ends when this is dropped.
pub(crate) struct TimerThread(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Lock<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Ordered by time. The address of the executor's interrupts keeps equal times apart.
    alarms: BTreeMap<(Instant, usize), Arc<Interrupts>>,
    stopped: bool,
}

/// One executor's alarm, which raises `Reason::Timer`.
pub(crate) struct Alarm {
    shared: Arc<Shared>,
    interrupts: Arc<Interrupts>,
    set_for: Option<Instant>,
}

impl TimerThread {
    pub(crate) fn start() -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let running = shared.clone();
        thread::Builder::new().name("eyewall-timer".into()).spawn(move || running.run())?;
        Ok(Self(shared))
    }

    pub(crate) fn alarm(&self, interrupts: Arc<Interrupts>) -> Alarm {
        Alarm { shared: self.0.clone(), interrupts, set_for: None }
    }
}

impl Drop for TimerThread {
    fn drop(&mut self) {
        self.0.state.lock().stopped = true;
        self.0.changed.notify_one();
    }
}

impl Shared {
    fn run(&self) {
        let mut state = self.state.lock();
        while !state.stopped {
            let now = Instant::now();
            while let Some(due) = state.alarms.first_entry().filter(|first| first.key().0 <= now) {
                due.remove().raise(Reason::Timer);
            }
            state = match state.alarms.first_key_value().map(|((at, _), _)| *at - now) {
                Some(left) => {
                    self.changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0
                }
                None => self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
            };
        }
    }
}

impl Alarm {
    /// Makes sure that the alarm goes off no later than the first of `times`.
    ///
    /// `now` must have been read after the last `Reason::Timer` was taken. With an older time, an
    /// alarm that has already gone off would look as if it were still set.
    pub(crate) fn set(&mut self, now: Instant, times: impl IntoIterator<Item = Option<Instant>>) {
        let Some(at) = times.into_iter().flatten().min() else { return };
        if self.set_for.is_some_and(|set_for| now < set_for && set_for <= at) {
            return;
        }
        let id = Arc::as_ptr(&self.interrupts).addr();
        let mut state = self.shared.state.lock();
        if let Some(previous) = self.set_for.replace(at) {
            state.alarms.remove(&(previous, id));
        }
        state.alarms.insert((at, id), self.interrupts.clone());
        drop(state);
        self.shared.changed.notify_one();
    }
}
