//! Bolts that are closures.

use std::{marker::PhantomData, sync::Arc};

use super::{builder::TopologyBuilder, declarer::Declarer, stream::Stream};
use crate::{Bolt, Output, Result, Tuple};

/// A bolt that hands each tuple to a closure, which all its tasks share.
struct ClosureBolt<T: ?Sized, U: ?Sized, F> {
    closure: Arc<F>,
    types: PhantomData<fn(&T, &U)>,
}

impl<T, U, F> Bolt for ClosureBolt<T, U, F>
where
    T: Tuple + ?Sized,
    U: Tuple + ?Sized,
    F: Fn(T::View<'_>, &mut Output<U>) -> Result + Send + Sync + 'static,
{
    type In = T;
    type Out = U;

    #[inline]
    fn execute(&mut self, input: T::View<'_>, out: &mut Output<U>) -> Result {
        (self.closure)(input, out)
    }
}

/// Each of these adds a bolt that has no state, and so is [replaceable](Declarer::replaceable). It
/// subscribes to `stream` with a shuffle, which [`Declarer::grouping`] changes.
///
/// ```
/// use eyewall_runtime::{spouts::Lines, *};
///
/// let mut topology = Topology::builder("long-words");
/// let lines = topology.spout("lines", |task| Lines::open(["Cargo.toml"], task)).stream();
/// let words = topology.flat_map("split", &lines, |line, out: &mut Output<str>| {
///     line.split_whitespace().for_each(|word| out.emit(word));
///     Ok(())
/// });
/// let long = topology.filter("long", &words.stream(), |word| word.len() > 20).executors(2);
/// let lengths = topology.map("length", &long.stream(), |word| word.len());
/// topology.sink("print", &lengths.stream(), |length| {
///     println!("{length}");
///     Ok(())
/// });
/// topology.build()?.run_local(Config::new())?;
/// # Ok::<(), BoxError>(())
/// ```
impl TopologyBuilder {
    /// Adds a bolt whose `execute` is this closure. It can emit any number of tuples, on any port,
    /// and they may borrow from its input. Write the type of `out`, as in `out: &mut Output<str>`.
    pub fn flat_map<T, U, F>(
        &mut self,
        name: &str,
        stream: &Stream<T>,
        execute: F,
    ) -> Declarer<impl Bolt<In = T, Out = U> + use<T, U, F>, U>
    where
        T: Tuple + ?Sized,
        U: Tuple + ?Sized,
        F: Fn(T::View<'_>, &mut Output<U>) -> Result + Send + Sync + 'static,
    {
        let closure = Arc::new(execute);
        let open = move |_: &_| ClosureBolt { closure: closure.clone(), types: PhantomData };
        self.bolt::<ClosureBolt<T, U, F>>(name, open).replaceable().shuffle(stream)
    }

    /// Adds a bolt that emits what `map` returns for each tuple. That must be a tuple type that
    /// borrows nothing; [`flat_map`](Self::flat_map) can emit any.
    pub fn map<T, U, F>(
        &mut self,
        name: &str,
        stream: &Stream<T>,
        map: F,
    ) -> Declarer<impl Bolt<In = T, Out = U> + use<T, U, F>, U>
    where
        T: Tuple + ?Sized,
        U: for<'a> Tuple<View<'a> = U>,
        F: Fn(T::View<'_>) -> U + Send + Sync + 'static,
    {
        self.flat_map(name, stream, move |input, out: &mut Output<U>| {
            out.emit(map(input));
            Ok(())
        })
    }

    /// Adds a bolt that passes on the tuples for which `keep` returns true.
    pub fn filter<T, F>(
        &mut self,
        name: &str,
        stream: &Stream<T>,
        keep: F,
    ) -> Declarer<impl Bolt<In = T, Out = T> + use<T, F>, T>
    where
        T: Tuple + ?Sized,
        F: Fn(&T::View<'_>) -> bool + Send + Sync + 'static,
    {
        self.flat_map(name, stream, move |input, out: &mut Output<T>| {
            if keep(&input) {
                out.emit(input);
            }
            Ok(())
        })
    }

    /// Adds a bolt that hands each tuple to `take`, and emits nothing. What `take` does outside the
    /// topology is done again for a tuple that is replayed, whatever the topology's guarantee.
    pub fn sink<T, F>(
        &mut self,
        name: &str,
        stream: &Stream<T>,
        take: F,
    ) -> Declarer<impl Bolt<In = T, Out = ()> + use<T, F>, ()>
    where
        T: Tuple + ?Sized,
        F: Fn(T::View<'_>) -> Result + Send + Sync + 'static,
    {
        self.flat_map(name, stream, move |input, _: &mut Output<()>| take(input))
    }
}
