//! What a thread or task sleeps on, and what others ring to wake it.
//!
//! This file has the ringer's side. `arm` has the waiter's side, and `wait` decides when to sleep.

mod arm;
mod fence_request;
mod futex;
mod history;
mod interest;
mod wait;
mod wakers;
mod word;

use std::{fmt, ptr::NonNull, sync::Arc};

use crossbeam_utils::CachePadded;

pub use self::{
    arm::Ticket,
    interest::{Interest, Look},
    wait::Wait,
};
use self::{
    fence_request::FenceRequest,
    futex::Futex,
    history::History,
    wakers::WakerQueue,
    word::{FENCE, TASK, THREAD},
};
pub(crate) use self::{wakers::Registration, word::RequestId};
use crate::{
    asymmetric_fence::{AsymmetricFence, Scope},
    sync::{AtomicU32, Ordering, fence},
};

/// Takes the word's place in a ringer's first check where every ring needs a full fence.
#[cfg(not(eyewall_loom))]
static ALL_BITS: AtomicU32 = AtomicU32::new(u32::MAX);

/// Wakes the threads and tasks that wait for a lane or ring. Clones ring the same bell.
///
/// One doorbell can serve any number of lanes, which is how a thread waits on several at once; see
/// [`wait_until`](Self::wait_until), and [`ReadySet`](crate::ReadySet) for many lanes. Ringing makes
/// no system call unless somebody sleeps.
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
    /// Waiters set bits in this word, and a wake-up clears them. Every access is relaxed: the word
    /// publishes nothing, and the fences around it decide who sees whom.
    word: NonNull<AtomicU32>,
    /// What an unfenced ring checks first: the word, or `ALL_BITS` if there is no `membarrier`.
    first_check: NonNull<AtomicU32>,
    fence: AsymmetricFence,
    local: Arc<Local>,
}

/// The part of a doorbell that its clones share, and other processes do not.
struct Local {
    futex: Futex,
    wakers: WakerQueue,
    fence_request: FenceRequest,
    history: History,
    /// Keeps the word's memory alive.
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: the pointers are to atomics that are static or that `local` keeps alive. The other fields
// are `Send` and `Sync`.
unsafe impl Send for Doorbell {}
// SAFETY: as above.
unsafe impl Sync for Doorbell {}

impl Doorbell {
    /// A doorbell for the threads and tasks of this process.
    pub fn new() -> Self {
        let word = Arc::new(CachePadded::new(AtomicU32::new(0)));
        Self::with_scope(NonNull::from(&**word), Scope::Process, word)
    }

    /// A doorbell whose word lies in memory that other processes map too, for a
    /// [transport of your own](crate::lane#transports-of-your-own). A new word should be 0, and have
    /// a cache line to itself.
    ///
    /// Other processes can wake the threads that sleep on it, but cannot call a waker. So they do
    /// not wake [registered](Self::register) tasks, and a future that waits on it stays runnable.
    ///
    /// # Safety
    ///
    /// `word` must be aligned, valid for reads and writes while `owner` lives, and accessed only
    /// atomically. Any value in it is safe.
    #[cfg(all(target_os = "linux", not(eyewall_loom)))]
    pub unsafe fn from_raw(word: NonNull<u32>, owner: Arc<dyn Send + Sync>) -> Self {
        Self::with_scope(word.cast(), Scope::Host, owner)
    }

    /// One doorbell as each of `N` processes sees it.
    #[cfg(eyewall_loom)]
    pub fn between_processes<const N: usize>() -> [Self; N] {
        let word = Arc::new(AtomicU32::new(0));
        let fence = AsymmetricFence::new(Scope::Host);
        let futex = Futex::new(Scope::Host);
        std::array::from_fn(|_| {
            Self::from_parts(NonNull::from(&*word), fence.clone(), futex.clone(), word.clone())
        })
    }

    /// A doorbell that nobody will sleep on, so that an unfenced ring needs no fence on any system.
    pub(crate) fn sleepless() -> Self {
        let doorbell = Self::new();
        Self { first_check: doorbell.word, ..doorbell }
    }

    fn with_scope(word: NonNull<AtomicU32>, scope: Scope, owner: Arc<dyn Send + Sync>) -> Self {
        Self::from_parts(word, AsymmetricFence::new(scope), Futex::new(scope), owner)
    }

