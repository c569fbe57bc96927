//! What a thread or task sleeps on, and what others ring to wake it.

mod futex;
mod wait;
mod wakers;

use std::{fmt, ops::BitOr, ptr::NonNull, sync::Arc, task::Waker, time::Duration};

use crossbeam_utils::CachePadded;

pub use self::wait::Wait;
use self::{
    futex::Futex,
    wakers::{Registration, WakerQueue},
};
use crate::{
    asymmetric_fence::{AsymmetricFence, Scope},
    sync::{AtomicU32, Mutex, Ordering, fence, lock},
};

/// What a sleeper waits for, so that it is not woken for anything else. Combine with `|`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interest(u32);

impl Interest {
    /// Messages to read.
    pub const DATA: Self = Self(0b01);
    /// Room to write.
    pub const SPACE: Self = Self(0b10);

    /// The bits of a sleeper who wants to hear of whole batches.
    const fn batches(self) -> u32 {
        self.0
    }

    /// The bits of a sleeper who wants to hear of each message.
    const fn each(self) -> u32 {
        self.0 << 2
    }

    const fn bits(self, look: Look) -> u32 {
        match look {
            Look::Batches => self.batches(),
            Look::Everything => self.batches() | self.each(),
        }
    }
}

impl BitOr for Interest {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// How closely one side of a lane follows the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Look {
    /// Only at finished batches. This leaves the other side's working cache lines alone.
    Batches,
    /// Also at the batch that the other side is still working on.
    Everything,
}

// The word holds four bits of interest, two for the kinds of sleeper, one by which tasks ask
// ringers to fence, and a count of wake-ups.
const INTERESTS: u32 = 0b1111;
const THREAD: u32 = 1 << 4;
const TASK: u32 = 1 << 5;
const SLEEPERS: u32 = INTERESTS | THREAD | TASK;
const FENCE: u32 = 1 << 6;
const WAKE_UP: u32 = 1 << 7;

/// How many nudges fence after a task has waited: about the price of one heavy barrier.
const FENCE_CREDIT: u32 = if cfg!(eyewall_loom) { 1 } else { 64 };

/// Stands in for a word that always needs attention.
#[cfg(not(eyewall_loom))]
static EVERYONE: AtomicU32 = AtomicU32::new(u32::MAX);

/// The longest sleep when the heavy half of the barrier was refused.
const UNFENCED_SLEEP: Duration = Duration::from_millis(10);

/// Wakes the threads and tasks that wait for a lane or ring. Clones ring the same bell.
///
/// One doorbell can serve any number of lanes, which is how a thread waits on several at once; see
/// [`wait_until`](Self::wait_until). Ringing makes no system call unless somebody sleeps.
///
/// A condition of your own can share the wait, if whoever makes it true then rings:
///
/// ```
/// use std::sync::atomic::{AtomicBool, Ordering};
/// use eyewall_ring::{Doorbell, Interest, Wait, lane};
///
/// let (doorbell, stop) = (Doorbell::new(), AtomicBool::new(false));
/// let (_writer, mut reader) = lane::Builder::new(4096).reader_doorbell(doorbell.clone()).build()?;
/// let woken_by = std::thread::scope(|scope| {
///     scope.spawn(|| {
///         stop.store(true, Ordering::Release);
///         doorbell.ring();
///     });
///     doorbell.wait_until(Wait::Adaptive, Interest::DATA, None, |look| match reader.ready(look) {
///         Ok(false) => stop.load(Ordering::Acquire).then_some("the flag"),
///         _ => Some("the lane"),
///     })
/// });
/// assert_eq!(woken_by, Some("the flag"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Doorbell {
    /// Sleepers set bits in it; a waker clears them all and counts up. Every access is relaxed:
    /// the word publishes nothing, and the fences around it decide who sees whom.
    word: NonNull<AtomicU32>,
    /// What a nudge looks at first: the word, or `EVERYONE` if it has to fence before it may.
    probe: NonNull<AtomicU32>,
    barrier: AsymmetricFence,
    sleepers: Arc<Sleepers>,
}

struct Sleepers {
    futex: Futex,
    tasks: WakerQueue,
    /// A heavy barrier has run since `FENCE` was last set, which happens only under this lock.
    fences_known: Mutex<bool>,
    fence_credit: AtomicU32,
    /// Keeps the word's memory alive.
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: the pointers are to atomics that are static or that `sleepers` keeps alive; the rest is `Send` and `Sync`.
unsafe impl Send for Doorbell {}
// SAFETY: as above.
unsafe impl Sync for Doorbell {}

/// An announced sleep: the proof that [`Doorbell::arm`] came before [`Doorbell::sleep`].
#[doc(hidden)]
#[derive(Debug)]
#[must_use = "look once more, then pass this to `Doorbell::sleep`"]
pub struct Ticket {
    word: u32,
    fenced: bool,
}

impl Doorbell {
    /// A doorbell for the threads and tasks of this process.
    pub fn new() -> Self {
        let word = Arc::new(CachePadded::new(AtomicU32::new(0)));
        Self::over(NonNull::from(&**word), Scope::Process, word)
    }

