//! The bolt that keeps one task's open windows.

use std::{borrow::Borrow, sync::Arc};

use eyewall_runtime::{
    Bolt, Context, Drain, Output, Result, StateRegistry, TimeDomain, Timestamp, Tuple, limits,
    tuple::Owned,
};

use super::{
    by_count::Counted,
    functions::Functions,
    keyed::{KeyedStream, WindowKey},
    late::{LATE_INPUT, LATE_RIGHT_INPUT, LateTuples},
    pane::Panes,
    shape::{Shape, Sliding, TimeShape},
};
use crate::{
    millis::timestamp_error,
    schedule::{Schedule, StateValue, Then},
};

const TRACKED: &str = "a window was sent a tracked tuple, and would count it twice if it were \
    replayed; set `topology.guarantee: exactly-once`, or have the spout emit untracked tuples";

pub(super) struct WindowBolt<T: Tuple + ?Sized, K: WindowKey + ?Sized, A, U: Tuple + ?Sized, Add> {
    input: KeyedStream<T, K>,
    functions: Arc<Functions<K, A, U, Add>>,
    open: OpenWindows<K::Owned, T, A>,
    state_name: String,
    late: LateTuples,
}

enum OpenWindows<K, T: Tuple + ?Sized, A> {
    ByTime(TimeShape, Schedule<K, Panes<A>>),
    ByCount(Sliding, Schedule<K, Counted<T, A>>),
}

