//! The shipped ends of a channel, and a channel of `u64` to claim them from.

#[path = "../../../../../shm/src/send/broadcast.rs"]
mod broadcast;
#[path = "../../../../../shm/src/end/mod.rs"]
mod end;
#[path = "../../../../../shm/src/end/error.rs"]
mod error;
#[path = "../../../../../shm/src/receive/inbound.rs"]
mod inbound;
#[path = "../../../../../shm/src/receive/message.rs"]
mod message;
#[path = "../../../../../shm/src/record/payload.rs"]
mod payload;
#[path = "../../../../../shm/src/receive/receiver.rs"]
mod receiver;
#[path = "../../../../../shm/src/receive/round_robin.rs"]
mod round_robin;
#[path = "../../../../../shm/src/send/sender.rs"]
mod sender;
#[path = "../../../../../shm/src/send/slot.rs"]
mod slot;
#[path = "../../../../../shm/src/send/unicast.rs"]
mod unicast;
#[path = "../../../../../shm/src/wake/waker_thread.rs"]
mod waker_thread;
#[path = "../../../../../shm/src/wake/watched.rs"]
mod watched;

use std::{marker::PhantomData, sync::Arc};

use eyewall_ring::Wait;

pub use self::{
    error::RecvError,
    message::Message,
    payload::Payload,
    receiver::Receiver,
    sender::{Sender, SenderId},
    slot::Slot,
};
use crate::{
    Error,
    segment::{Kind, Segment},
};

const HUB: usize = 0;

/// A party's handle on a channel. Its ends sleep as soon as they wait.
#[derive(Clone, Debug)]
pub struct Channel<T: ?Sized = u64> {
    segment: Arc<Segment>,
    wait: Wait,
    capacity: usize,
    payload: PhantomData<fn(&T)>,
}

impl Channel {
    /// A channel to one receiver.
    pub fn many_to_one(senders: usize, capacity: usize) -> Self {
        Self::over(Segment::new(Kind::ManyToOne, senders, capacity), capacity)
    }

    /// A broadcast.
    pub fn one_to_many(receivers: usize, capacity: usize) -> Self {
        Self::over(Segment::new(Kind::OneToMany, receivers, capacity), capacity)
    }

    /// The same channel, for the one party that can [`die`](Self::die).
    pub fn mortal(&self) -> Self {
        Self::over(self.segment.mortal(), self.capacity)
    }

    fn over(segment: Segment, capacity: usize) -> Self {
        Self { segment: Arc::new(segment), wait: Wait::Sleep, capacity, payload: PhantomData }
    }

    /// Claims a sending end.
    pub fn sender(&self) -> Result<Sender<u64>, Error> {
        Sender::claim(self)
    }

    /// Claims a receiving end.
    pub fn receiver(&self) -> Result<Receiver<u64>, Error> {
        Receiver::claim(self, false)
    }

    /// Claims a receiving end that never holds the sender back.
    pub fn lossy_receiver(&self) -> Result<Receiver<u64>, Error> {
        Receiver::claim(self, true)
    }

    /// The mortal party dies. Its ends must be left alone until the model's threads are joined.
    pub fn die(&self) {
        self.segment.die();
    }

    /// The round that the hub's watcher makes of the first spoke, for a model to call when it will.
    pub fn watcher(&self) -> impl FnMut() + Send + use<> {
        let doorbell = self.segment.doorbell(HUB);
        let mut watched = watched::Watched::new(&self.segment, HUB + 1..HUB + 2, doorbell);
        move || watched.check()
    }

    /// Whether a successor would find a mark of how far the first lane's next batch was read.
    pub fn has_mark(&self) -> bool {
        self.segment.map_history(HUB + 1).mark() != 0
    }
}

impl<T: ?Sized> Channel<T> {
    fn is_broadcast(&self) -> bool {
        self.segment.layout.kind == Kind::OneToMany
    }
}

mod selector {
    use std::task::{Context, Poll};

    pub(super) trait Source: Selectable {}

    pub(super) trait Selectable {
        fn is_ready(&mut self, look: eyewall_ring::Look) -> bool;
        fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()>;
    }
}

/// Nothing polls here: a model calls [`Channel::watcher`].
mod watcher {
    use std::{io, ops::Range, sync::Arc};

    use crate::{Error, segment::Segment, sync::JoinHandle};

    #[derive(Debug)]
    pub(super) struct Watch;

    impl Watch {
        pub(super) fn start(
            segment: &Arc<Segment>,
            peers: Range<usize>,
            doorbell: eyewall_ring::Doorbell,
        ) -> Result<Self, Error> {
            super::watched::Watched::new(segment, peers, doorbell);
            Ok(Self)
        }
    }

    pub(super) fn spawn(
        name: &str,
        run: impl FnOnce() + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        loom::thread::Builder::new().name(name.into()).spawn(run)
    }
}
