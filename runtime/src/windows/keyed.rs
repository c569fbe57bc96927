//! A stream with its key and its time.

use std::{borrow::Borrow, fmt, hash::Hash, sync::Arc};

use eyewall_runtime::{Grouping, Key, KeyPart, Stream, TimeDomain, Timestamp, Tuple};
use serde::{Serialize, de::DeserializeOwned};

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

type BorrowFn<T, K> =
    dyn for<'a> Fn(&'a <T as Tuple>::View<'_>) -> (&'a K, Timestamp) + Send + Sync;
type ComputeFn<T, K> = dyn Fn(&<T as Tuple>::View<'_>) -> (K, Timestamp) + Send + Sync;

/// Finds a tuple's key and timestamp in one indirect call. In processing time the timestamp is unused.
/// One function that returned a `Cow` would pass it through memory, which costs a fifth of a count.
enum Reader<T: Tuple + ?Sized, K: WindowKey + ?Sized> {
    Borrows(Arc<BorrowFn<T, K>>),
    Computes(Arc<ComputeFn<T, K::Owned>>),
}

/// A stream of `T` whose tuples have a key `K` and a time, ready to be cut into windows.
///
/// The key is borrowed from the tuple: write `|click| click.user` for text, `|bid| &bid.auction` for
/// a number, and `|_| &()` for one window over the whole stream. The constructors that end in `_by`
/// take a key that is computed, such as `|bid| (bid.auction, bid.bidder)`.
pub struct KeyedStream<T: Tuple + ?Sized, K: WindowKey + ?Sized> {
    pub(super) stream: Stream<T>,
    pub(super) grouping: Arc<dyn Fn() -> Grouping<T> + Send + Sync>,
    reader: Reader<T, K>,
    pub(super) domain: TimeDomain,
}

impl<T: Tuple + ?Sized, K: WindowKey + ?Sized> KeyedStream<T, K> {
    /// Puts each tuple in the windows of its `timestamp`, which close as the watermark reaches their
    /// ends. It must be the timestamp that was [assigned](crate::Declarer::timestamps) upstream, or
    /// a later one.
    pub fn event_time(
        stream: &Stream<T>,
        key: impl for<'a> Fn(&'a T::View<'_>) -> &'a K + Send + Sync + 'static,
        timestamp: impl Fn(&T::View<'_>) -> Timestamp + Send + Sync + 'static,
    ) -> Self {
        let key = Arc::new(key);
        let shared = key.clone();
        let reader = Reader::Borrows(Arc::new(move |tuple| (shared(tuple), timestamp(tuple))));
        Self::new(stream, reader, move |tuple| Key::of(key(tuple)))
    }

    /// Puts each tuple in the windows of the moment at which it arrives, by the system's clock.
    pub fn processing_time(
        stream: &Stream<T>,
        key: impl for<'a> Fn(&'a T::View<'_>) -> &'a K + Send + Sync + 'static,
    ) -> Self {
        Self { domain: TimeDomain::Processing, ..Self::event_time(stream, key, |_| 0) }
    }

    fn new(
        stream: &Stream<T>,
        reader: Reader<T, K>,
        key: impl Fn(&T::View<'_>) -> Key + Clone + Send + Sync + 'static,
    ) -> Self {
        let grouping = Arc::new(move || Grouping::<T>::fields(key.clone()));
        Self { stream: stream.clone(), grouping, reader, domain: TimeDomain::Event }
    }

    /// Returns a tuple's key and timestamp. A key that is computed is kept in `computed`.
    #[inline(always)]
    pub(super) fn read<'a>(
        &self,
        tuple: &'a T::View<'_>,
        computed: &'a mut Option<K::Owned>,
    ) -> (&'a K, Timestamp) {
        match &self.reader {
            Reader::Borrows(read) => read(tuple),
            Reader::Computes(read) => {
                let (key, timestamp) = read(tuple);
                ((*computed.insert(key)).borrow(), timestamp)
            }
        }
    }
}

impl<T: Tuple + ?Sized, K: WindowKey<Owned = K>> KeyedStream<T, K> {
    /// Like [`event_time`](Self::event_time), with a key that is computed. That is done twice for each
    /// tuple: by its sender, and by the window.
    pub fn event_time_by(
        stream: &Stream<T>,
        key: impl Fn(&T::View<'_>) -> K + Send + Sync + 'static,
        timestamp: impl Fn(&T::View<'_>) -> Timestamp + Send + Sync + 'static,
    ) -> Self {
        let key = Arc::new(key);
        let shared = key.clone();
        let reader = Reader::Computes(Arc::new(move |tuple| (shared(tuple), timestamp(tuple))));
        Self::new(stream, reader, move |tuple| Key::of(key(tuple)))
    }

    /// Like [`processing_time`](Self::processing_time), with a key that is computed.
    pub fn processing_time_by(
        stream: &Stream<T>,
        key: impl Fn(&T::View<'_>) -> K + Send + Sync + 'static,
    ) -> Self {
        Self { domain: TimeDomain::Processing, ..Self::event_time_by(stream, key, |_| 0) }
    }
}

impl<T: Tuple + ?Sized, K: WindowKey + ?Sized> Clone for KeyedStream<T, K> {
    fn clone(&self) -> Self {
        Self {
            stream: self.stream.clone(),
            grouping: self.grouping.clone(),
            reader: match &self.reader {
                Reader::Borrows(read) => Reader::Borrows(read.clone()),
                Reader::Computes(read) => Reader::Computes(read.clone()),
            },
            domain: self.domain,
        }
    }
}

impl<T: Tuple + ?Sized, K: WindowKey + ?Sized> fmt::Debug for KeyedStream<T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedStream").field("stream", &self.stream).finish_non_exhaustive()
    }
}
