//! A bounded channel that moves values in and out: a [`disruptor`] with one stage.
//!
//! ```
//! let (mut sender, mut receiver) = eyewall_ring::channel::bounded(1024)?;
//! std::thread::spawn(move || (1..=3).try_for_each(|number| sender.send(number)));
//! while let Ok(number) = receiver.recv() {
//!     println!("{number}");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each value is received, handed back in a [`SendError`] or dropped, exactly once.

mod leftovers;
mod receiver;
mod sender;
#[cfg(feature = "futures")]
mod sink;
#[cfg(feature = "futures")]
mod stream;

use std::mem::MaybeUninit;

pub use receiver::Receiver;
pub use sender::{SendError, Sender};
#[cfg(feature = "futures")]
pub use sink::SendSink;
#[cfg(feature = "futures")]
pub use stream::RecvStream;

use self::leftovers::Leftovers;
pub use crate::disruptor::{BuildError, Multi, Producers, RecvError, Single};
use crate::{Wait, disruptor, sync::Arc};

/// Makes a channel for `capacity` values, a power of two. Its sender can be cloned.
///
/// # Errors
///
/// If the capacity is out of range, or there is no memory.
pub fn bounded<T>(capacity: usize) -> Result<(Sender<T>, Receiver<T>), BuildError> {
    Builder::new(capacity).multi_producer()
}

/// Makes a channel with another [`Wait`] policy, or the faster kind of channel that has one sender.
///
/// ```
/// use eyewall_ring::{Wait, channel::Builder};
///
/// let (mut sender, mut receiver) = Builder::new(1024).wait(Wait::Spin).single_producer()?;
/// sender.send("hello")?;
/// assert_eq!(receiver.recv()?, "hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Builder(disruptor::Builder);

impl Builder {
    /// A channel for `capacity` values, a power of two.
    pub fn new(capacity: usize) -> Self {
        Self(disruptor::Builder::new(capacity))
    }

    /// How both ends wait. See [`disruptor::Builder::wait`].
    #[must_use]
    pub fn wait(self, wait: Wait) -> Self {
        Self(self.0.wait(wait))
    }

    /// Makes a channel with one sender.
    ///
    /// # Errors
    ///
    /// As for [`bounded`].
    pub fn single_producer<T>(self) -> Result<(Sender<T, Single>, Receiver<T>), BuildError> {
        self.build()
    }

    /// Makes a channel whose sender can be cloned.
    ///
    /// # Errors
    ///
    /// As for [`bounded`].
    pub fn multi_producer<T>(self) -> Result<(Sender<T, Multi>, Receiver<T>), BuildError> {
        self.build()
    }

    fn build<T, P: Producers>(self) -> Result<(Sender<T, P>, Receiver<T>), BuildError> {
        let mut graph = self.0.graph(MaybeUninit::uninit)?;
        let consumer = graph.consumer_mut(&[])?;
        let (producer, _) = graph.start()?;
        let leftovers = Arc::new(Leftovers::of(&consumer));
        Ok((Sender::new(producer, leftovers.clone()), Receiver::new(consumer, leftovers)))
    }
}
