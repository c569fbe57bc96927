//! The timers that a bolt sets for its keys.

use std::{collections::VecDeque, convert::Infallible, fmt, hash::Hash};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    AsKey, Context, KeyPart, Result, StateRegistry, TimeDomain, Timestamp,
    schedule::{Schedule, Then},
};

/// A bolt's timers: at most one for each key and millisecond.
///
/// Take those that are [due](Self::next_due) in [`Bolt::watermark`](crate::Bolt::watermark) for
/// event time, and in [`Bolt::wake`](crate::Bolt::wake) for processing time. If the bolt lists them
/// in [`keyed_state`](crate::Bolt::keyed_state), they are saved, moved and split among tasks as
/// [keyed state](crate::KeyedState) is, so use the key of the grouping.
///
/// ```
/// use eyewall_runtime::*;
///
/// /// Emits each order's id an hour of event time after it was placed.
/// struct Remind(Timers<u64>);
///
/// impl Bolt for Remind {
///     type In = (u64, Timestamp);
///     type Out = u64;
///
///     fn execute(&mut self, (order, time): (u64, Timestamp), _: &mut Output<u64>) -> Result {
///         self.0.set(order, time + 3_600_000);
///         Ok(())
///     }
///
///     fn watermark(&mut self, watermark: Timestamp, out: &mut Output<u64>) -> Result<Timestamp> {
///         while let Some((order, _)) = self.0.next_due() {
///             out.emit(order);
///         }
///         Ok(watermark)
///     }
///
///     fn keyed_state(&mut self, states: &mut StateRegistry) {
///         states.add_timers("reminders", &mut self.0);
///     }
/// }
///
/// let task = testing::context("remind", Config::new());
/// let mut remind = testing::BoltHarness::new(Remind(Timers::event_time(&task)?));
/// remind.execute((7, 1000))?;
/// remind.watermark(&task, 3_601_000)?;
/// assert_eq!(remind.emitted(), [7]);
/// # Ok::<(), BoxError>(())
/// ```
pub struct Timers<K> {
    /// Each key's times, in order.
    schedule: Schedule<K, VecDeque<Timestamp>>,
    task: Context,
    domain: TimeDomain,
    /// The processing time up to which timers are being taken. If the clock were read for each, a
    /// slow timer that sets itself again could keep the task from ever returning.
    taking_until: Option<Timestamp>,
}

impl StateRegistry<'_> {
    /// Has `timers` saved and restored under this name, which no other state of the bolt may have.
    /// Timers that were saved in one kind of time are refused by those in the other.
    pub fn add_timers<K>(&mut self, name: &str, timers: &mut Timers<K>)
    where
        K: Clone + Hash + Eq + KeyPart + Serialize + DeserializeOwned,
    {
        let suffix = if timers.domain == TimeDomain::Event { "" } else { " in processing time" };
        timers.schedule.add_to(self, &format!("{name}{suffix}"));
    }
}

impl<K: Clone + Hash + Eq + KeyPart + Serialize + DeserializeOwned> Timers<K> {
    /// Returns timers that are due once the watermark has reached their time.
    ///
    /// At the end of the input all are due, and so is any that is set from then on. A timer that
    /// sets itself again must therefore stop when the watermark is `Timestamp::MAX`.
    ///
    /// # Errors
    ///
    /// If none of the bolt's inputs has watermarks.
    pub fn event_time(task: &Context) -> Result<Self> {
        // A test's context has no components.
        if let Some(bolt) = task.graph.components.get(task.component) {
            let is_timed = task.graph.time_roles().is_timed;
            if !bolt.inputs.iter().any(|input| task.graph.has_watermarks(input, &is_timed)) {
                return Err(
                    "its timers are in event time, but none of its inputs has watermarks; \
                            declare `timestamps` upstream"
                        .into(),
                );
            }
        }
        Ok(Self::new(task, TimeDomain::Event))
    }

    /// Returns timers on the system's clock, in milliseconds since the Unix epoch. They wake the task.
    ///
    /// Those that came due while the topology was down are due at its start. The end of the input
    /// does not wait for any.
    pub fn processing_time(task: &Context) -> Self {
        Self::new(task, TimeDomain::Processing)
    }

    fn new(task: &Context, domain: TimeDomain) -> Self {
        Self {
            schedule: Schedule::new(task, domain),
            task: task.clone(),
            domain,
            taking_until: None,
        }
    }

    /// Returns the watermark, or the processing time.
    pub fn now(&self) -> Timestamp {
        self.schedule.now()
    }

    /// Sets a timer, unless the key has one for this time already.
    pub fn set(&mut self, key: impl AsKey<K> + Clone, time: Timestamp) {
        let Ok(()) = self.schedule.update::<Infallible>(key, |times| {
            if let Err(place) = times.binary_search(&time) {
                times.insert(place, time);
            }
            Ok(Some(time))
        });
        if self.domain == TimeDomain::Event && time <= self.task.watermark() {
            self.task.metrics.time.set_overdue_timer(true);
        }
    }

    /// Cancels a timer, and returns whether it was set.
    pub fn cancel(&mut self, key: impl AsKey<K> + Clone, time: Timestamp) -> bool {
        let Some(times) = self.schedule.get_mut(key.clone()) else { return false };
        let was_set = times.binary_search(&time).map(|place| times.remove(place)).is_ok();
        if times.is_empty() {
            self.schedule.remove(key);
        }
        was_set
    }

    /// Removes the earliest timer that is due, and returns its key and its time. Call it until it
    /// returns `None`.
    pub fn next_due(&mut self) -> Option<(K, Timestamp)> {
        let now = self.taking_until.take().unwrap_or_else(|| self.now());
        let mut due = None;
        while due.is_none() {
            let Ok(found) = self.schedule.visit_next::<Infallible>(now, |key, time, times| {
                due = times.pop_front_if(|first| *first == time).map(|time| (key.clone(), time));
                Ok(times.front().map_or(Then::Remove, |&next| Then::DueAt(next)))
            });
            if !found {
                break;
            }
        }
        self.taking_until = (due.is_some() && self.domain == TimeDomain::Processing).then_some(now);
        due
    }
}

impl<K> fmt::Debug for Timers<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timers").finish_non_exhaustive()
    }
}
