//! Adds window bolts to a topology.

use std::{fmt, marker::PhantomData, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    bolt::WindowBolt,
    functions::Functions,
    keyed::{Keyed, WindowKey},
    late::{late_input, late_right_input},
    shape::{Shape, Window, Windows},
    stored::Stored,
};
use crate::{
    BoltDeclarer, Context, Declarer, Output, Result, Stream, Timestamp, TopologyBuilder, Tuple,
    timers::StateValue,
};

/// Stands in a [`Declarer`] for a window bolt over `T`.
pub struct Windowed<T: ?Sized>(PhantomData<fn(&T)>);

/// Stands in a [`Declarer`] for a bolt that joins `L` and `R` in windows.
pub struct Joined<L: ?Sized, R: ?Sized>(PhantomData<fn(&L, &R)>);

/// Each of these adds a bolt that cuts `input` into `windows`, and calls `emit` once for each key and
/// window that has a tuple, when that window closes. `emit` emits what it likes; write the type of its
/// last parameter, as in `out: &mut Output<str>`. See the [module](crate::windows) for an example.
impl TopologyBuilder {
    /// Adds a bolt that counts the tuples in each window.
    pub fn window_count<T: Tuple + ?Sized, K: WindowKey + ?Sized, U: Tuple + ?Sized>(
        &mut self,
        name: &str,
        input: &Keyed<T, K>,
        windows: Windows,
        emit: impl Fn(&K, Window, u64, &mut Output<U>) -> Result + Send + Sync + 'static,
    ) -> Declarer<Windowed<T>, U> {
        self.window_aggregate(
            name,
            input,
            windows,
            |count: &mut u64, _| {
                *count += 1;
                Ok(())
            },
            |count, more| *count += more,
            move |key, window, &count, out| emit(key, window, count, out),
        )
    }