    fn from_parts(
        word: NonNull<AtomicU32>,
        fence: AsymmetricFence,
        futex: Futex,
        owner: Arc<dyn Send + Sync>,
    ) -> Self {
        let local = Arc::new(Local {
            futex,
            wakers: WakerQueue::default(),
            fence_request: FenceRequest::new(),
            history: History::default(),
            _owner: owner,
        });
        #[cfg(not(eyewall_loom))]
        let first_check = if fence.is_asymmetric() { word } else { NonNull::from(&ALL_BITS) };
        #[cfg(eyewall_loom)]
        let first_check = word;
        Self { word, first_check, fence, local }
    }

    #[inline]
    pub(crate) fn word(&self) -> &AtomicU32 {
        // SAFETY: `self.local` keeps the word alive, and it is only ever accessed atomically.
        unsafe { self.word.as_ref() }
    }

    /// Whether other processes can ring this doorbell.
    pub(crate) fn is_shared_between_processes(&self) -> bool {
        self.fence.scope() == Scope::Host
    }

    /// Whether the two are clones of one doorbell.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.local, &other.local)
    }

    /// Wakes every waiter, whatever it waits for. Call it after making their condition true.
    pub fn ring(&self) {
        self.ring_for(Interest::DATA | Interest::SPACE);
    }

    /// Like [`ring`](Self::ring), but always makes the system call that wakes threads. Use it after
    /// the death of another process, which may have begun to ring and not finished.
    pub fn ring_regardless(&self) {
        self.ring();
        self.local.futex.wake_all(self.word());
    }

    /// Tells the waiters with this interest of a finished batch.
    #[inline]
    pub(crate) fn ring_for(&self, interest: Interest) {
        if self.load_after_fence() & interest.batches() != 0 {
            self.wake();
        }
    }

    /// Tells of progress, normally without paying for a fence.
    ///
    /// Progress that only `Look::Everything` can see wakes only the waiters that look so closely.
    /// Progress that `Look::Batches` can see wakes napping threads too. One that is just starting
    /// its nap may be missed, and then wakes at the nap's time limit.
    #[inline]
    pub(crate) fn ring_unfenced(&self, interest: Interest, visible_to: Look) {
        if self.may_have_waiter(interest, visible_to) {
            self.wake_if_waiting(interest, visible_to);
        }
    }

    #[cold]
    fn wake_if_waiting(&self, interest: Interest, visible_to: Look) {
        if self.has_waiter(interest, visible_to) {
            self.wake();
        }
    }

    /// The first step of an unfenced ring. If it returns true, call `has_waiter`.
    #[inline]
    pub(crate) fn may_have_waiter(&self, interest: Interest, visible_to: Look) -> bool {
        self.fence.light_if_asymmetric();
        // Loom's atomics cannot be static, so it has no `ALL_BITS`.
        if cfg!(eyewall_loom) && !self.fence.is_asymmetric() {
            return true;
        }
        // SAFETY: it points to the word or to a static. Relaxed: see `word`.
        let word = unsafe { self.first_check.as_ref() }.load(Ordering::Relaxed);
        word & (bits_to_wake(interest, visible_to) | FENCE) != 0
    }

    /// The second step of an unfenced ring, which does fence. If it returns true, the caller must
    /// wake the waiters.
    pub(crate) fn has_waiter(&self, interest: Interest, visible_to: Look) -> bool {
        let word = self.load_after_fence();
        let has_waiter = word & bits_to_wake(interest, visible_to) != 0;
        if !has_waiter && word & FENCE != 0 && self.local.fence_request.count_fence(word) {
            // Relaxed: see `word`.
            self.word().fetch_and(!FENCE, Ordering::Relaxed);
        }
        has_waiter
    }

    #[inline]
    fn load_after_fence(&self) -> u32 {
        // SeqCst: pairs with the fence in `set_bits`. Either we see the waiter's bits, or its last
        // look sees what we stored before this call.
        fence(Ordering::SeqCst);
        // Relaxed: see `word`.
        self.word().load(Ordering::Relaxed)
    }

    #[cold]
    fn wake(&self) {
        // Relaxed: see `word`.
        let before =
            self.word().fetch_update(Ordering::Relaxed, Ordering::Relaxed, word::after_wake_up);
        // A failure means that another ringer has cleared the bits, and is waking the waiters.
        let Ok(word) = before else { return };
        if word & THREAD != 0 {
            self.local.futex.wake_all(self.word());
        }
        if word & TASK != 0 {
            self.local.wakers.wake_all();
        }
    }
}

/// The bits of the waiters that can see progress which is visible to this look.
#[inline]
const fn bits_to_wake(interest: Interest, visible_to: Look) -> u32 {
    match visible_to {
        Look::Batches => interest.batches(),
        Look::Everything => interest.messages(),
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
