//! Declares what a component does with time.

use std::{sync::Arc, time::Duration};

use super::{declarer::Declarer, stream::Stream};
use crate::{
    Bolt, Port, TimeDomain, Timestamp, Tuple, graph::LATE_STREAM, millis::whole_millis,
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
        let disorder = whole_millis(disorder).inspect_err(|cause| self.refuse(cause));
        let timestamp: TimestampFn<T> = Arc::new(timestamp);
        self.port(Port::<T>::new(LATE_STREAM));
        self.draft.borrow_mut().code[self.id].timestamp = Some(Box::new(timestamp));
        self.edit(|component| component.time.disorder = disorder.ok())
    }

    /// Returns the stream of its late tuples. It must have [`timestamps`](Self::timestamps) by now.
    pub fn late(&self) -> Stream<T> {
        if self.draft.borrow().code[self.id].timestamp.is_none() {
            self.refuse(
                "it has no `late` stream, because it assigns no `timestamps`; late tuples are on \
                 that stream of the component which does",
            );
        }
        self.port(Port::new(LATE_STREAM))
    }
}

impl<B: Bolt<Out = T>, T: Tuple + ?Sized> Declarer<B, T> {
    /// Says that the bolt keeps windows of its own making. The library's [`windows`](crate::windows)
    /// are declared so.
    ///
    /// - In event time, the topology is not built if an input has no watermarks, or if the bolt
    ///   assigns [timestamps](Self::timestamps). In processing time, its streams have no watermarks.
    /// - It goes idle with its sources, even if it holds the watermark back.
    /// - In a run without checkpoints, a spout upstream reports an error at its first failed tuple,
    ///   whose replay the windows might count twice.
    ///
    /// Emit a tuple that is too late for its window on a port whose name begins with `$late`, such as
    /// `$late-input`, and [count](crate::Output::count_late) it. Such a port has no watermarks. The
    /// name `$late` itself is reserved for the [`late`](Self::late) stream.
    pub fn keeps_windows(self, domain: TimeDomain) -> Self {
        self.edit(|component| component.time.windows = Some(domain))
    }
}
