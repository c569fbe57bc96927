//! Sets one component's parallelism, outputs and subscriptions.

use std::{
    any::{Any, TypeId},
    cell::RefCell,
    fmt,
    marker::PhantomData,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use super::{draft::Draft, stream::Stream};
use crate::{
    Bolt, BuildError, Grouping, Key, KeyPart, OnFailure, Output, Port, Result, Spout, Tuple,
    config::{Value, keys},
    executor::{Handler, InputCode},
    graph::{Component, Input, OutputStream},
    ids::ComponentId,
    output::Router,
};

/// Declares the component `C`, whose default stream carries `T`.
///
/// ```
/// # use eyewall_runtime::{spouts::Lines, *};
/// # struct Parse;
/// # impl Bolt for Parse {
/// #     type In = str;
/// #     type Out = u64;
/// #     fn execute(&mut self, _: &str, _: &mut Output<u64>) -> Result { Ok(()) }
/// # }
/// const MALFORMED: Port<str> = Port::new("malformed");
///
/// let mut topology = Topology::builder("numbers");
/// let lines = topology.spout("lines", Lines::stdin).stream();
/// let parse = topology.bolt("parse", |_| Parse).executors(2).tasks(8).shuffle(&lines);
/// let (numbers, malformed) = (parse.stream(), parse.port(MALFORMED));
/// topology.build()?;
/// # Ok::<(), BuildError>(())
/// ```
///
/// # Panics
///
/// Its methods panic once the topology has been built.
pub struct Declarer<C, T: ?Sized> {
    pub(super) draft: Rc<RefCell<Draft>>,
    pub(super) id: ComponentId,
    types: PhantomData<fn(C, &T)>,
}

/// Declares a spout.
pub type SpoutDeclarer<S> = Declarer<S, <S as Spout>::Out>;
/// Declares a bolt.
pub type BoltDeclarer<B> = Declarer<B, <B as Bolt>::Out>;

impl<C, T: Tuple + ?Sized> Declarer<C, T> {
    pub(super) fn new(draft: Rc<RefCell<Draft>>, id: ComponentId) -> Self {
        Self { draft, id, types: PhantomData }
    }

    pub(super) fn edit(self, edit: impl FnOnce(&mut Component)) -> Self {
        edit(&mut self.draft.borrow_mut().graph().components[self.id]);
        self
    }

    /// Sets the number of executors that run its tasks: 1 by default. A rebalance can change it.
    /// Each executor is a thread, unless `topology.worker.threads` has them share threads.
    pub fn executors(self, executors: usize) -> Self {
        self.edit(|component| component.executors = Some(executors))
    }

    /// Sets the number of instances, which never changes: one for each executor by default.
    pub fn tasks(self, tasks: usize) -> Self {
        self.edit(|component| component.tasks = Some(tasks))
    }

    /// Overrides a configuration key for this component alone. It is checked when the topology starts.
    pub fn config(self, key: &str, value: impl Into<Value>) -> Self {
        self.edit(|Component { name, overrides, .. }| {
            let place = Some(format!("component {name:?}"));
            *overrides = std::mem::take(overrides).set_at(place, key, value.into());
        })
    }

    /// Like `config`, for keys that know where they were set.
    #[cfg(feature = "cli")]
    pub(crate) fn merge_config(self, config: crate::Config) -> Self {
        self.edit(|Component { overrides, .. }| {
            *overrides = std::mem::take(overrides).merge(config)
        })
    }

    /// Gives each of its executors a thread of its own, also where `topology.worker.threads` has the
    /// others share theirs. Ask for that if its calls block, or take longer than a few milliseconds.
    pub fn own_threads(self) -> Self {
        self.config(keys::OWN_THREADS, true)
    }

    /// Calls each task's `tick` this often: a millisecond or more.
    pub fn tick(self, period: Duration) -> Self {
        self.config(keys::TICK, period.as_secs_f64())
    }

    /// Sets what happens when one of its tasks panics or returns an error. [`OnFailure::Rebuild`] is only
    /// for a component that is [replaceable](Self::replaceable).
    pub fn on_failure(self, policy: OnFailure) -> Self {
        self.edit(|component| component.on_failure = policy)
    }

    /// Says that a new instance can take over from a lost one with nothing missing, because it
    /// keeps no state in memory that a replay would not bring back. A bolt with no fields always can.
    ///
    /// A run in which a worker died with any other task ends with
    /// [`RunError::Lost`](crate::RunError::Lost).
    pub fn replaceable(self) -> Self {
        self.edit(|component| component.replaceable = true)
    }

    /// Makes [`build`](crate::TopologyBuilder::build) fail with [`BuildError::Refused`], unless an
    /// earlier mistake does. It is for a function that adds a component and finds its arguments wrong.
    pub fn refuse(&self, cause: impl fmt::Display) {
        let cause = cause.to_string();
        let mut draft = self.draft.borrow_mut();
        let component = draft.graph().components[self.id].name.to_string();
        draft.error.get_or_insert(BuildError::Refused { component, cause });
    }

    /// Returns its default stream.
    pub fn stream(&self) -> Stream<T> {
        self.stream_at(0)
    }

    /// Declares a further output, and returns its stream. Asking again returns the same stream.
    pub fn port<U: Tuple + ?Sized>(&self, port: Port<U>) -> Stream<U> {
        let mut draft = self.draft.borrow_mut();
        let Component { name, outputs, .. } = &mut draft.graph().components[self.id];
        let index = outputs.iter().position(|output| output.name == port.name);
        let index = index.unwrap_or_else(|| {
            outputs.push(OutputStream::new::<U>(port.name));
            outputs.len() - 1
        });
        if index == 0 || outputs[index].tuple != TypeId::of::<U>() {
            let (component, stream) = (name.to_string(), port.name.to_owned());
            draft.error.get_or_insert(BuildError::DuplicateStream { component, stream });
        }
        let routers = &mut draft.code[self.id].routers;
        if index == routers.len() {
            routers.push(Router::<U>::boxed);
        }
        drop(draft);
        self.stream_at(index)
    }

    /// Names the fields of its default stream, for components that learn them at run time from
    /// [`Context::streams`](crate::Context::streams), as those in other languages do.
    pub fn output_fields(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.name_fields(0, names)
    }

    /// Declares a further output as [`port`](Self::port) does, and names its fields.
    pub fn port_fields<U: Tuple + ?Sized>(
        self,
        port: Port<U>,
        names: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        let index = self.port(port).index;
        self.name_fields(index, names)
    }

    fn name_fields(self, stream: usize, names: impl IntoIterator<Item: Into<String>>) -> Self {
        let names = names.into_iter().map(Into::into).collect();
        self.edit(|component| component.outputs[stream].fields = names)
    }

    fn stream_at<U: ?Sized>(&self, index: usize) -> Stream<U> {
        let mut draft = self.draft.borrow_mut();
        let component_name = draft.graph().components[self.id].name.clone();
        let builder = draft.identity.clone();
        Stream { builder, component: self.id, component_name, index, tuple: PhantomData }
    }
}

impl<B: Bolt<Out = T>, T: Tuple + ?Sized> Declarer<B, T> {
    /// Feeds `stream` to [`Bolt::execute`], by any grouping. The commonest have methods of their own.
    pub fn subscribe(self, stream: &Stream<B::In>, grouping: Grouping<B::In>) -> Self {
        self.add_input(stream, grouping, None)
    }

    /// Feeds a stream of any type to `handler`, usually a method that is written like `execute`.
    pub fn subscribe_with<U: Tuple + ?Sized>(
        self,
        stream: &Stream<U>,
        grouping: Grouping<U>,
        handler: impl Fn(&mut B, U::View<'_>, &mut Output<T>) -> Result + Send + Sync + 'static,
    ) -> Self {
        let handler: Handler<B> =
            Arc::new(move |bolt, bytes, out| handler(bolt, U::read(bytes)?, out));
        self.add_input(stream, grouping, Some(Box::new(handler)))
    }

    /// Subscribes with [`Grouping::shuffle`].
    pub fn shuffle(self, stream: &Stream<B::In>) -> Self {
        self.subscribe(stream, Grouping::shuffle())
    }

    /// Subscribes with [`Grouping::fields`].
    pub fn fields(
        self,
        stream: &Stream<B::In>,
        key: impl Fn(&<B::In as Tuple>::View<'_>) -> Key + Send + Sync + 'static,
    ) -> Self {
        self.subscribe(stream, Grouping::fields(key))
    }

    /// Subscribes to a stream of pairs with [`Grouping::combining`].
    ///
    /// ```
    /// # use eyewall_runtime::{spouts::Lines, *};
    /// # use std::collections::HashMap;
    /// type Tally = (&'static str, u64);
    /// # struct Split;
    /// # impl Bolt for Split {
    /// #     type In = str;
    /// #     type Out = Tally;
    /// #     fn execute(&mut self, line: &str, out: &mut Output<Tally>) -> Result {
    /// #         line.split(' ').for_each(|word| out.emit((word, 1)));
    /// #         Ok(())
    /// #     }
    /// # }
    ///
    /// #[derive(Default)]
    /// struct Count(HashMap<String, u64>);
    ///
    /// impl Bolt for Count {
    ///     type In = Tally;
    ///     type Out = ();
    ///
    ///     fn execute(&mut self, (word, count): (&str, u64), _: &mut Output<()>) -> Result {
    ///         *self.0.entry(word.to_owned()).or_default() += count;
    ///         Ok(())
    ///     }
    /// }
    ///
    /// # let mut topology = Topology::builder("word-count");
    /// # let lines = topology.spout("lines", |task| Lines::open(["Cargo.toml"], task)).stream();
    /// // `Split` emits `(word, 1)`.
    /// let words = topology.bolt("split", |_| Split).shuffle(&lines).stream();
    /// topology.bolt("count", |_| Count::default()).combining(&words, |total, more| *total += more);
    /// # topology.build()?.run_local(Config::new())?;
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn combining<K, V>(
        self,
        stream: &Stream<(K, V)>,
        fold: impl Fn(&mut V, V) + Clone + Send + Sync + 'static,
    ) -> Self
    where
        B: Bolt<In = (K, V)>,
        K: Tuple,
        for<'a> K::View<'a>: KeyPart,
        V: for<'a> Tuple<View<'a> = V> + Clone,
    {
        self.subscribe(stream, Grouping::combining(fold))
    }

    /// Subscribes with [`Grouping::global`].
    pub fn global(self, stream: &Stream<B::In>) -> Self {
        self.subscribe(stream, Grouping::global())
    }

    /// Subscribes with [`Grouping::all`].
    pub fn all(self, stream: &Stream<B::In>) -> Self {
        self.subscribe(stream, Grouping::all())
    }

    /// Changes the grouping of the last stream that was subscribed for [`Bolt::execute`]. It is for
    /// a [closure](crate::TopologyBuilder::flat_map), which starts with a shuffle. If there is no such
    /// stream, the topology is not built.
    pub fn grouping(self, grouping: Grouping<B::In>) -> Self {
        let mut draft = self.draft.borrow_mut();
        let last = draft.code[self.id].inputs.iter().rposition(|input| input.handler.is_none());
        let Some(last) = last else {
            drop(draft);
            self.refuse("it must subscribe to a stream before its grouping is changed");
            return self;
        };
        draft.graph().components[self.id].inputs[last].grouping_name = grouping.name();
        draft.code[self.id].inputs[last].grouping = Box::new(grouping);
        drop(draft);
        self
    }

    fn add_input<U: Tuple + ?Sized>(
        self,
        stream: &Stream<U>,
        grouping: Grouping<U>,
        handler: Option<Box<dyn Any + Send + Sync>>,
    ) -> Self {
        let mut draft = self.draft.borrow_mut();
        if !Arc::ptr_eq(&draft.identity, &stream.builder) {
            let bolt = draft.graph().components[self.id].name.to_string();
            let component = stream.component_name.to_string();
            draft.error.get_or_insert(BuildError::ForeignStream { bolt, component });
        }
        draft.graph().components[self.id].inputs.push(Input {
            source: stream.component,
            stream: stream.index,
            grouping_name: grouping.name(),
        });
        draft.code[self.id].inputs.push(InputCode { grouping: Box::new(grouping), handler });
        drop(draft);
        self
    }
}

impl<C, T: ?Sized> fmt::Debug for Declarer<C, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Declarer").finish_non_exhaustive()
    }
}
