//! One bolt, called by the test itself.

use std::{fmt, sync::Arc};

use super::bench::Bench;
use crate::{
    Bolt, Output, Port, Result, Tuple,
    executor::{Edge, Notice, Origin, Roots, Signal, Tag, Trees},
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
    bench: Bench,
    signal: Arc<Signal>,
    roots: Roots,
    inputs: u32,
}

impl<B: Bolt> BoltHarness<B> {
    /// Takes the bolt. Its inputs come from task 1 of a component named `test`.
    pub fn new(bolt: B) -> Self {
        let (bench, outlet) = Bench::new(Trees::default());
        let (origin, signal) =
            (Origin { component: 0, stream: "default" }, Arc::<Signal>::default());
        let out = Output::new(
            outlet,
            vec![origin],
            Arc::new([("test".into(), 1..2)]),
            vec![signal.clone()],
        );
        Self { bolt, out, bench, signal, roots: Roots::new(1, 0, usize::MAX, None), inputs: 0 }
    }

    /// Declares a further output.
    #[must_use]
    pub fn port<U: Tuple + ?Sized>(mut self, port: Port<U>) -> Self {
        self.bench.declare(&mut self.out.outlet, port);
        self
    }

    /// The bolt.
    pub fn bolt(&mut self) -> &mut B {
        &mut self.bolt
    }

    /// Calls [`Bolt::execute`].
    ///
    /// # Errors
    ///
    /// Whatever would have failed the task.
    pub fn execute(&mut self, input: <B::In as Tuple>::View<'_>) -> Result {
        self.execute_with(|bolt, out| bolt.execute(input, out))
    }

    /// Executes an input through a handler of the bolt's, which `execute` is to call.
    ///
    /// # Errors
    ///
    /// Whatever would have failed the task.
    pub fn execute_with(
        &mut self,
        execute: impl FnOnce(&mut B, &mut Output<B::Out>) -> Result,
    ) -> Result {
        // Any edge will do that the random ones are not likely to cancel.
        let xor = 0x5bd1_e995_9e37_79b9;
        let edge = Edge { root: self.roots.open(self.inputs, xor), xor };
        self.inputs += 1;
        self.call(|bolt, out| {
            out.input = Some((1, Tag(0)));
            let mut bytes = [0; Edge::SIZE];
            edge.write(&mut bytes);
            out.emitter().begin_input(&[bytes]);
            let result = execute(bolt, out);
            out.input = None;
            if result.is_err() || out.emitter().outbox.fault.is_some() {
                out.emitter().fail_input();
                out.emitter().drop_anchors();
            }
            out.emitter().end_input();
            result
        })
    }

    /// Makes any other call, such as `harness.call(Bolt::tick)`.
    ///
    /// # Errors
    ///
    /// Whatever would have failed the task.
    pub fn call<R>(
        &mut self,
        call: impl FnOnce(&mut B, &mut Output<B::Out>) -> Result<R>,
    ) -> Result<R> {
        let result = call(&mut self.bolt, &mut self.out);
        let (emitter, roots) = (self.out.emitter(), &mut self.roots);
        emitter.flush_acks();
        while let Ok(message) = self.bench.acks.try_recv() {
            let notice = Notice::from_tag(message.tag()).zip(message.first_chunk());
            notice.into_iter().for_each(|(notice, edge)| roots.apply(notice, Edge::read(edge)));
        }
        let abandoned = self.signal.take_abandoned().into_iter();
        abandoned.for_each(|root| roots.apply(Notice::Fail, Edge { root, xor: 0 }));
        self.bench.collect(emitter, result, |edge| roots.apply(Notice::Xor, edge))
    }

    /// What the last call emitted on the default stream.
    pub fn emitted(&self) -> Vec<<B::Out as Tuple>::View<'_>> {
        self.bench.emitted::<B::Out>("default")
    }

    /// What the last call emitted on `port`.
    ///
    /// # Panics
    ///
    /// If it was not [declared](Self::port).
    pub fn emitted_on<U: Tuple + ?Sized>(&self, port: Port<U>) -> Vec<U::View<'_>> {
        self.bench.emitted::<U>(port.name)
    }

    /// The numbers of the inputs that have been acked so far, in order.
    pub fn acked(&self) -> Vec<u32> {
        self.inputs_that(true)
    }

    /// The numbers of the inputs that have failed so far, in order.
    pub fn failed(&self) -> Vec<u32> {
        self.inputs_that(false)
    }

    fn inputs_that(&self, acked: bool) -> Vec<u32> {
        let resolved = self.roots.resolved.iter().filter(|(_, outcome)| outcome.is_ok() == acked);
        let mut inputs: Vec<_> = resolved.map(|(input, _)| *input).collect();
        inputs.sort_unstable();
        inputs
    }

    /// Whether the bolt has [paused](Output::pause_input) its input.
    pub fn is_paused(&self) -> bool {
        self.out.is_paused()
    }
}

impl<B: Bolt> fmt::Debug for BoltHarness<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoltHarness").field("inputs", &self.inputs).finish_non_exhaustive()
    }
}
