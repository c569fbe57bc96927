//! Waiting on several channels at once, alone or within an event loop.

use std::{
    os::fd::{AsFd, BorrowedFd},
    sync::Arc,
    task::{Context, Wake, Waker},
    time::{Duration, Instant},
};

use eyewall_ring::Look;
use nix::{
    poll::{PollFd, PollFlags, ppoll},
    sys::eventfd::{EfdFlags, EventFd},
};

use crate::{
    Error,
    end::{Source, deadline_after},
    error::During,
};

/// How many times a wait checks a source before it sleeps, counted over all its sources.
const SPINS: usize = 256;

/// Waits for the first of several ends to be ready, whatever their channels and types. The ends
/// of lanes from `eyewall-ring` and `eyewall-net` can be among them: see [`Source`]. Ends that are
/// ready together are chosen in turn.
///
/// ```
/// use eyewall_shm::{Builder, Selector};
///
/// let orders = Builder::one_to_one().anonymous::<u64>()?;
/// let commands = Builder::one_to_one().anonymous::<[u8]>()?;
/// let mut operator = commands.sender()?;
/// operator.send(b"stop")?;
///
/// let (mut orders, mut commands) = (orders.receiver()?, commands.receiver()?);
/// assert_eq!(Selector::new()?.wait(&mut [&mut orders, &mut commands]), 1);
/// assert_eq!(&*commands.try_recv()?, b"stop");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// In an event loop, register its descriptor for reading, and call [`try_wait`](Self::try_wait)
/// until it returns `None`: at the start, and whenever the descriptor is readable.
#[derive(Debug)]
pub struct Selector {
    event: Arc<Event>,
    waker: Waker,
    /// The index to look at first.
    next: usize,
}

#[derive(Debug)]
struct Event(EventFd);

impl Wake for Event {
    fn wake(self: Arc<Self>) {
        // It fails only if the count is at its limit, and then the descriptor is readable anyway.
        let _ = self.0.write(1);
    }
}

impl Selector {
    /// Creates a selector.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if this process may open no more descriptors.
    pub fn new() -> Result<Self, Error> {
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        let event = Arc::new(Event(event.during("create an eventfd")?));
        Ok(Self { waker: event.clone().into(), event, next: 0 })
    }

    /// Waits until a source is ready, and returns its index.
    ///
    /// # Panics
    ///
    /// If there is no source.
    pub fn wait(&mut self, sources: &mut [&mut dyn Source]) -> usize {
        assert!(!sources.is_empty(), "a selector would wait for ever on no source");
        self.wait_timeout(sources, Duration::MAX).expect("only a time-out gives none")
    }

    /// Like [`wait`](Self::wait), but returns `None` after `timeout`.
    pub fn wait_timeout(
        &mut self,
        sources: &mut [&mut dyn Source],
        timeout: Duration,
    ) -> Option<usize> {
        for spin in 0..=SPINS / sources.len().max(1) {
            // A close first look keeps a busy source from hiding another's unfinished batch.
            let look = if spin == 0 { Look::Everything } else { Look::Batches };
            if let Some(index) = self.choose(sources, |source| source.is_ready(look)) {
                return Some(index);
            }
            std::hint::spin_loop();
        }
        let deadline = deadline_after(timeout);
        loop {
            let chosen = self.try_wait(sources);
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if chosen.is_some() || left == Some(Duration::ZERO) {
                return chosen;
            }
            // If a signal interrupts the call, the loop just runs again.
            let _ = ppoll(
                &mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)],
                left.map(Into::into),
                None,
            );
        }
    }

    /// Returns the index of a source that is ready now. After `None`, the selector's descriptor
    /// becomes readable when one may be ready.
    pub fn try_wait(&mut self, sources: &mut [&mut dyn Source]) -> Option<usize> {
        self.choose(sources, |source| source.is_ready(Look::Everything)).or_else(|| {
            // It fails only if the count is zero already.
            let _ = self.event.0.read();
            let waker = self.waker.clone();
            self.choose(sources, |source| {
                source.poll_ready(&mut Context::from_waker(&waker)).is_ready()
            })
        })
    }

    fn choose(
        &mut self,
        sources: &mut [&mut dyn Source],
        mut is_ready: impl FnMut(&mut dyn Source) -> bool,
    ) -> Option<usize> {
        let first = self.next.min(sources.len());
        let index =
            (first..sources.len()).chain(0..first).find(|&index| is_ready(sources[index]))?;
        self.next = index + 1;
        Some(index)
    }
}

impl AsFd for Selector {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.0.as_fd()
    }
}