    /// A doorbell whose word lies in memory that other processes map too. They can wake this
    /// process's threads, but not its [registered](Self::register) tasks.
    ///
    /// # Safety
    ///
    /// `word` must be aligned, valid for reads and writes while `owner` lives, and accessed only
    /// atomically. Any value will do.
    #[doc(hidden)]
    #[cfg(all(target_os = "linux", not(eyewall_loom)))]
    pub unsafe fn from_raw(word: NonNull<u32>, owner: Arc<dyn Send + Sync>) -> Self {
        Self::over(word.cast(), Scope::Host, owner)
    }

    /// A doorbell that nobody will sleep on, so that nudging it needs no fence on any system.
    pub(crate) fn sleepless() -> Self {
        let doorbell = Self::new();
        Self { probe: doorbell.word, ..doorbell }
    }

    fn over(word: NonNull<AtomicU32>, scope: Scope, owner: Arc<dyn Send + Sync>) -> Self {
        let sleepers = Arc::new(Sleepers {
            futex: Futex::new(scope),
            tasks: WakerQueue::default(),
            fences_known: Mutex::new(false),
            fence_credit: AtomicU32::new(0),
            _owner: owner,
        });
        let (barrier, probe) = (AsymmetricFence::new(scope), word);
        #[cfg(not(eyewall_loom))]
        let probe = if barrier.is_asymmetric() { probe } else { NonNull::from(&EVERYONE) };
        Self { word, probe, barrier, sleepers }
    }

    #[inline]
    fn word(&self) -> &AtomicU32 {
        // SAFETY: `self.sleepers` keeps the word alive, and it is only ever accessed atomically.
        unsafe { self.word.as_ref() }
    }

    /// Wakes every sleeper, whatever it waits for. Call it after making their condition true.
    pub fn ring(&self) {
        self.ring_for(Interest::DATA | Interest::SPACE);
    }

    /// Like [`ring`](Self::ring), but does not trust the word to say who sleeps. A process that
    /// died while ringing may have cleared it and woken nobody.
    #[doc(hidden)]
    pub fn ring_regardless(&self) {
        self.ring();
        self.sleepers.futex.wake_all(self.word());
    }

    /// Tells those with this interest of a finished batch.
    #[inline]
    pub(crate) fn ring_for(&self, interest: Interest) {
        self.ring_bits(interest.batches());
    }

    #[inline]
    fn ring_bits(&self, bits: u32) {
        // SeqCst: pairs with the fence in `set`. Either we see the sleeper's bits, or its last look
        // sees what we stored before this call.
        fence(Ordering::SeqCst);
        // Relaxed: see `word`.
        if self.word().load(Ordering::Relaxed) & bits != 0 {
            self.wake();
        }
    }

    /// Tells of progress without paying for a fence. With `Look::Everything` only those who sleep
    /// for good are woken. With `Look::Batches` nappers are too, though one that is just lying down
    /// may be missed and finish its nap.
    #[inline]
    pub(crate) fn ring_unfenced(&self, interest: Interest, visible_to: Look) {
        let bits = match visible_to {
            Look::Batches => interest.batches(),
            Look::Everything => interest.each(),
        };
        self.barrier.light_if_asymmetric();
        if self.probe() & (bits | FENCE) != 0 {
            self.ring_after_fence(bits);
        }
    }

    #[inline]
    fn probe(&self) -> u32 {
        // Loom's atomics cannot be static, so it has no `EVERYONE`.
        if cfg!(eyewall_loom) && !self.barrier.is_asymmetric() {
            return u32::MAX;
        }
        // SAFETY: it points to the word or to a static. Relaxed: see `word`.
        unsafe { self.probe.as_ref() }.load(Ordering::Relaxed)
    }

    #[cold]
    fn ring_after_fence(&self, bits: u32) {
        self.barrier.light();
        // Relaxed: see `word`.
        let word = self.word().load(Ordering::Relaxed);
        if word & FENCE != 0 {
            self.ring_on_credit(bits);
        } else if word & bits != 0 {
            self.wake();
        }
    }

