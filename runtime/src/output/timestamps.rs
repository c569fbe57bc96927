//! Judges whether a tuple is late, as its task emits it.

use std::sync::Arc;

use super::emitter::Emitter;
use crate::{Tuple, alert::alert, limits, millis::timestamp_error, progress::Timestamp};

/// The user's function that finds the timestamp in a tuple.
pub(crate) type TimestampFn<T> = Arc<dyn Fn(&<T as Tuple>::View<'_>) -> Timestamp + Send + Sync>;

/// A tuple is judged against the newest timestamp of its own task, and not against a watermark that
/// depends on when it was sent. So the verdict depends only on the order of that task's tuples.
pub(crate) struct LatenessJudge<T: Tuple + ?Sized> {
    pub(crate) timestamp: TimestampFn<T>,
    pub(crate) disorder: Timestamp,
    /// The component's name, if nothing takes its late tuples and none has come yet.
    pub(crate) warn_as: Option<Arc<str>>,
}

impl<T: Tuple + ?Sized> LatenessJudge<T> {
    /// Returns `None`, and fails the current call, if the timestamp is out of range.
    #[inline(always)]
    pub(super) fn is_late(&mut self, emitter: &mut Emitter, tuple: &T::View<'_>) -> Option<bool> {
        let time = (self.timestamp)(tuple);
        if !limits::TIMESTAMPS.contains(&time) {
            emitter.refuse(timestamp_error(time));
            return None;
        }
        let metrics = emitter.task_metrics();
        let promised = metrics.time.promised.get().max(time - self.disorder);
        metrics.time.promised.set(promised);
        metrics.time.assigned.add(1);
        let is_late = time < promised;
        if is_late {
            metrics.late.add(1);
            self.warn();
        }
        Some(is_late)
    }

    #[cold]
    fn warn(&mut self) {
        if let Some(component) = self.warn_as.take() {
            alert(&format!(
                "{component:?} has emitted a tuple that is over {} ms behind its newest; late tuples \
                 are counted and dropped, because no bolt subscribes to its `late` stream",
                self.disorder
            ));
        }
    }
}