    /// Adds a bolt that keeps a running aggregate, and none of the tuples.
    ///
    /// An aggregate starts as its default. `add` adds a tuple to it. `merge` adds another aggregate,
    /// as when sessions join or sliding windows share a part. The results are the same on every run
    /// only if the order of adding and merging makes no difference. A sum of floats depends on it.
    pub fn window_aggregate<T, K, A, U>(
        &mut self,
        name: &str,
        input: &Keyed<T, K>,
        windows: Windows,
        add: impl Fn(&mut A, &T::View<'_>) -> Result + Send + Sync + 'static,
        merge: impl Fn(&mut A, &A) + Send + Sync + 'static,
        emit: impl Fn(&K, Window, &A, &mut Output<U>) -> Result + Send + Sync + 'static,
    ) -> Declarer<Windowed<T>, U>
    where
        T: Tuple + ?Sized,
        K: WindowKey + ?Sized,
        A: Default + Serialize + DeserializeOwned + Send + 'static,
        U: Tuple + ?Sized,
    {
        let functions = Functions {
            add: move |aggregate: &mut A, _: Timestamp, tuple: &T::View<'_>| add(aggregate, tuple),
            merge: Box::new(merge),
            emit: Box::new(emit),
        };
        self.window_bolt(name, input, windows, functions).standing_for()
    }

    /// Adds a bolt that keeps each window's tuples. `emit` gets them in the order of their times. In
    /// event time, those with equal timestamps are in the order of their encodings.
    pub fn window_tuples<T: Tuple + ?Sized, K: WindowKey + ?Sized, U: Tuple + ?Sized>(
        &mut self,
        name: &str,
        input: &Keyed<T, K>,
        windows: Windows,
        emit: impl Fn(&K, Window, &[T::View<'_>], &mut Output<U>) -> Result + Send + Sync + 'static,
    ) -> Declarer<Windowed<T>, U> {
        let domain = input.domain;
        let functions = Functions::<K, Stored<T>, U, _> {
            add: Stored::<T>::push,
            merge: Box::new(Stored::append),
            emit: Box::new(move |key, window, stored, out| {
                emit(key, window, &stored.in_order(domain)?, out)
            }),
        };
        self.window_bolt(name, input, windows, functions).standing_for()
    }

    /// Adds a bolt that joins two streams by key and window. `emit` gets the tuples of each side, in
    /// order. One side may have none, so it can make an inner or an outer join of them.
    ///
    /// Both sides must be in the same kind of time, and the windows cannot be by count.
    pub fn window_join<L, R, K, U>(
        &mut self,
        name: &str,
        left: &Keyed<L, K>,
        right: &Keyed<R, K>,
        windows: Windows,
        emit: impl Fn(&K, Window, &[L::View<'_>], &[R::View<'_>], &mut Output<U>) -> Result
        + Send
        + Sync
        + 'static,
    ) -> Declarer<Joined<L, R>, U>
    where
        L: Tuple + ?Sized,
        R: Tuple + ?Sized,
        K: WindowKey + ?Sized,
        U: Tuple + ?Sized,
    {
        let domain = left.domain;
        let windows = match windows.0 {
            Ok(Shape::Count(_)) => Windows(Err("a join needs windows by time, and not by count")),
            _ if right.domain != domain => {
                Windows(Err("one side of the join is in event time, and one in processing time"))
            }
            _ => windows,
        };
        let functions = Functions::<K, (Stored<L>, Stored<R>), U, _> {
            add: |sides: &mut (Stored<L>, Stored<R>), time: Timestamp, tuple: &L::View<'_>| {
                sides.0.push(time, tuple)
            },
            merge: Box::new(|(left, right), more| {
                left.append(&more.0);
                right.append(&more.1);
            }),
            emit: Box::new(move |key, window, (left, right), out| {
                emit(key, window, &left.in_order(domain)?, &right.in_order(domain)?, out)
            }),
        };
        let declarer = self.window_bolt(name, left, windows, functions);
        declarer.port(late_right_input::<R>());
        let input = right.clone();
        let declarer =
            declarer.subscribe_with(&right.stream, (right.grouping)(), move |bolt, tuple, out| {
                bolt.execute_right(
                    &input,
                    tuple,
                    |sides, time, tuple| sides.1.push(time, tuple),
                    out,
                )
            });
        declarer.standing_for()
    }

    fn window_bolt<T, K, A, U, Add>(
        &mut self,
        name: &str,
        input: &Keyed<T, K>,
        windows: Windows,
        functions: Functions<K, A, U, Add>,
    ) -> BoltDeclarer<WindowBolt<T, K, A, U, Add>>
    where
        T: Tuple + ?Sized,
        K: WindowKey + ?Sized,
        A: StateValue,
        U: Tuple + ?Sized,
        Add: Fn(&mut A, Timestamp, &T::View<'_>) -> Result + Send + Sync + 'static,
    {
        let functions = Arc::new(functions);
        let keyed = input.clone();
        let open = move |task: &Context| {
            windows.0.map(|shape| WindowBolt::new(task, keyed.clone(), shape, functions.clone()))
        };
        let declarer = self.bolt(name, open).subscribe(&input.stream, (input.grouping)());
        declarer.port(late_input::<T>());
        if let Err(cause) = windows.0 {
            declarer.refuse_time(cause);
        }
        declarer.with_windows(input.domain)
    }
}

impl<T: Tuple + ?Sized, U: Tuple + ?Sized> Declarer<Windowed<T>, U> {
    /// Returns the stream of the tuples that came after one of their windows had closed.
    ///
    /// Most late tuples never get this far, and are on the [`late`](Self::late) stream of the
    /// component that assigned their timestamps. These come from a source that had been idle, or
    /// from a bolt that delayed them without holding the watermark back. If no bolt subscribes, such
    /// a tuple fails the task, unless `topology.watermark.idle.secs` is set.
    pub fn late_input(&self) -> Stream<T> {
        self.port(late_input())
    }
}

impl<L: Tuple + ?Sized, R: Tuple + ?Sized, U: Tuple + ?Sized> Declarer<Joined<L, R>, U> {
    /// Like a window's [`late_input`](Declarer::late_input), for the left side.
    pub fn late_left_input(&self) -> Stream<L> {
        self.port(late_input())
    }

    /// Like a window's [`late_input`](Declarer::late_input), for the right side.
    pub fn late_right_input(&self) -> Stream<R> {
        self.port(late_right_input())
    }
}

impl<T: ?Sized> fmt::Debug for Windowed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Windowed")
    }
}

impl<L: ?Sized, R: ?Sized> fmt::Debug for Joined<L, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Joined")
    }
}
