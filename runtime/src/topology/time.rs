//! Declares what a component does with time.

use std::{sync::Arc, time::Duration};

use super::{declarer::Declarer, stream::Stream};
use crate::{
    BuildError, Port, Timestamp, Tuple,
    graph::{Domain, LATE_STREAM},
    limits,
    output::TimestampFn,
};

impl<C, T: Tuple + ?Sized> Declarer<C, T> {
    /// Puts its default stream in event time, which `timestamp` finds in each tuple.
    ///
    /// A tuple that is more than `disorder` behind the newest that its task has emitted is late. It
    /// is counted, and goes to the [`late`](Self::late) stream instead. So the task can promise that
    /// no tuple will be older than its newest less `disorder`. That is its watermark, which reaches
    /// every bolt downstream and replaces any from upstream.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use eyewall_runtime::{spouts::Lines, *};
    ///
    /// let mut topology = Topology::builder("times");
    /// let lines = topology.spout("lines", Lines::stdin).stream();
    /// let parse = topology.flat_map("parse", &lines, |line, out: &mut Output<Timestamp>| {
    ///     out.emit(line.parse()?);
    ///     Ok(())
    /// });
    /// let parse = parse.timestamps(Duration::from_secs(5), |&time| time);
    /// let (on_time, late) = (parse.stream(), parse.late());
    /// topology.build()?;
    /// # Ok::<(), BuildError>(())
    /// ```
    pub fn timestamps(
        self,
        disorder: Duration,
        timestamp: impl Fn(&T::View<'_>) -> Timestamp + Send + Sync + 'static,
    ) -> Self {
        let disorder = limits::whole_millis(disorder).inspect_err(|cause| self.refuse_time(cause));
        let timestamp: TimestampFn<T> = Arc::new(timestamp);
        self.port(Port::<T>::new(LATE_STREAM));
        self.draft.borrow_mut().code[self.id].timestamp = Some(Box::new(timestamp));
        self.edit(|component| component.time.disorder = disorder.ok())
    }

    /// Returns the stream of its late tuples. It must have [`timestamps`](Self::timestamps) by now.
    pub fn late(&self) -> Stream<T> {
        if self.draft.borrow().code[self.id].timestamp.is_none() {
            self.refuse_time(
                "it has no `late` stream, because it assigns no `timestamps`; late tuples are on \
                 that stream of the component which does",
            );
        }
        self.port(Port::new(LATE_STREAM))
    }

    /// Makes `build` fail with this cause.
    pub(crate) fn refuse_time(&self, cause: &str) {
        let mut draft = self.draft.borrow_mut();
        let component = draft.graph().components[self.id].name.to_string();
        draft.error.get_or_insert(BuildError::BadTime { component, cause: cause.to_owned() });
    }

    pub(crate) fn with_windows(self, domain: Domain) -> Self {
        self.edit(|component| component.time.windows = Some(domain))
    }

    /// Returns the same declarer, with a public type in place of a private bolt's.
    pub(crate) fn standing_for<D>(self) -> Declarer<D, T> {
        Declarer::new(self.draft, self.id)
    }
}