    /// Rings in full, and withdraws the request for fences once they have cost what it saves. That
    /// is always safe: whoever reads the word afterwards sees the bits of each task that relied on
    /// the request.
    fn ring_on_credit(&self, bits: u32) {
        self.ring_bits(bits);
        // Relaxed, all three: see `word`, and a miscount only moves the moment.
        match self.sleepers.fence_credit.load(Ordering::Relaxed) {
            0 => _ = self.word().fetch_and(!FENCE, Ordering::Relaxed),
            credit => self.sleepers.fence_credit.store(credit - 1, Ordering::Relaxed),
        }
    }

    #[cold]
    fn wake(&self) {
        let woken = |word: u32| (word & !SLEEPERS).wrapping_add(WAKE_UP);
        let next = |word: u32| (word & SLEEPERS != 0).then(|| woken(word));
        // Relaxed: see `word`. A failure means that another ringer is waking them.
        let Ok(word) = self.word().fetch_update(Ordering::Relaxed, Ordering::Relaxed, next) else {
            return;
        };
        if word & THREAD != 0 {
            self.sleepers.futex.wake_all(self.word());
        }
        if word & TASK != 0 {
            self.sleepers.tasks.wake_all();
        }
    }

    /// Announces that this thread is about to sleep. Check the condition once more, with the same
    /// `look`, and then call [`sleep`](Self::sleep).
    ///
    /// With [`Look::Batches`] only a flush is sure to end the sleep, so give it a time-out.
    #[doc(hidden)]
    pub fn arm(&self, interest: Interest, look: Look) -> Ticket {
        self.announce(THREAD | interest.bits(look), look)
    }

    /// Sleeps until the bell rings or `timeout` passes. It may also return for no reason.
    #[doc(hidden)]
    pub fn sleep(&self, ticket: Ticket, timeout: Option<Duration>) {
        let bound = (!ticket.fenced).then_some(UNFENCED_SLEEP);
        self.sleepers.futex.wait(self.word(), ticket.word, timeout.into_iter().chain(bound).min());
    }

    /// Has the next ring wake `waker`, once. Check the condition once more, with the same `look`,
    /// before waiting. A waker that writes to an eventfd makes the doorbell pollable.
    ///
    /// The waker is kept until that ring, so this suits one that lives as long as the doorbell.
    /// A future that may be cancelled should use [`wait_until_async`](Self::wait_until_async).
    pub fn register(&self, interest: Interest, look: Look, waker: &Waker) {
        self.sleepers.tasks.add(waker);
        self.announce_task(interest, look, waker);
    }

    /// Like [`register`](Self::register), for as long as the place is kept. Another process
    /// cannot call a waker, so on a doorbell that it may ring the task stays runnable instead.
    pub(crate) fn enlist(&self, interest: Interest, waker: &Waker) -> Option<Registration<'_>> {
        if self.barrier.scope() != Scope::Process {
            waker.wake_by_ref();
            return None;
        }
        let place = self.sleepers.tasks.hold(waker);
        self.announce_task(interest, Look::Everything, waker);
        Some(place)
    }

    /// A task has no clock to nap by, and would run the heavy barrier at every wait. So it asks
    /// ringers to fence for a while. One heavy barrier makes sure that they all know, and no more
    /// are needed for as long as the request stands.
    fn announce_task(&self, interest: Interest, look: Look, waker: &Waker) {
        let bits = TASK | interest.bits(look);
        if look == Look::Batches || !self.barrier.interrupts_process() {
            let _ = self.announce(bits, look);
            return;
        }
        let mut known = lock(&self.sleepers.fences_known);
        // Relaxed: the credit only decides what is cheapest.
        self.sleepers.fence_credit.store(FENCE_CREDIT, Ordering::Relaxed);
        let before = self.set(bits | FENCE);
        *known = (*known && before & FENCE != 0) || self.barrier.heavy();
        if !*known {
            drop(known);
            waker.wake_by_ref();
        }
    }

    fn announce(&self, bits: u32, look: Look) -> Ticket {
        let word = self.set(bits) | bits;
        Ticket { word, fenced: look == Look::Batches || self.barrier.heavy() }
    }

    /// Sets a sleeper's bits ahead of its last look, and gives the word as it was.
    fn set(&self, bits: u32) -> u32 {
        // Relaxed: see `word`.
        let before = self.word().fetch_or(bits, Ordering::Relaxed);
        // SeqCst: pairs with the fences in `ring_bits` and `AsymmetricFence::light`.
        fence(Ordering::SeqCst);
        before
    }
}

impl Default for Doorbell {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Doorbell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Doorbell").finish_non_exhaustive()
    }
}
