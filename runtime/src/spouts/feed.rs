//! A bounded queue from other threads or async tasks to a spout.

use std::{
    error::Error,
    fmt,
    sync::{Arc, OnceLock},
    task::Waker,
    time::Duration,
};

use eyewall_ring::{
    Gone,
    channel::{self, Receiver, Sender},
    disruptor::RecvError,
};

use crate::{
    BoxError, Context, Next, Result,
    protocol::launch,
    sync::{Latch, Lock},
    task::TaskEndHook,
};

/// Makes a queue of at least `capacity` messages that feeds one spout task and wakes it. When the
/// topology is backed up the queue fills, and the feeders wait.
///
/// Its two ends must be in one process. With [`Topology::run`](crate::Topology::run), make it and
/// start the feeding thread where the spout is opened: a feed from `main` is [refused](Feed::open).
///
/// To end the run with every message emitted, drop the feeders. If it ends in any other way, their
/// sends fail, and what was still queued is dropped with a warning.
///
/// ```
/// use eyewall_runtime::{spouts::{self, Inlet}, *};
///
/// struct Fed(Inlet<String>);
///
/// impl Spout for Fed {
///     type Out = str;
///     type Id = ();
///
///     fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
///         self.0.poll(|line| out.emit(&line))
///     }
/// }
///
/// let (mut feeder, feed) = spouts::feed(1024);
/// let mut topology = Topology::builder("fed");
/// topology.spout("in", move |task| feed.open(task).map(Fed));
/// let running = topology.build()?.start_local(Config::new())?;
/// feeder.send("hello".to_owned())?;
/// drop(feeder);
/// assert_eq!(running.wait()?.counts("in").emitted, 1);
/// # Ok::<(), BoxError>(())
/// ```
///
/// # Panics
///
/// If there is no memory for `capacity` messages.
pub fn feed<M: Send>(capacity: usize) -> (Feeder<M>, Feed<M>) {
    let capacity = capacity.checked_next_power_of_two().unwrap_or(usize::MAX);
    let (sender, receiver) = channel::bounded(capacity).unwrap_or_else(|error| panic!("{error}"));
    let waker = Arc::new(FeedWaker::default());
    let feeder = Feeder { sender, waker: WakeOnDrop(waker.clone()) };
    let slot = Arc::new(ReceiverSlot {
        receiver: Lock::new(Some(receiver)),
        capacity,
        made_in_worker: launch::is_serving(),
    });
    (feeder, Feed { slot, waker })
}

/// Holds the receiver while no task has the feed open.
struct ReceiverSlot<M> {
    receiver: Lock<Option<Receiver<M>>>,
    capacity: usize,
    /// Whether the feed was made in a worker process, after that had left `main`.
    made_in_worker: bool,
}

impl<M: Send> TaskEndHook for ReceiverSlot<M> {
    /// Drops the receiver, so that sends fail from now on. Otherwise feeders would block for as long as
    /// the `Topology`, whose closure owns the feed, is kept.
    fn task_ended(&self, task: &Context) {
        let Some(mut receiver) = self.receiver.lock().take() else { return };
        let left = (0..self.capacity).map_while(|_| receiver.try_recv().ok()).count();
        if left > 0 {
            tracing::warn!("{:?} ended with {left} messages still in its feed", task.component());
        }
    }
}

/// Passes wake-ups on to whichever task has the feed open.
#[derive(Default)]
struct FeedWaker {
    /// Feeders set this, and the spout clears it before it checks an empty queue one last time. So only
    /// the first message after that costs a wake-up.
    woken: Latch,
    task: Lock<Option<Waker>>,
    /// What a feeder passed to `fail`.
    error: OnceLock<Arc<dyn Error + Send + Sync>>,
}

impl FeedWaker {
    fn wake(&self) {
        if self.woken.set()
            && let Some(task) = &*self.task.lock()
        {
            task.wake_by_ref();
        }
    }
}

#[derive(Clone)]
struct WakeOnDrop(Arc<FeedWaker>);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.wake();
    }
}

/// The sending end of a [`feed`]. The input ends when the last clone is dropped.
pub struct Feeder<M> {
    sender: Sender<M>,
    /// Dropped after the sender, so that the spout wakes to find the end.
    waker: WakeOnDrop,
}

/// Why a message was not queued. It is handed back.
#[derive(PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError<M> {
    /// No room came in time. Only [`Feeder::send_timeout`] gives this.
    #[error("the feed stayed full")]
    TimedOut(M),
    /// The spout's run has ended, or the [`Feed`] was dropped unopened.
    #[error("the feed's spout has gone")]
    Gone(M),
}

impl<M> SendError<M> {
    /// The message.
    pub fn into_inner(self) -> M {
        let (Self::TimedOut(message) | Self::Gone(message)) = self;
        message
    }
}

