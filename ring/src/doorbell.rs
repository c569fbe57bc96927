//! What a thread or task sleeps on, and what others ring to wake it.

use std::{
    collections::VecDeque,
    fmt,
    ops::BitOr,
    ptr::NonNull,
    sync::{Arc, PoisonError},
    task::Waker,
    time::Duration,
};

use crossbeam_utils::CachePadded;

use crate::{
    barrier::{Barrier, Scope},
    futex::Futex,
    sync::{AtomicU32, Mutex, Ordering, fence},
};

/// What a sleeper waits for, so that it is not woken for anything else. Combine with `|`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
}

impl BitOr for Interest {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// How closely one side of a lane follows the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// Only at finished batches. This leaves the other side's working cache lines alone.
    Batches,
    /// Also at the batch that the other side is still working on.
    Everything,
}

// The word holds four bits of interest, two for the kinds of sleeper, and a count of wake-ups.
const INTERESTS: u32 = 0b1111;
const THREAD: u32 = 1 << 4;
const TASK: u32 = 1 << 5;
const SLEEPERS: u32 = INTERESTS | THREAD | TASK;

/// The longest sleep when the heavy half of the barrier was refused.
const UNFENCED_SLEEP: Duration = Duration::from_millis(10);

/// Wakes the threads and tasks that wait for a lane or ring. Clones ring the same bell.
///
/// One doorbell can serve any number of lanes, which is how a thread waits on several at once; see
/// [`wait_until`](Self::wait_until). Ringing makes no system call unless somebody sleeps.
#[derive(Clone)]
pub struct Doorbell {
    /// Sleepers set bits in it; a waker clears them all and counts up. Every access is relaxed:
    /// the word publishes nothing, and the fences around it decide who sees whom.
    word: NonNull<AtomicU32>,
    barrier: Barrier,
    sleepers: Arc<Sleepers>,
}

struct Sleepers {
    futex: Futex,
    tasks: Mutex<VecDeque<Waker>>,
    /// Keeps the word's memory alive.
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: the pointer is to an atomic that `sleepers` keeps alive; the rest is `Send` and `Sync`.
unsafe impl Send for Doorbell {}
// SAFETY: as above.
unsafe impl Sync for Doorbell {}

/// An announced sleep: the proof that [`Doorbell::arm`] came before [`Doorbell::sleep`].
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
    #[cfg(all(target_os = "linux", not(eyewall_loom)))]
    pub unsafe fn from_raw(word: NonNull<u32>, owner: Arc<dyn Send + Sync>) -> Self {
        Self::over(word.cast(), Scope::Host, owner)
    }

    fn over(word: NonNull<AtomicU32>, scope: Scope, owner: Arc<dyn Send + Sync>) -> Self {
        let tasks = Mutex::new(VecDeque::new());
        let sleepers = Arc::new(Sleepers { futex: Futex::new(scope), tasks, _owner: owner });
        Self { word, barrier: Barrier::new(scope), sleepers }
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
    pub fn ring_regardless(&self) {
        self.ring();
        self.sleepers.futex.wake_all(self.word());
    }

    /// Tells those with this interest of a finished batch.
    #[inline]
    pub(crate) fn ring_for(&self, interest: Interest) {
        // SeqCst: pairs with the fence in `announce`. Either we see the sleeper's bits, or its last
        // look sees what we stored before this call.
        fence(Ordering::SeqCst);
        self.wake_if(interest.batches());
    }

    /// Tells of progress without paying for a fence. With `Look::Everything` only those who sleep
    /// for good are woken. With `Look::Batches` nappers are too, though one that is just lying down
    /// may be missed and finish its nap.
    #[inline]
    pub(crate) fn nudge(&self, interest: Interest, visible_to: Look) {
        self.barrier.light();
        self.wake_if(match visible_to {
            Look::Batches => interest.batches(),
            Look::Everything => interest.each(),
        });
    }

    #[inline]
    fn wake_if(&self, bits: u32) {
        // Relaxed: see `word`.
        if self.word().load(Ordering::Relaxed) & bits != 0 {
            self.wake();
        }
    }

    #[cold]
    fn wake(&self) {
        let next = |word: u32| (word & SLEEPERS != 0).then(|| (word | SLEEPERS).wrapping_add(1));
        // Relaxed: see `word`. A failure means that another ringer is waking them.
        let Ok(word) = self.word().fetch_update(Ordering::Relaxed, Ordering::Relaxed, next) else {
            return;
        };
        if word & THREAD != 0 {
            self.sleepers.futex.wake_all(self.word());
        }
        if word & TASK != 0 {
            // A waker is foreign code that may come back here, so none runs under the lock.
            let tasks = || self.sleepers.tasks.lock().unwrap_or_else(PoisonError::into_inner);
            let waiting = tasks().len();
            std::iter::from_fn(|| tasks().pop_front()).take(waiting).for_each(Waker::wake);
        }
    }

    /// Announces that this thread is about to sleep. Check the condition once more, with the same
    /// `look`, and then call [`sleep`](Self::sleep).
    ///
    /// With [`Look::Batches`] only a flush is sure to end the sleep, so give it a time-out.
    pub fn arm(&self, interest: Interest, look: Look) -> Ticket {
        self.announce(THREAD, interest, look)
    }

    /// Sleeps until the bell rings or `timeout` passes. It may also return for no reason.
    pub fn sleep(&self, ticket: Ticket, timeout: Option<Duration>) {
        let bound = (!ticket.fenced).then_some(UNFENCED_SLEEP);
        self.sleepers.futex.wait(self.word(), ticket.word, timeout.into_iter().chain(bound).min());
    }

    /// Has the next ring wake `waker`, once. Check the condition once more, with the same `look`,
    /// before waiting. A waker that writes to an eventfd makes the doorbell pollable.
    pub fn register(&self, interest: Interest, look: Look, waker: &Waker) {
        let waker = waker.clone();
        let mut tasks = self.sleepers.tasks.lock().unwrap_or_else(PoisonError::into_inner);
        if !tasks.iter().any(|task| task.will_wake(&waker)) {
            tasks.push_back(waker);
        }
        drop(tasks);
        let _ = self.announce(TASK, interest, look);
    }

    fn announce(&self, kind: u32, interest: Interest, look: Look) -> Ticket {
        let each = if look == Look::Everything { interest.each() } else { 0 };
        let bits = kind | interest.batches() | each;
        // Relaxed: see `word`.
        let word = self.word().fetch_or(bits, Ordering::Relaxed) | bits;
        // SeqCst: pairs with the fences in `ring_for` and `Barrier::light`.
        fence(Ordering::SeqCst);
        Ticket { word, fenced: look == Look::Batches || self.barrier.heavy() }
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
