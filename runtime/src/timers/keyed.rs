//! The timers that a bolt sets for its keys.

use std::{collections::VecDeque, convert::Infallible, fmt, hash::Hash};

use serde::{Serialize, de::DeserializeOwned};

use super::schedule::{Schedule, Then};
use crate::{AsKey, Context, KeyPart, KeyedStates, Timestamp, graph::Domain};

/// A bolt's timers: at most one for each key and millisecond.
///
/// Take those that are [due](Self::next_due) in [`Bolt::watermark`](crate::Bolt::watermark) for
/// event time, and in [`Bolt::wake`](crate::Bolt::wake) for processing time. They are saved, moved
/// and split among tasks as [keyed state](crate::KeyedState) is, so use the key of the grouping.
///
/// ```
/// use eyewall_runtime::*;
///
/// /// Emits each sensor that has sent no reading for a minute of event time.
/// struct Silence {
///     deadlines: KeyedState<String, Timestamp>,
///     timers: Timers<String>,
/// }
///
/// impl Bolt for Silence {
///     type In = (&'static str, Timestamp);
///     type Out = str;
///
///     fn execute(&mut self, (sensor, time): (&str, Timestamp), _: &mut Output<str>) -> Result {
///         let deadline = self.deadlines.get_or_insert_with(sensor, || time + 60_000);
///         self.timers.cancel(sensor, *deadline);
///         *deadline = (time + 60_000).max(*deadline);
///         self.timers.set(sensor, *deadline);
///         Ok(())
///     }
///
///     fn watermark(&mut self, watermark: Timestamp, out: &mut Output<str>) -> Result<Timestamp> {
///         while let Some((sensor, _)) = self.timers.next_due(watermark) {
///             self.deadlines.remove(&sensor);
///             out.emit(&sensor);
///         }
///         Ok(watermark)
///     }
///
///     fn keyed_state(&mut self, states: &mut KeyedStates) {
///         states.add("deadlines", &mut self.deadlines);
///         self.timers.add_to(states, "timers");
///     }
/// }
///
/// fn open(task: &Context) -> Silence {
///     Silence { deadlines: KeyedState::new(), timers: Timers::event_time(task) }
/// }
/// ```
pub struct Timers<K> {
    /// Each key's times, in order.
    schedule: Schedule<K, VecDeque<Timestamp>>,
}

impl<K: Clone + Hash + Eq + KeyPart + Serialize + DeserializeOwned> Timers<K> {
    /// Returns timers that are due once the watermark has reached their time.
    ///
    /// At the end of the input all are due, and so is any that is set from then on. A timer that
    /// sets itself again must therefore stop when the watermark is `Timestamp::MAX`.
    pub fn event_time(task: &Context) -> Self {
        Self { schedule: Schedule::new(task, Domain::Event) }
    }

    /// Returns timers on the system's clock, in milliseconds since the Unix epoch. They wake the task.
    ///
    /// Those that came due while the topology was down are due at its start. The end of the input
    /// does not wait for any.
    pub fn processing_time(task: &Context) -> Self {
        Self { schedule: Schedule::new(task, Domain::Processing) }
    }

    /// Has the timers saved under this name. Call it in [`keyed_state`](crate::Bolt::keyed_state).
    pub fn add_to(&mut self, states: &mut KeyedStates, name: &str) {
        self.schedule.add_to(states, name);
    }

    /// Returns the watermark, or the processing time.
    pub fn now(&mut self) -> Timestamp {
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
    }

    /// Cancels a timer, and returns whether it was set.
    pub fn cancel(&mut self, key: impl AsKey<K>, time: Timestamp) -> bool {
        // The key stays until it is due, so that setting a later timer adds nothing to the queue.
        let Some(times) = self.schedule.get_mut(key) else { return false };
        times.binary_search(&time).map(|place| times.remove(place)).is_ok()
    }

    /// Removes the earliest timer whose time is no later than `now`, and returns its key and its time.
    /// Pass the watermark or [`now`](Self::now), and call it until it returns `None`.
    pub fn next_due(&mut self, now: Timestamp) -> Option<(K, Timestamp)> {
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
        due
    }
}

impl<K> fmt::Debug for Timers<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timers").finish_non_exhaustive()
    }
}