impl<M: Send> Feeder<M> {
    /// Queues a message, waiting for room.
    ///
    /// # Errors
    ///
    /// [`SendError::Gone`] once no spout will take it.
    pub fn send(&mut self, message: M) -> Result<(), SendError<M>> {
        let sent = self.sender.send(message);
        self.wake_spout(sent)
    }

    /// Like [`send`](Self::send), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// As for `send`, and [`SendError::TimedOut`].
    pub fn send_timeout(&mut self, message: M, timeout: Duration) -> Result<(), SendError<M>> {
        let sent = self.sender.send_timeout(message, timeout);
        self.wake_spout(sent)
    }

    /// Like [`send`](Self::send), from async code under any executor. Safe to cancel.
    ///
    /// # Errors
    ///
    /// As for `send`.
    pub async fn send_async(&mut self, message: M) -> Result<(), SendError<M>> {
        let sent = self.sender.send_async(message).await;
        self.wake_spout(sent)
    }

    fn wake_spout(&self, sent: Result<(), channel::SendError<M>>) -> Result<(), SendError<M>> {
        match sent {
            Ok(()) => {
                self.waker.0.wake();
                Ok(())
            }
            Err(channel::SendError::TimedOut(message)) => Err(SendError::TimedOut(message)),
            Err(error) => Err(SendError::Gone(error.into_inner())),
        }
    }

    /// Reports that the input has failed. The spout gets `error` once it has taken what is queued.
    pub fn fail(self, error: impl Into<BoxError>) {
        self.waker.0.error.get_or_init(|| error.into().into());
    }
}

impl<M: Send> Clone for Feeder<M> {
    fn clone(&self) -> Self {
        Self { sender: self.sender.clone(), waker: self.waker.clone() }
    }
}

/// The receiving end of a [`feed`], until a task opens it.
pub struct Feed<M> {
    slot: Arc<ReceiverSlot<M>>,
    waker: Arc<FeedWaker>,
}

impl<M: Send + 'static> Feed<M> {
    /// Opens the feed for `task`. A task that is rebuilt can open it again, and misses nothing that
    /// was still queued.
    ///
    /// # Errors
    ///
    /// If another task has it open, or it served a run that has ended. And in a worker process, if
    /// `main` made it: that process has a feed of its own, which the program's feeders never reach.
    pub fn open(&self, task: &Context) -> Result<Inlet<M>> {
        if launch::is_serving() && !self.slot.made_in_worker {
            let cause = "a feed that `main` made cannot reach a worker process; make it where the spout \
                         is opened, or use `start_local`";
            return Err(cause.into());
        }
        let receiver = self.slot.receiver.lock().take();
        let receiver =
            receiver.ok_or("a feed serves one task in one run, and this one is taken")?;
        task.add_end_hook(Arc::<ReceiverSlot<M>>::downgrade(&self.slot));
        *self.waker.task.lock() = Some(task.waker());
        let feed = Self { slot: self.slot.clone(), waker: self.waker.clone() };
        Ok(Inlet { receiver: Some(receiver), feed })
    }
}

/// A spout's end of a [`feed`].
pub struct Inlet<M> {
    /// Goes back to the feed when this is dropped.
    receiver: Option<Receiver<M>>,
    feed: Feed<M>,
}

impl<M: Send> Inlet<M> {
    /// Passes the next message to `take`, if there is one, and returns what
    /// [`Spout::next`](crate::Spout::next) should return.
    ///
    /// # Errors
    ///
    /// If a feeder has [failed](Feeder::fail) or its thread panicked, so that the input may be incomplete.
    pub fn poll(&mut self, take: impl FnOnce(M)) -> Result<Next> {
        let Some(receiver) = &mut self.receiver else { return Ok(Next::Finished) };
        let mut received = receiver.try_recv();
        if received.is_err() && self.feed.waker.woken.take() {
            received = receiver.try_recv();
        }
        match received.map(take) {
            Ok(()) => Ok(Next::Emitted),
            Err(_) if let Some(error) = self.feed.waker.error.get() => Err(error.clone().into()),
            Err(RecvError::Empty) => Ok(Next::Idle),
            Err(RecvError::Gone(Gone::Closed)) => Ok(Next::Finished),
            Err(error) => Err(format!("its feed broke off: {error}").into()),
        }
    }
}

impl<M> Drop for Inlet<M> {
    fn drop(&mut self) {
        *self.feed.slot.receiver.lock() = self.receiver.take();
    }
}

macro_rules! opaque_debug {
    ($($name:ident),*) => {$(
        impl<M> fmt::Debug for $name<M> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque_debug!(Feeder, Feed, Inlet);
