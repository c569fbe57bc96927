//! A stream with its key and its time.

use std::{fmt, hash::Hash, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use crate::{Grouping, Key, KeyPart, Stream, Timestamp, Tuple, graph::Domain, output::TimestampFn};

/// What windows can be keyed by: text, bytes, integers, `()`, and options and tuples of them.
pub trait WindowKey:
    ToOwned<Owned: Clone + Hash + Eq + KeyPart + Serialize + DeserializeOwned + Send>
    + KeyPart
    + Hash
    + Eq
    + 'static
{
}

impl<
    K: ToOwned<Owned: Clone + Hash + Eq + KeyPart + Serialize + DeserializeOwned + Send>
        + KeyPart
        + Hash
        + Eq
        + ?Sized
        + 'static,
> WindowKey for K
{
}

type KeyFn<T, K> = Arc<dyn for<'a> Fn(&'a <T as Tuple>::View<'_>) -> &'a K + Send + Sync>;

/// A stream of `T` whose tuples have a key `K` and a time, ready to be cut into windows.
///
/// The key is borrowed from the tuple: write `|click| click.user` for text, `|bid| &bid.auction` for
/// a number, and `|_| &()` for one window over the whole stream. For a key of several parts, give the
/// tuple a field such as `(String, u16)`.
pub struct Keyed<T: Tuple + ?Sized, K: ?Sized> {
    pub(super) stream: Stream<T>,
    pub(super) grouping: Arc<dyn Fn() -> Grouping<T> + Send + Sync>,
    pub(super) key: KeyFn<T, K>,
    /// This is `None` in processing time.
    pub(super) timestamp: Option<TimestampFn<T>>,
}

impl<T: Tuple + ?Sized, K: WindowKey + ?Sized> Keyed<T, K> {
    /// Puts each tuple in the windows of its `timestamp`, which close as the watermark reaches their
    /// ends. It must be the timestamp that was [assigned](crate::Declarer::timestamps) upstream, or
    /// a later one.
    pub fn event_time(
        stream: &Stream<T>,
        key: impl for<'a> Fn(&'a T::View<'_>) -> &'a K + Send + Sync + 'static,
        timestamp: impl Fn(&T::View<'_>) -> Timestamp + Send + Sync + 'static,
    ) -> Self {
        Self { timestamp: Some(Arc::new(timestamp)), ..Self::processing_time(stream, key) }
    }

    /// Puts each tuple in the windows of the moment at which it arrives, by the system's clock.
    pub fn processing_time(
        stream: &Stream<T>,
        key: impl for<'a> Fn(&'a T::View<'_>) -> &'a K + Send + Sync + 'static,
    ) -> Self {
        let key = Arc::new(key);
        let shared = key.clone();
        let grouping = Arc::new(move || {
            let key = shared.clone();
            Grouping::<T>::fields(move |tuple| Key::of(key(tuple)))
        });
        Self { stream: stream.clone(), grouping, key, timestamp: None }
    }

    pub(super) fn domain(&self) -> Domain {
        if self.timestamp.is_some() { Domain::Event } else { Domain::Processing }
    }
}

impl<T: Tuple + ?Sized, K: ?Sized> Clone for Keyed<T, K> {
    fn clone(&self) -> Self {
        Self {
            stream: self.stream.clone(),
            grouping: self.grouping.clone(),
            key: self.key.clone(),
            timestamp: self.timestamp.clone(),
        }
    }
}

impl<T: Tuple + ?Sized, K: ?Sized> fmt::Debug for Keyed<T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyed").field("stream", &self.stream).finish_non_exhaustive()
    }
}
