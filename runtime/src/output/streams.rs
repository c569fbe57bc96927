//! An executor's output streams, and the emitter that they share.

use std::{
    any::Any,
    time::{Duration, Instant},
};

use super::{
    emitter::Emitter,
    router::{AnyRouter, Router},
};
use crate::{Port, Tuple, progress::Progress, record::Tag, routing::PortMap};

/// The longest that a partial result waits in a combiner, give or take one step.
const MAX_COMBINING_DELAY: Duration = Duration::from_millis(50);

pub(crate) struct Streams<T: Tuple + ?Sized> {
    pub(crate) emitter: Emitter,
    pub(crate) default: Router<T>,
    ports: PortMap<Box<dyn AnyRouter>>,
    combines: bool,
    /// When the combiners must be flushed, if they may hold anything.
    combining_deadline: Option<Instant>,
}

impl<T: Tuple + ?Sized> Streams<T> {
    pub(crate) fn new(emitter: Emitter, default: Router<T>) -> Self {
        let combines = default.combines();
        Self { emitter, default, ports: PortMap::new(), combines, combining_deadline: None }
    }

    pub(crate) fn add_port(&mut self, name: &'static str, router: Box<dyn AnyRouter>) {
        self.combines |= router.combines();
        self.ports.insert(name, router);
    }

    #[inline(always)]
    pub(crate) fn emit(&mut self, tuple: &T::View<'_>) {
        self.default.emit(&mut self.emitter, tuple);
    }

    /// Returns the port's router. If the port was not declared, this fails the current call.
    #[inline]
    pub(crate) fn port<U: Tuple + ?Sized>(
        &mut self,
        port: Port<U>,
    ) -> (&mut Emitter, Option<&mut Router<U>>) {
        let router = self.ports.get_mut(port);
        let router = router.and_then(|router| (&mut **router as &mut dyn Any).downcast_mut());
        if router.is_none() {
            refuse_port(&mut self.emitter, port.name, U::schema);
        }
        (&mut self.emitter, router)
    }

    /// Ends a step: flushes the combiners if it is time to, and returns when it next will be.
    pub(crate) fn flush_due_combiners(&mut self, now: Instant, is_idle: bool) -> Option<Instant> {
        if !self.combines {
            return None;
        }
        let deadline = *self.combining_deadline.get_or_insert(now + MAX_COMBINING_DELAY);
        if deadline <= now || is_idle {
            self.flush_combiners(deadline > now);
        }
        self.combining_deadline
    }

    fn flush_combiners(&mut self, only_urgent: bool) {
        let mut any_left = self.default.flush_combiners(&mut self.emitter, only_urgent);
        for router in self.ports.values_mut() {
            any_left |= router.flush_combiners(&mut self.emitter, only_urgent);
        }
        if !any_left {
            self.combining_deadline = None;
        }
    }

    /// Puts all that has been emitted or acked into the lanes, and waits for room if need be.
    pub(crate) fn flush_all(&mut self) {
        self.flush_combiners(false);
        self.emitter.flush_acks();
        self.emitter.flush();
        self.emitter.lanes.empty_overflow();
    }

    /// Returns how long a tuple may wait in a combiner, if there are any.
    pub(crate) fn combining_delay(&self) -> Option<Duration> {
        self.combines.then_some(MAX_COMBINING_DELAY)
    }

    /// Puts a watermark behind all that has been emitted.
    pub(crate) fn send_progress(&mut self, progress: Progress, is_heartbeat: bool) {
        self.flush_combiners(false);
        let Emitter { packer, lanes, .. } = &mut self.emitter;
        packer.close_all(lanes);
        lanes.send_watermark(Tag::progress(progress.activity, is_heartbeat), progress.watermark);
    }

    /// Puts a round's marker behind all that has been emitted, in every lane.
    pub(crate) fn send_marker(&mut self, round: u64) {
        self.flush_combiners(false);
        self.emitter.send_marker(round);
    }
}

#[cold]
fn refuse_port(emitter: &mut Emitter, name: &str, schema: fn() -> String) {
    let schema = schema();
    emitter.refuse(format!("no stream {name:?} of {schema} was declared; use `Declarer::port`"));
}
