//! Adds window bolts to a topology.

use std::sync::Arc;

use eyewall_runtime::{BoltDeclarer, Context, Declarer, Output, Port, Result, Timestamp, Tuple};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    bolt::WindowBolt,
    functions::Functions,
    keyed::{KeyedStream, WindowKey},
    late::{LATE_INPUT, LATE_RIGHT_INPUT},
    shape::{Shape, Window, Windows},
    stored::Stored,
    streams::{Joined, Windowed},
};
use crate::{TopologyBuilder, schedule::StateValue};

/// Each of these adds a bolt that cuts `input` into `windows`, and calls `emit` once for each key and
/// window that has a tuple, when that window closes. `emit` emits what it likes; write the type of its
/// last parameter, as in `out: &mut Output<str>`. See the [module](crate::windows) for an example.
impl TopologyBuilder {
    /// Adds a bolt that counts the tuples in each window. The [module](crate::windows) has an example.
    pub fn window_count<T, K, U, Emit>(
        &mut self,
        name: &str,
        input: &KeyedStream<T, K>,
        windows: Windows,
        emit: Emit,
    ) -> Declarer<impl Windowed<In = T> + use<T, K, U, Emit>, U>
    where
        T: Tuple + ?Sized,
        K: WindowKey + ?Sized,
        U: Tuple + ?Sized,
        Emit: Fn(&K, Window, u64, &mut Output<U>) -> Result + Send + Sync + 'static,
    {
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
    ///
    /// The name of `A` is saved with the open [windows](crate::windows), and a start with another is
    /// refused.
    ///
    /// ```
    /// # use eyewall_runtime::{windows::*, *};
    /// # fn add(topology: &mut TopologyBuilder, sales: &Stream<(Timestamp, &'static str, u64)>, hours: Windows) {
    /// let by_shop = KeyedStream::event_time(sales, |sale| sale.1, |sale| sale.0);
    /// topology.window_aggregate(
    ///     "revenue",
    ///     &by_shop,
    ///     hours,
    ///     |total: &mut u64, sale| {
    ///         *total += sale.2;
    ///         Ok(())
    ///     },
    ///     |total, more| *total += more,
    ///     |shop, window, total, out: &mut Output<str>| {
    ///         out.emit(&format!("{} {total} {shop}", window.start));
    ///         Ok(())
    ///     },
    /// );
    /// # }
    /// ```
    pub fn window_aggregate<T, K, A, U, Add, Merge, Emit>(
        &mut self,
        name: &str,
        input: &KeyedStream<T, K>,
        windows: Windows,
        add: Add,
        merge: Merge,
        emit: Emit,
    ) -> Declarer<impl Windowed<In = T> + use<T, K, A, U, Add, Merge, Emit>, U>
    where
        T: Tuple + ?Sized,
        K: WindowKey + ?Sized,
        A: Default + Serialize + DeserializeOwned + Send + 'static,
        U: Tuple + ?Sized,
        Add: Fn(&mut A, &T::View<'_>) -> Result + Send + Sync + 'static,
        Merge: Fn(&mut A, &A) + Send + Sync + 'static,
        Emit: Fn(&K, Window, &A, &mut Output<U>) -> Result + Send + Sync + 'static,
    {
        let functions = Functions {
            add: move |aggregate: &mut A, _: Timestamp, tuple: &T::View<'_>| add(aggregate, tuple),
            merge: Box::new(merge),
            emit: Box::new(emit),
            kept_schemas: None,
        };
        self.window_bolt(name, input, windows, functions)
    }

    /// Adds a bolt that keeps the tuples of each [window](crate::windows). `emit` gets them in the order
    /// of their times. In event time, those with equal timestamps are in the order of their encodings.
    ///
    /// ```
    /// # use eyewall_runtime::{windows::*, *};
    /// # fn add(topology: &mut TopologyBuilder, visits: &Stream<(Timestamp, u64, &'static str)>, sessions: Windows) {
    /// let by_user = KeyedStream::event_time(visits, |visit| &visit.1, |visit| visit.0);
    /// topology.window_tuples("paths", &by_user, sessions, |user, _, visits, out: &mut Output<str>| {
    ///     let pages = Vec::from_iter(visits.iter().map(|visit| visit.2));
    ///     out.emit(&format!("{user}: {}", pages.join(" ")));
    ///     Ok(())
    /// });
    /// # }
    /// ```
    pub fn window_tuples<T, K, U, Emit>(
        &mut self,
        name: &str,
        input: &KeyedStream<T, K>,
        windows: Windows,
        emit: Emit,
    ) -> Declarer<impl Windowed<In = T> + use<T, K, U, Emit>, U>
    where
        T: Tuple + ?Sized,
        K: WindowKey + ?Sized,
        U: Tuple + ?Sized,
        Emit: Fn(&K, Window, &[T::View<'_>], &mut Output<U>) -> Result + Send + Sync + 'static,
    {
        let domain = input.domain;
        let functions = Functions::<K, Stored<T>, U, _> {
            add: Stored::<T>::push,
            merge: Box::new(Stored::append),
            emit: Box::new(move |key, window, stored, out| {
                emit(key, window, &stored.in_order(domain)?, out)
            }),
            kept_schemas: Some(T::schema()),
        };
        self.window_bolt(name, input, windows, functions)
    }

    /// Adds a bolt that joins two streams by key and window. `emit` gets the tuples of each side, in
    /// order. One side may have none, so it can make an inner or an outer join of them.
    ///
    /// Both sides must be in the same kind of time, and the [windows](crate::windows) cannot be by count.
    ///
    /// ```
    /// # use eyewall_runtime::{windows::*, *};
    /// # type Event = (Timestamp, u64);
    /// # fn add(topology: &mut TopologyBuilder, orders: &Stream<Event>, payments: &Stream<Event>, days: Windows) {
    /// let orders = KeyedStream::event_time(orders, |order| &order.1, |order| order.0);
    /// let payments = KeyedStream::event_time(payments, |payment| &payment.1, |payment| payment.0);
    /// topology.window_join("unpaid", &orders, &payments, days, |&id, _, _, payments, out: &mut Output<u64>| {
    ///     if payments.is_empty() {
    ///         out.emit(id);
    ///     }
    ///     Ok(())
    /// });
    /// # }
    /// ```
    pub fn window_join<L, R, K, U, Emit>(
        &mut self,
        name: &str,
        left: &KeyedStream<L, K>,
        right: &KeyedStream<R, K>,
        windows: Windows,
        emit: Emit,
    ) -> Declarer<impl Joined<Left = L, Right = R> + use<L, R, K, U, Emit>, U>
    where
        L: Tuple + ?Sized,
        R: Tuple + ?Sized,
        K: WindowKey + ?Sized,
        U: Tuple + ?Sized,
        Emit: Fn(&K, Window, &[L::View<'_>], &[R::View<'_>], &mut Output<U>) -> Result
            + Send
            + Sync
            + 'static,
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
            kept_schemas: Some(format!("{} and {}", L::schema(), R::schema())),
        };
        let declarer = self.window_bolt(name, left, windows, functions);
        declarer.port(Port::<R>::new(LATE_RIGHT_INPUT));
        let input = right.clone();
        declarer.subscribe_with(&right.stream, (right.grouping)(), move |bolt, tuple, out| {
            bolt.execute_right(&input, tuple, |sides, time, tuple| sides.1.push(time, tuple), out)
        })
    }

    fn window_bolt<T, K, A, U, Add>(
        &mut self,
        name: &str,
        input: &KeyedStream<T, K>,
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
        declarer.port(Port::<T>::new(LATE_INPUT));
        if let Err(cause) = windows.0 {
            declarer.refuse(cause);
        }
        declarer.keeps_windows(input.domain)
    }
}
