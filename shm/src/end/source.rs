//! The trait of the ends that a selector can wait for.

use std::task::{Context, Poll};

use eyewall_ring::{Look, lane};

/// An end that a [`Selector`](crate::Selector) can wait for. The trait is sealed.
///
/// - A [`Receiver`](crate::Receiver), a [`Server`](crate::service::Server) or a
///   [`lane::Reader`](eyewall_ring::lane::Reader) is ready when its `try_recv` would return
///   anything but `Empty`.
/// - A [`Sender`](crate::Sender) or a [`lane::Writer`](eyewall_ring::lane::Writer) is ready when the
///   last `try_send` or `try_reserve` that returned `Full` would now return something else.
///
/// The lanes may come from `eyewall-ring` or from `eyewall-net`. A lane of a
/// [`Mesh`](crate::Mesh) works too, but nothing can wake a selector for it, so the wait spins.
///
/// A receiver is not ready for a message that only
/// [`try_recv_latest`](crate::Receiver::try_recv_latest) would find. So one that joins a broadcast
/// late calls that first.
pub trait Source: Selectable {}

/// The methods behind [`Source`]. Other crates cannot name this trait.
pub trait Selectable {
    /// Returns true if the end is ready. It leaves any error for the next call to report.
    fn is_ready(&mut self, look: Look) -> bool;

    /// Like `is_ready`. If the end is not ready, the task is woken when it may be.
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()>;
}

impl Source for lane::Reader {}

impl Selectable for lane::Reader {
    fn is_ready(&mut self, look: Look) -> bool {
        lane::Reader::is_ready(self, look)
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        lane::Reader::poll_ready(self, cx)
    }
}

impl Source for lane::Writer {}

impl Selectable for lane::Writer {
    fn is_ready(&mut self, look: Look) -> bool {
        lane::Writer::is_ready(self, look)
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        lane::Writer::poll_ready(self, cx)
    }
}
