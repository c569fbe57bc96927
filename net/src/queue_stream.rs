//! A queue's items as a stream.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use crate::queue::Queue;

pub(crate) struct QueueStream<T> {
    queue: Arc<Queue<T>>,
    /// The wait for the next item. As a future, it leaves only its latest waker in the doorbell.
    next: Option<Pin<Box<dyn Future<Output = Option<T>> + Send>>>,
    pub(crate) has_ended: bool,
}

impl<T: Send + 'static> QueueStream<T> {
    pub(crate) fn new(queue: Arc<Queue<T>>) -> Self {
        Self { queue, next: None, has_ended: false }
    }

    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let next = self.next.get_or_insert_with(|| {
            let queue = self.queue.clone();
            Box::pin(async move { queue.pop_async().await.ok() })
        });
        let item = ready!(next.as_mut().poll(cx));
        self.next = None;
        self.has_ended = item.is_none();
        Poll::Ready(item)
    }
}

impl<T> fmt::Debug for QueueStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueStream").field("has_ended", &self.has_ended).finish_non_exhaustive()
    }
}
