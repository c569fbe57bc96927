//! The waiter's side of a doorbell: asking for a wake-up, and sleeping until it comes.
//!
//! A waiter first arms the doorbell, then checks its condition once more, and only then sleeps.

use std::{task::Waker, time::Duration};

use super::{
    Doorbell, Interest, Look,
    fence_request::GRACE_PERIOD,
    wakers::Registration,
    word::{self, FENCE, RequestId, TASK, THREAD},
};
use crate::sync::{Ordering, fence};

/// The proof that a thread has armed a doorbell, which it needs in order to sleep on it.
#[derive(Debug)]
#[must_use = "check the condition once more, then pass this to `Doorbell::sleep`"]
pub struct Ticket {
    word: u32,
    time_limit: Option<Duration>,
}

impl Ticket {
    /// The value of the doorbell's word to sleep on. Any other value ends the sleep at once.
    pub fn expected(&self) -> u32 {
        self.word
    }

    /// The longest that the sleep may last, if a ringer can still miss the waiter. After it, arm the
    /// doorbell and check the condition again.
    pub fn time_limit(&self) -> Option<Duration> {
        self.time_limit
    }
}

impl Doorbell {
    /// Arms the doorbell for a thread. With `Look::Batches` only a flush is sure to wake it.
    pub(crate) fn arm_thread(&self, interest: Interest, look: Look) -> Ticket {
        let (word, unconfirmed) = self.arm_as(THREAD, interest, look);
        let is_safe = unconfirmed.is_none_or(|request| self.confirm(request, &mut false));
        Ticket { word, time_limit: (!is_safe).then_some(GRACE_PERIOD) }
    }

    /// Arms the doorbell for a thread that will nap. It also requests fences if `count_traffic`,
    /// though a nap does not need them: the request survives only if few messages follow.
    pub(super) fn arm_nap(&self, interest: Interest, count_traffic: bool) -> Ticket {
        let request_fences = count_traffic && self.ringers_can_skip_fences();
        let word = self.set_bits(THREAD | interest.batches(), request_fences);
        Ticket { word, time_limit: Some(super::Wait::NAP) }
    }

    /// Sleeps until the bell rings or `timeout` passes. It may also return for no reason.
    pub(crate) fn sleep_on(&self, ticket: Ticket, timeout: Option<Duration>) {
        // Loom has no clock, so there a ticket's time limit is over at once.
        if cfg!(eyewall_loom) && ticket.time_limit.is_some() {
            return;
        }
        let timeout = [timeout, ticket.time_limit].into_iter().flatten().min();
        self.local.futex.wait(self.word(), ticket.word, timeout);
    }

    /// Has the next ring wake `waker`, once. Check the condition once more, with the same `look`,
    /// before waiting. A waker that writes to an eventfd makes the doorbell pollable.
    ///
    /// The waker is kept until that ring, so this suits one that lives as long as the doorbell.
    /// A future that may be cancelled should use [`wait_until_async`](Self::wait_until_async).
    pub fn register(&self, interest: Interest, look: Look, waker: &Waker) {
        if let Some(request) = self.register_unconfirmed(interest, look, waker) {
            self.confirm_or_wake(request, &mut false, waker);
        }
    }

    /// The first step of `register`. Pass a request that it returns to `confirm_or_wake`.
    pub(crate) fn register_unconfirmed(
        &self,
        interest: Interest,
        look: Look,
        waker: &Waker,
    ) -> Option<RequestId> {
        self.local.wakers.add(waker);
        self.arm_as(TASK, interest, look).1
    }

    /// The second step of `register`. A task cannot sleep with a time limit, so it stays runnable
    /// until the request is confirmed.
    ///
    /// One heavy fence confirms all requests that were made before it, on any doorbell of this
    /// process. `ran_heavy_fence` says whether the caller has run one since it made `request`.
    pub(crate) fn confirm_or_wake(
        &self,
        request: RequestId,
        ran_heavy_fence: &mut bool,
        waker: &Waker,
    ) {
        if !self.confirm(request, ran_heavy_fence) {
            waker.wake_by_ref();
        }
    }

    /// Drops a waker that `register` left in the doorbell, if it is still there.
    pub(crate) fn unregister(&self, waker: &Waker) {
        self.local.wakers.remove(waker);
    }

    /// Like `register` with `Look::Everything`, but only while the registration is kept.
    pub(super) fn register_scoped(&self, interest: Interest, waker: &Waker) -> Registration {
        let registration = self.local.wakers.add_scoped(waker);
        if let (_, Some(request)) = self.arm_as(TASK, interest, Look::Everything) {
            self.confirm_or_wake(request, &mut false, waker);
        }
        registration
    }

    /// How closely the waiters with this interest look, if there are any. A waiter that has armed
    /// the doorbell gets `None` only if it has been woken since.
    pub(crate) fn armed_look(&self, interest: Interest) -> Option<Look> {
        // Relaxed: see `word`.
        let word = self.word().load(Ordering::Relaxed);
        if word & interest.messages() != 0 {
            Some(Look::Everything)
        } else {
            (word & interest.batches() != 0).then_some(Look::Batches)
        }
    }

    /// Whether ringers fence after each message now, because they were asked to or always do.
    pub(super) fn ringers_fence(&self) -> bool {
        // Relaxed: this only decides what is cheapest.
        !self.ringers_can_skip_fences() || self.word().load(Ordering::Relaxed) & FENCE != 0
    }

    /// Another process may have been granted `membarrier` even if this one was refused it.
    fn ringers_can_skip_fences(&self) -> bool {
        self.fence.is_asymmetric() || self.is_shared_between_processes()
    }

    /// Sets the bits of a `THREAD` or a `TASK`. Returns the new word, and the fence request that has
    /// to be confirmed before no ringer can miss the waiter.
    fn arm_as(&self, kind: u32, interest: Interest, look: Look) -> (u32, Option<RequestId>) {
        let request_fences = look == Look::Everything && self.ringers_can_skip_fences();
        let word = self.set_bits(kind | interest.bits(look), request_fences);
        let request = RequestId::of(word);
        let is_unconfirmed = request_fences && !self.local.fence_request.is_confirmed(request);
        (word, is_unconfirmed.then_some(request))
    }

    /// Sets a waiter's bits ahead of its last look, and returns the new word.
    fn set_bits(&self, bits: u32, request_fences: bool) -> u32 {
        // Relaxed, all three: see `word`.
        let word = if request_fences {
            self.local.fence_request.renew();
            let change = |word| word::with_fence_request(word) | bits;
            let (Ok(before) | Err(before)) =
                self.word().fetch_update(Ordering::Relaxed, Ordering::Relaxed, |w| Some(change(w)));
            if before & FENCE == 0 {
                self.local.fence_request.forget_earlier();
            }
            change(before)
        } else {
            self.word().fetch_or(bits, Ordering::Relaxed) | bits
        };
        // SeqCst: pairs with the fence in `load_after_fence`.
        fence(Ordering::SeqCst);
        word
    }

    /// Tries to confirm a fence request, and returns whether it is confirmed now.
    fn confirm(&self, request: RequestId, ran_heavy_fence: &mut bool) -> bool {
        // Loom models the heavy fence for each doorbell apart, so there none can be shared.
        if !*ran_heavy_fence || cfg!(eyewall_loom) {
            *ran_heavy_fence = self.fence.heavy();
        }
        let fence_request = &self.local.fence_request;
        let is_confirmed =
            *ran_heavy_fence || fence_request.has_outlasted_grace(request, &self.fence);
        if is_confirmed {
            fence_request.set_confirmed(request);
        }
        is_confirmed
    }
}
