//! What becomes of a tuple that reaches a window bolt after its window has closed.

use eyewall_runtime::{Context, Output, Port, Result, Timestamp, Tuple};

use crate::alert::alert;

/// The name of the port for the late tuples of a window's only input, or of a join's left one.
pub(super) const LATE_INPUT: &str = "$late-input";
pub(super) const LATE_RIGHT_INPUT: &str = "$late-right-input";

pub(super) struct LateTuples {
    task: Context,
    /// The names of the bolt's streams that have a subscriber.
    taken: Vec<&'static str>,
    sources_may_idle: bool,
    has_warned: bool,
}

impl LateTuples {
    pub(super) fn new(task: &Context) -> Self {
        let streams = task.streams().into_iter();
        let taken = streams
            .filter(|stream| stream.component == task.component() && !stream.subscribers.is_empty())
            .map(|stream| stream.name)
            .collect();
        let sources_may_idle = task.config().value("topology.watermark.idle.secs").is_some();
        Self { task: task.clone(), taken, sources_may_idle, has_warned: false }
    }

    /// Counts a tuple, and emits it on `port`. Unless sources may go idle, it shows that a watermark's
    /// promise was broken, so it fails the task if nothing would take it.
    #[cold]
    pub(super) fn send<T: Tuple + ?Sized, U: Tuple + ?Sized>(
        &mut self,
        port: &'static str,
        tuple: T::View<'_>,
        time: Timestamp,
        out: &mut Output<U>,
    ) -> Result {
        out.count_late();
        if self.taken.contains(&port) {
            out.to(Port::<T>::new(port)).emit(tuple);
        } else if !self.sources_may_idle {
            return Err(format!(
                "a tuple with the time {time} came behind the watermark {}, too late for its \
                 window; its time is older than the one that was assigned, or a bolt delayed it \
                 without holding the watermark back, or its source went on after it had finished; \
                 to go on, subscribe to this window's stream of late input",
                self.task.watermark()
            )
            .into());
        } else if !std::mem::replace(&mut self.has_warned, true) {
            alert(&format!(
                "{:?} was sent a tuple after its window had closed, as happens after a source was \
                 idle; such tuples are counted and dropped, because no bolt takes its late input",
                self.task.component()
            ));
        }
        Ok(())
    }
}
