//! One bolt, called by the test itself.

use std::{fmt, sync::Arc};

use super::capture::Capture;
use crate::{
    Bolt, Context, Output, Port, Result, Timestamp, Tuple,
    acking::{Acker, Outcome},
    record::{AckKind, Edge, Tag},
    sync::TaskWaker,
    task::{CurrentInput, SourceStream},
};

/// Runs one bolt in a unit test, with no threads.
///
/// Inputs are tracked, and numbered from 0. What the bolt emits counts as acked at once.
///
/// ```
/// use eyewall_runtime::{testing::BoltHarness, *};
///
/// struct Split;
///
/// impl Bolt for Split {
///     type In = str;
///     type Out = str;
///
///     fn execute(&mut self, line: &str, out: &mut Output<str>) -> Result {
///         line.split(' ').for_each(|word| out.emit(word));
///         Ok(())
///     }
/// }
///
/// let mut split = BoltHarness::new(Split);
/// split.execute("to be")?;
/// assert_eq!(split.emitted(), ["to", "be"]);
/// assert_eq!(split.acked(), [0]);
/// # Ok::<(), BoxError>(())
/// ```
pub struct BoltHarness<B: Bolt> {
    bolt: B,
    out: Output<B::Out>,
    capture: Capture,
    waker: Arc<TaskWaker>,
    acker: Acker,
    inputs: u32,
    outcomes: Vec<Outcome>,
}

impl<B: Bolt> BoltHarness<B> {
    /// Takes the bolt. Its inputs come from task 1 of a component named `test`.
    pub fn new(bolt: B) -> Self {
        let (capture, streams) = Capture::new();
        let source = SourceStream { component: "test".into(), name: "default" };
        let waker = Arc::<TaskWaker>::default();
        let out = Output::new(streams, vec![source], vec![waker.clone()]);
        Self {
            bolt,
            out,
            capture,
            waker,
            acker: Acker::for_one_task(),
            inputs: 0,
            outcomes: Vec::new(),
        }
    }

    /// Declares a further output.
    #[must_use]
    pub fn port<U: Tuple + ?Sized>(mut self, port: Port<U>) -> Self {
        self.capture.declare(&mut self.out.streams, port);
        self
    }

    /// Returns the bolt.
    pub fn bolt(&mut self) -> &mut B {
        &mut self.bolt
    }

    /// Calls [`Bolt::execute`].
    ///
    /// # Errors
    ///
    /// Returns any error that would have failed the task.
    pub fn execute(&mut self, input: <B::In as Tuple>::View<'_>) -> Result {
        self.execute_with(|bolt, out| bolt.execute(input, out))
    }

    /// Executes an input through a handler of the bolt's, which `execute` is to call.
    ///
    /// # Errors
    ///
    /// Returns any error that would have failed the task.
    pub fn execute_with(
        &mut self,
        execute: impl FnOnce(&mut B, &mut Output<B::Out>) -> Result,
    ) -> Result {
        // Any edge will do that the random ones are not likely to cancel.
        let edge = self.acker.open(0, self.inputs, 0x5bd1_e995_9e37_79b9);
        self.inputs += 1;
        self.call(|bolt, out| {
            out.input = Some(CurrentInput { first_task: 1, tag: Tag(0) });
            let mut bytes = [0; Edge::SIZE];
            edge.write(&mut bytes);
            out.emitter().begin_input(&[bytes]);
            let result = execute(bolt, out);
            out.input = None;
            if result.is_err() || out.emitter().lanes.has_error() {
                out.emitter().fail_input();
                out.emitter().clear_anchors();
            }
            out.emitter().end_input();
            result
        })
    }

    /// Sets the watermark of `task`, which the bolt was opened with, and calls [`Bolt::watermark`].
    ///
    /// # Errors
    ///
    /// Returns any error that would have failed the task.
    pub fn watermark(&mut self, task: &Context, watermark: Timestamp) -> Result<Timestamp> {
        task.metrics.time.watermark.set(watermark);
        self.call(|bolt, out| bolt.watermark(watermark, out))
    }

    /// Makes any other call, such as `harness.call(Bolt::tick)`.
    ///
    /// # Errors
    ///
    /// Returns any error that would have failed the task.
    pub fn call<R>(
        &mut self,
        call: impl FnOnce(&mut B, &mut Output<B::Out>) -> Result<R>,
    ) -> Result<R> {
        let result = call(&mut self.bolt, &mut self.out);
        self.out.emitter().flush_acks();
        let acker = &mut self.acker;
        while let Ok(message) = self.capture.acks.try_recv() {
            if let Some((kind, edge)) = AckKind::from_tag(message.tag()).zip(message.first_chunk())
            {
                acker.apply(0, kind, Edge::read(edge));
            }
        }
        for root in self.waker.take_dropped().roots {
            acker.apply(0, AckKind::Fail, Edge::empty(root));
        }
        let ack = |edge| acker.apply(0, AckKind::Xor, edge);
        let result = self.capture.collect(self.out.emitter(), result, ack);
        self.outcomes.append(&mut self.acker.table(0).outcomes);
        result
    }

    /// Returns what the last call emitted on the default stream.
    pub fn emitted(&self) -> Vec<<B::Out as Tuple>::View<'_>> {
        self.capture.emitted::<B::Out>("default")
    }

    /// Returns what the last call emitted on `port`.
    ///
    /// # Panics
    ///
    /// Panics if the port was not [declared](Self::port).
    pub fn emitted_on<U: Tuple + ?Sized>(&self, port: Port<U>) -> Vec<U::View<'_>> {
        self.capture.emitted::<U>(port.name)
    }

    /// Returns the numbers of the inputs that have been acked so far, in order.
    pub fn acked(&self) -> Vec<u32> {
        self.inputs_that(true)
    }

    /// Returns the numbers of the inputs that have failed so far, in order.
    pub fn failed(&self) -> Vec<u32> {
        self.inputs_that(false)
    }

    fn inputs_that(&self, acked: bool) -> Vec<u32> {
        let matching = self.outcomes.iter().filter(|outcome| outcome.failure.is_none() == acked);
        let mut inputs: Vec<_> = matching.map(|outcome| outcome.key).collect();
        inputs.sort_unstable();
        inputs
    }

    /// Returns whether the bolt has [paused](Output::pause_input) its input.
    pub fn is_paused(&self) -> bool {
        self.out.is_paused()
    }
}

impl<B: Bolt> fmt::Debug for BoltHarness<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoltHarness").field("inputs", &self.inputs).finish_non_exhaustive()
    }
}
