//! An endpoint's running totals.

use std::sync::atomic::{AtomicU64, Ordering};

/// A number that only the engine writes.
#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn get(&self) -> u64 {
        // Relaxed: a statistic publishes nothing.
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn set(&self, value: usize) {
        self.store(value as u64);
    }

    pub(crate) fn add(&self, amount: usize) {
        self.store(self.get() + amount as u64);
    }

    pub(crate) fn raise_to(&self, value: usize) {
        self.store(self.get().max(value as u64));
    }

    fn store(&self, value: u64) {
        // Relaxed: as in `get`.
        self.0.store(value, Ordering::Relaxed);
    }
}

macro_rules! counters {
    ($($(#[$doc:meta])+ $name:ident,)+) => {
        /// What an endpoint has done since it was bound.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counters {
            $($(#[$doc])+ pub $name: u64,)+
        }

        /// The live form of [`Counters`].
        #[derive(Debug, Default)]
        pub(crate) struct AtomicCounters {
            $(pub(crate) $name: Counter,)+
        }

        impl AtomicCounters {
            pub(crate) fn read(&self) -> Counters {
                Counters { $($name: self.$name.get(),)+ }
            }
        }
    };
}

counters! {
    /// The peers that are connected now.
    peers,
    /// The lanes that are open now, or have yet to end on both sides.
    lanes,
    /// Bytes of lanes that were sent, again after a break too.
    bytes_sent,
    /// Bytes of lanes that were received.
    bytes_received,
    /// Writes to sockets.
    sends,
    /// Handshakes that succeeded.
    connects,
    /// Connections that ended after that.
    disconnects,
    /// Handshakes that failed.
    refusals,
    /// Connections that were closed because the peer broke the protocol after its handshake.
    violations,
    /// Peers that came back as new processes.
    restarts,
    /// The most bytes that were on their way to one peer. Its share of the
    /// [transfer limit](crate::Builder::transfer_limit) bounds this.
    peak_in_flight,
    /// How often a peer's share of the transfer limit was used up.
    transfer_stalls,
    /// The most [receive buffers](crate::Builder::receive_buffers) that were in use at once.
    peak_receive_buffers,
    /// How often every receive buffer was in use.
    receive_stalls,
    /// How often the engine went to sleep.
    sleeps,
    /// Events that were dropped from a full queue.
    events_dropped,
}
