//! A channel to claim the shipped ends from.

use std::{marker::PhantomData, sync::Arc};

use eyewall_ring::Wait;

use crate::{
    Error, Receiver, Sender,
    record::Payload,
    segment::{HUB, Kind, Segment},
    service::{Client, Server},
    wake::Watched,
};

/// A party's handle on a channel or a service. Its ends sleep as soon as they wait.
#[derive(Clone, Debug)]
pub struct Channel<T = u64> {
    segment: Arc<Segment>,
    payload: PhantomData<fn(&T)>,
}

impl Channel {
    /// A channel to one receiver.
    pub fn many_to_one(senders: usize, capacity: usize) -> Self {
        Self::over(Segment::new(Kind::ManyToOne, senders, capacity))
    }

    /// A broadcast of layout 1.
    pub fn one_to_many(receivers: usize, capacity: usize) -> Self {
        Self::over(Segment::new(Kind::OneToMany, receivers, capacity))
    }

    /// A broadcast to one receiver that keeps its latest message.
    pub fn with_latest(capacity: usize) -> Self {
        Self::over(Segment::new(Kind::OneToMany, 1, capacity).with_latest())
    }

    /// A service for one client.
    pub fn service() -> Self {
        Self::over(Segment::new(Kind::RequestReply, 1, 64))
    }

    pub fn client(&self) -> Client<u64, u64> {
        Client::claim(&self.segment, Wait::Sleep).unwrap()
    }

    pub fn server(&self) -> Server<u64, u64> {
        Server::claim(&self.segment, Wait::Sleep).unwrap()
    }
}

impl Channel<u128> {
    /// A broadcast to one receiver whose arena starts with room for two messages, and can grow to
    /// `max_arena` bytes. On loom a `u128` counts as large.
    pub fn with_arena(max_arena: u64) -> Self {
        Self::over(Segment::new(Kind::OneToMany, 1, 256).with_latest().with_arena(max_arena))
    }
}

impl<T: Payload> Channel<T> {
    fn over(segment: Segment) -> Self {
        Self { segment: Arc::new(segment), payload: PhantomData }
    }

    /// The same channel, for the one party that can [`die`](Self::die).
    pub fn mortal(&self) -> Self {
        Self::over(self.segment.mortal())
    }

    pub fn sender(&self) -> Result<Sender<T>, Error> {
        Sender::claim(&self.segment, Wait::Sleep)
    }

    pub fn receiver(&self) -> Result<Receiver<T>, Error> {
        Receiver::claim(&self.segment, Wait::Sleep, false)
    }

    pub fn lossy_receiver(&self) -> Result<Receiver<T>, Error> {
        Receiver::claim(&self.segment, Wait::Sleep, true)
    }

    /// The mortal party dies. Its ends must be left alone until the model's threads are joined.
    pub fn die(&self) {
        self.segment.die();
    }

    /// Returns the check that the hub's watcher makes of the first spoke, for a model to call.
    pub fn watcher(&self) -> impl FnMut() + Send + use<T> {
        let doorbell = self.segment.doorbell(HUB);
        let mut watched = Watched::new(&self.segment, HUB + 1..HUB + 2, doorbell);
        move || watched.check()
    }

    /// Returns true if a successor would find a mark within the first lane's next batch.
    pub fn has_mark(&self) -> bool {
        self.segment.map_history(HUB + 1).batch_mark() != 0
    }
}