impl<T, K, A, U, Add> WindowBolt<T, K, A, U, Add>
where
    T: Tuple + ?Sized,
    K: WindowKey + ?Sized,
    A: StateValue,
    U: Tuple + ?Sized,
    Add: Fn(&mut A, Timestamp, &T::View<'_>) -> Result,
{
    pub(super) fn new(
        task: &Context,
        input: KeyedStream<T, K>,
        shape: Shape,
        functions: Arc<Functions<K, A, U, Add>>,
    ) -> Self {
        let domain = input.domain;
        let open = match shape {
            Shape::Time(shape) => OpenWindows::ByTime(shape, Schedule::new(task, domain)),
            Shape::Count(shape) => OpenWindows::ByCount(shape, Schedule::new(task, domain)),
        };
        let state_name = state_name::<T>(shape, domain, functions.kept_schemas.clone());
        Self { input, functions, open, state_name, late: LateTuples::new(task) }
    }

    /// Takes a tuple of a join's right input.
    #[inline]
    pub(super) fn execute_right<R: Tuple + ?Sized>(
        &mut self,
        input: &KeyedStream<R, K>,
        tuple: R::View<'_>,
        add: impl FnOnce(&mut A, Timestamp, &R::View<'_>) -> Result,
        out: &mut Output<U>,
    ) -> Result {
        let OpenWindows::ByTime(shape, schedule) = &mut self.open else {
            unreachable!("a join by count is refused when the topology is built")
        };
        let now = schedule.now();
        let computed = &mut None;
        let (key, time) = key_and_time(input, &tuple, computed, now, out)?;
        if shape.is_late(time, now) {
            return self.late.send::<R, U>(LATE_RIGHT_INPUT, tuple, time, out);
        }
        schedule.update(
            key,
            #[inline(always)]
            |panes| {
                let (contents, closes) = shape.place(panes, time, &*self.functions.merge);
                add(contents, time, &tuple).map(|()| closes)
            },
        )
    }

    #[inline(never)]
    fn execute_by_count(&mut self, tuple: T::View<'_>, out: &mut Output<U>) -> Result {
        let OpenWindows::ByCount(shape, schedule) = &mut self.open else {
            unreachable!("`execute` takes the tuples of windows by time")
        };
        let now = schedule.now();
        let computed = &mut None;
        let (key, time) = key_and_time(&self.input, &tuple, computed, now, out)?;
        if time < now {
            return self.late.send::<T, U>(LATE_INPUT, tuple, time, out);
        }
        if self.input.domain == TimeDomain::Event {
            return schedule.update(key, |counted| {
                counted.hold(time, Owned::new(&tuple)?);
                Ok(Some(time + 1))
            });
        }
        let mut is_empty = false;
        schedule.update(key, |counted| -> Result<_> {
            count(counted, *shape, &self.functions, key, time, &tuple, out)?;
            is_empty = counted.is_empty();
            Ok(None)
        })?;
        if is_empty {
            schedule.remove(key);
        }
        Ok(())
    }

    /// Emits the windows that are over, or all of them if the input has ended.
    fn close_windows(&mut self, has_ended: bool, out: &mut Output<U>) -> Result {
        let functions = &*self.functions;
        match &mut self.open {
            OpenWindows::ByTime(shape, schedule) => {
                let now = if has_ended { Timestamp::MAX } else { schedule.now() };
                while schedule.visit_next(now, |key, due, panes| {
                    shape.close_first(panes, due, now, &*functions.merge, |window, contents| {
                        (functions.emit)(key.borrow(), window, contents, out)
                    })
                })? {}
            }
            OpenWindows::ByCount(shape, schedule) => {
                let now = if has_ended { Timestamp::MAX } else { schedule.now() };
                while schedule.visit_next(now, |key, _, counted| -> Result<_> {
                    while let Some((time, tuple)) = counted.waiting.pop_front_if(|it| it.0 < now) {
                        count(counted, *shape, functions, key.borrow(), time, &tuple.get(), out)?;
                    }
                    Ok(match counted.waiting.front() {
                        Some((time, _)) => Then::DueAt(time + 1),
                        None if counted.is_empty() => Then::Remove,
                        None => Then::Keep,
                    })
                })? {}
                if has_ended {
                    for (key, mut counted) in schedule.drain() {
                        counted.close(*shape, &*functions.merge, |window, contents| {
                            (functions.emit)(key.borrow(), window, contents, out)
                        })?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Names the saved windows by all that gives them their meaning, so that other windows refuse them.
fn state_name<T: Tuple + ?Sized>(
    shape: Shape,
    domain: TimeDomain,
    kept_schemas: Option<String>,
) -> String {
    let is_event_time = domain == TimeDomain::Event;
    let suffix = if is_event_time { "" } else { " in processing time" };
    // A window by count keeps each tuple until no older one can come.
    let keeps_waiting_tuples = is_event_time && matches!(shape, Shape::Count(_));
    match kept_schemas.or_else(|| keeps_waiting_tuples.then(T::schema)) {
        Some(schemas) => format!("{shape}{suffix}, holding {schemas}"),
        None => format!("{shape}{suffix}"),
    }
}

/// Checks a tuple, and returns its key and its time.
#[inline(always)]
fn key_and_time<'a, T: Tuple + ?Sized, K: WindowKey + ?Sized, U: Tuple + ?Sized>(
    input: &KeyedStream<T, K>,
    tuple: &'a T::View<'_>,
    computed: &'a mut Option<K::Owned>,
    now: Timestamp,
    out: &Output<U>,
) -> Result<(&'a K, Timestamp)> {
    let (key, timestamp) = input.read(tuple, computed);
    let time = if input.domain == TimeDomain::Event { timestamp } else { now };
    if out.is_tracked() {
        Err(TRACKED.into())
    } else if !limits::TIMESTAMPS.contains(&time) {
        Err(timestamp_error(time).into())
    } else {
        Ok((key, time))
    }
}

/// Adds a tuple to a window by count, and emits the window if that fills it.
fn count<T: Tuple + ?Sized, K: ?Sized, A: Default, U: Tuple + ?Sized>(
    counted: &mut Counted<T, A>,
    shape: Sliding,
    functions: &Functions<K, A, U, impl Fn(&mut A, Timestamp, &T::View<'_>) -> Result>,
    key: &K,
    time: Timestamp,
    tuple: &T::View<'_>,
    out: &mut Output<U>,
) -> Result {
    (functions.add)(counted.count(shape, time), time, tuple)?;
    if !counted.is_full(shape) {
        return Ok(());
    }
    counted.close(shape, &*functions.merge, |window, contents| {
        (functions.emit)(key, window, contents, out)
    })
}

impl<T, K, A, U, Add> Bolt for WindowBolt<T, K, A, U, Add>
where
    T: Tuple + ?Sized,
    K: WindowKey + ?Sized,
    A: StateValue,
    U: Tuple + ?Sized,
    Add: Fn(&mut A, Timestamp, &T::View<'_>) -> Result + Send + Sync + 'static,
{
    type In = T;
    type Out = U;

    #[inline(always)]
    fn execute(&mut self, tuple: T::View<'_>, out: &mut Output<U>) -> Result {
        let OpenWindows::ByTime(shape, schedule) = &mut self.open else {
            return self.execute_by_count(tuple, out);
        };
        let now = schedule.now();
        let computed = &mut None;
        let (key, time) = key_and_time(&self.input, &tuple, computed, now, out)?;
        if shape.is_late(time, now) {
            return self.late.send::<T, U>(LATE_INPUT, tuple, time, out);
        }
        schedule.update(
            key,
            #[inline(always)]
            |panes| {
                let (contents, closes) = shape.place(panes, time, &*self.functions.merge);
                (self.functions.add)(contents, time, &tuple).map(|()| closes)
            },
        )
    }

    fn watermark(&mut self, watermark: Timestamp, out: &mut Output<U>) -> Result<Timestamp> {
        let has_ended = watermark == Timestamp::MAX;
        self.close_windows(has_ended, out)?;
        // A session that ends at the watermark is still open, and its result will be a moment older.
        let is_session = matches!(self.open, OpenWindows::ByTime(TimeShape::Session { .. }, _));
        Ok(if is_session && !has_ended { watermark.saturating_sub(1) } else { watermark })
    }

    fn wake(&mut self, out: &mut Output<U>) -> Result {
        self.close_windows(false, out)
    }

    fn finish(&mut self, why: Drain, out: &mut Output<U>) -> Result {
        self.close_windows(why == Drain::EndOfInput, out)
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        match &mut self.open {
            OpenWindows::ByTime(_, schedule) => schedule.add_to(states, &self.state_name),
            OpenWindows::ByCount(_, schedule) => schedule.add_to(states, &self.state_name),
        }
    }
}
