//! Sleeping on many doorbells at once, with `futex_waitv`.

use std::{
    ptr,
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use eyewall_ring::{__private::Ticket, Doorbell};
use nix::{errno::Errno, libc};

/// The most futexes that one call of `futex_waitv` accepts.
const MAX_FUTEXES: usize = 128;
const FUTEX2_SIZE_U32: u32 = 2;

/// The kernel's `struct futex_waitv`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Waiter {
    expected: u64,
    address: u64,
    flags: u32,
    reserved: u32,
}

/// The kernel's `struct __kernel_timespec`, which has 64-bit fields on every system.
#[repr(C)]
struct Timespec {
    seconds: i64,
    nanoseconds: i64,
}

/// How many doorbells one thread can sleep on. Without `futex_waitv`, which came with Linux 5.16
/// and which a sandbox may forbid, that is one.
pub(super) fn max_doorbells() -> usize {
    static IS_SUPPORTED: OnceLock<bool> = OnceLock::new();
    let is_supported = *IS_SUPPORTED.get_or_init(|| wait_for_any(&[], None) == Err(Errno::EINVAL));
    if is_supported { MAX_FUTEXES - 1 } else { 1 }
}

/// A sleep on one doorbell, which has been armed for it.
#[derive(Debug)]
pub(super) struct Sleep {
    doorbell: Doorbell,
    expected: u32,
    deadline: Option<Instant>,
}

impl Sleep {
    pub(super) fn new(doorbell: &Doorbell, ticket: Ticket) -> Self {
        Self {
            doorbell: doorbell.clone(),
            expected: ticket.expected(),
            deadline: ticket.time_limit().map(|limit| Instant::now() + limit),
        }
    }

    pub(super) fn is_over(&self) -> bool {
        // SAFETY: the doorbell keeps its word mapped, and the word is only accessed atomically.
        let word = unsafe { AtomicU32::from_ptr(self.doorbell.word_ptr().cast_mut()) };
        // Relaxed: the word publishes nothing. The task looks at its lane once it has been woken.
        word.load(Ordering::Relaxed) != self.expected
            || self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }
}

/// Lets other threads end the sleep of a thread that is waiting for a [`SleepSet`].
#[derive(Debug, Default)]
pub(super) struct Interrupt {
    /// Relaxed: the lock around the list of sleeps orders each change after the snapshot that it
    /// makes out of date.
    count: AtomicU32,
}

impl Interrupt {
    pub(super) fn raise(&self) {
        // Relaxed: see `count`.
        self.count.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the kernel uses the address only as a key.
        unsafe { libc::syscall(libc::SYS_futex, self.count.as_ptr(), libc::FUTEX_WAKE, 1) };
    }
}

/// A snapshot of the futexes to sleep on. It holds only their addresses, so that a sleeping thread
/// keeps no segment open. If one has been unmapped meanwhile, the sleep just ends early.
#[derive(Default)]
pub(super) struct SleepSet {
    /// The first is the interrupt's.
    waiters: Vec<Waiter>,
    deadline: Option<Instant>,
}

impl SleepSet {
    pub(super) fn reset(&mut self, interrupt: &Interrupt) {
        self.waiters.clear();
        self.deadline = None;
        // Relaxed: see `Interrupt::count`.
        self.push(interrupt.count.as_ptr(), interrupt.count.load(Ordering::Relaxed));
    }

    pub(super) fn add(&mut self, sleep: &Sleep) {
        self.push(sleep.doorbell.word_ptr(), sleep.expected);
        self.deadline = self.deadline.into_iter().chain(sleep.deadline).min();
    }

    fn push(&mut self, word: *const u32, expected: u32) {
        let address = word.expose_provenance() as u64;
        let flags = FUTEX2_SIZE_U32;
        self.waiters.push(Waiter { expected: expected.into(), address, flags, reserved: 0 });
    }

    /// Sleeps until any of the futexes changes or the earliest deadline passes. It may also return
    /// early.
    pub(super) fn wait(&mut self) {
        let timeout = self.deadline.map(|at| at.saturating_duration_since(Instant::now()));
        let result = match self.waiters.last() {
            Some(only) if max_doorbells() == 1 => wait_for_one(only, timeout),
            _ => wait_for_any(&self.waiters, timeout),
        };
        let is_expected = matches!(
            result,
            Ok(()) | Err(Errno::EAGAIN | Errno::EINTR | Errno::ETIMEDOUT | Errno::EFAULT)
        );
        if !is_expected {
            // The kernel is short of memory, or a sandbox has tightened. Poll until that passes.
            thread::sleep(Duration::from_millis(1));
        }
    }
}

fn wait_for_one(waiter: &Waiter, timeout: Option<Duration>) -> nix::Result<()> {
    let timeout = timeout.map(nix::sys::time::TimeSpec::from_duration);
    let timeout = timeout.as_ref().map_or(ptr::null(), |timeout| ptr::from_ref(timeout.as_ref()));
    let (address, expected) = (waiter.address as usize, waiter.expected as u32);
    // SAFETY: the kernel only reads the word and the time-out, and fails on a bad address.
    let result =
        unsafe { libc::syscall(libc::SYS_futex, address, libc::FUTEX_WAIT, expected, timeout) };
    Errno::result(result).map(drop)
}

fn wait_for_any(waiters: &[Waiter], timeout: Option<Duration>) -> nix::Result<()> {
    let deadline = timeout.map(monotonic_time_after).transpose()?;
    // SAFETY: the kernel only reads the array, the words and the deadline, and fails on a bad
    // address.
    let result = unsafe {
        libc::syscall(
            libc::SYS_futex_waitv,
            waiters.as_ptr(),
            waiters.len() as u32,
            0,
            deadline.as_ref().map_or(ptr::null(), ptr::from_ref),
            libc::CLOCK_MONOTONIC,
        )
    };
    Errno::result(result).map(drop)
}

fn monotonic_time_after(timeout: Duration) -> nix::Result<Timespec> {
    let mut now: libc::timespec = *nix::sys::time::TimeSpec::new(0, 0).as_ref();
    // SAFETY: `now` is valid for the call to write to.
    Errno::result(unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) })?;
    let time = Duration::new(now.tv_sec as u64, now.tv_nsec as u32) + timeout;
    Ok(Timespec { seconds: time.as_secs() as i64, nanoseconds: time.subsec_nanos().into() })
}
