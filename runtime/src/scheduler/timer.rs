//! A worker's alarm clock. It lets a busy executor notice a tick without reading the time for each
//! tuple, and never waits for anybody.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Condvar, PoisonError},
    thread,
    time::Instant,
};

use super::{Post, Reason};
use crate::sync::Lock;

/// Its thread ends when it is dropped.
pub(crate) struct Clock(Arc<Face>);

#[derive(Default)]
struct Face {
    state: Lock<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// By time, and then by the post's address.
    alarms: BTreeMap<(Instant, usize), Arc<Post>>,
    stopped: bool,
}

/// One executor's alarm.
pub(super) struct Alarm {
    face: Arc<Face>,
    post: Arc<Post>,
    set_for: Option<Instant>,
}

impl Clock {
    pub(crate) fn start() -> io::Result<Self> {
        let face = Arc::new(Face::default());
        let running = face.clone();
        thread::Builder::new().name("eyewall-clock".into()).spawn(move || running.run())?;
        Ok(Self(face))
    }

    pub(super) fn alarm(&self, post: Arc<Post>) -> Alarm {
        Alarm { face: self.0.clone(), post, set_for: None }
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        self.0.state.lock().stopped = true;
        self.0.changed.notify_one();
    }
}

impl Face {
    fn run(&self) {
        let mut state = self.state.lock();
        while !state.stopped {
            let now = Instant::now();
            while let Some(due) = state.alarms.first_entry().filter(|first| first.key().0 <= now) {
                due.remove().raise(Reason::Other);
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
    pub(super) fn set(&mut self, now: Instant, times: impl IntoIterator<Item = Option<Instant>>) {
        let Some(at) = times.into_iter().flatten().min() else { return };
        if self.set_for.is_some_and(|set_for| now < set_for && set_for <= at) {
            return;
        }
        let id = Arc::as_ptr(&self.post).addr();
        let mut state = self.face.state.lock();
        self.set_for.replace(at).and_then(|old| state.alarms.remove(&(old, id)));
        state.alarms.insert((at, id), self.post.clone());
        drop(state);
        self.face.changed.notify_one();
    }
}
