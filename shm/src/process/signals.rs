//! Catches SIGINT and SIGTERM for a while, and then puts back the actions that they had.
//!
//! `signal-hook` cannot do that: its handler stays for good, and can only imitate the default action,
//! which then kills a program that adds a handler of its own later.

use std::{
    ffi::{c_int, c_void},
    mem, process, ptr,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed},
    },
};

use nix::{errno::Errno, libc, sys::signal::Signal};

type PlainHandler = extern "C" fn(c_int);
type InfoHandler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

const SIGNALS: [Signal; 2] = [Signal::SIGINT, Signal::SIGTERM];
/// The index in `EVENTS` of the count of calls to `wake_all`.
const WAKE_UPS: usize = SIGNALS.len();

// No atomic here publishes other memory, so all accesses are relaxed. `PREVIOUS` is written before
// the system call that installs the handler, and the kernel orders that call before any delivery.

/// A futex word whose bytes are wrapping counts: one for each of `SIGNALS`, and then `WAKE_UPS`.
static EVENTS: AtomicU32 = AtomicU32::new(0);
/// How many listeners exist. It is changed only with `REPLACED` locked.
static LISTENERS: AtomicUsize = AtomicUsize::new(0);
/// The action that `handle` has replaced for each signal, until it has been put back.
static REPLACED: Mutex<[Option<libc::sigaction>; 2]> = Mutex::new([None; 2]);
/// The same actions, in a form that a signal handler can read.
static PREVIOUS: [PreviousHandler; 2] = [const { PreviousHandler::new() }; 2];

/// Each kind of function has its own field, so that none is ever called as the other kind.
struct PreviousHandler {
    /// `SIG_DFL`, `SIG_IGN` or a `PlainHandler`.
    plain: AtomicUsize,
    /// `SIG_DFL` or an `InfoHandler`.
    with_info: AtomicUsize,
}

impl PreviousHandler {
    const fn new() -> Self {
        Self { plain: AtomicUsize::new(libc::SIG_DFL), with_info: AtomicUsize::new(libc::SIG_DFL) }
    }

    fn set(&self, action: &libc::sigaction) {
        let handler = action.sa_sigaction;
        let takes_info = is_function(handler) && action.sa_flags & libc::SA_SIGINFO != 0;
        self.plain.store(if takes_info { libc::SIG_DFL } else { handler }, Relaxed);
        self.with_info.store(if takes_info { handler } else { libc::SIG_DFL }, Relaxed);
    }
}

/// Receives SIGINT and SIGTERM for as long as it lives. Every listener receives every signal, and a
/// handler that the program had is still called.
#[derive(Debug)]
pub struct SignalListener {
    /// The counts of `EVENTS` up to which signals have been returned.
    seen: [u8; 4],
}

impl SignalListener {
    /// Starts to catch the two signals.
    pub fn start() -> Self {
        let seen = EVENTS.load(Relaxed).to_ne_bytes();
        let mut replaced = lock_replaced();
        LISTENERS.fetch_add(1, Relaxed);
        for (index, signal) in SIGNALS.into_iter().enumerate() {
            let current = action_of(signal as c_int);
            // A handler that was installed on top of this one may call it. Going on top of that
            // again would make the two call each other without end.
            if replaced[index].is_some() && is_function(current.sa_sigaction) {
                continue;
            }
            PREVIOUS[index].set(&current);
            replaced[index] = Some(current);
            install(signal as c_int, HANDLE);
        }
        Self { seen }
    }

    /// Returns a signal that has arrived and has not been returned yet.
    pub fn try_next(&mut self) -> Option<Signal> {
        self.take(EVENTS.load(Relaxed))
    }

    /// Waits for a signal. Returns `None` once `is_cancelled` is true. That must read its answer
    /// under a lock, and whoever changes the answer must then call [`wake_all`](Self::wake_all).
    pub fn next_unless(&mut self, is_cancelled: impl Fn() -> bool) -> Option<Signal> {
        loop {
            let events = EVENTS.load(Relaxed);
            if is_cancelled() {
                return None;
            }
            if let Some(signal) = self.take(events) {
                return Some(signal);
            }
            futex(libc::FUTEX_WAIT, events);
        }
    }

    /// Makes every listener that is waiting check whether it is cancelled.
    pub fn wake_all() {
        announce(WAKE_UPS);
    }

    fn take(&mut self, events: u32) -> Option<Signal> {
        let counts = events.to_ne_bytes();
        let index = (0..SIGNALS.len()).find(|&index| counts[index] != self.seen[index])?;
        self.seen[index] = self.seen[index].wrapping_add(1);
        Some(SIGNALS[index])
    }
}

impl Drop for SignalListener {
    fn drop(&mut self) {
        let mut replaced = lock_replaced();
        if LISTENERS.fetch_sub(1, Relaxed) > 1 {
            return;
        }
        for (signal, replaced) in SIGNALS.into_iter().zip(&mut *replaced) {
            // A handler that the program has installed meanwhile stays.
            if is_installed(signal as c_int, HANDLE)
                && let Some(action) = replaced.take()
            {
                set_action(signal as c_int, &action);
            }
        }
    }
}

/// The kernel drops the signals that process 1 does not catch. In that process, this makes the two
/// end it as they would any other, for as long as nothing else handles them.
pub fn exit_on_signal_in_process_one() {
    if process::id() != 1 {
        return;
    }
    let _no_listener_starts = lock_replaced();
    for signal in SIGNALS {
        if action_of(signal as c_int).sa_sigaction == libc::SIG_DFL {
            install(signal as c_int, EXIT);
        }
    }
}

// A function can have several addresses, so each of these is taken once.
static HANDLE: InfoHandler = handle;
static EXIT: InfoHandler = exit_unless_handled;

extern "C" fn handle(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let errno = Errno::last_raw();
    let index = usize::from(number == libc::SIGTERM);
    let is_listened_to = LISTENERS.load(Relaxed) > 0;
    announce(index);

    let with_info = PREVIOUS[index].with_info.load(Relaxed);
    let plain = PREVIOUS[index].plain.load(Relaxed);
    if is_function(with_info) {
        // SAFETY: the program installed this function for this signal, with `SA_SIGINFO`.
        let previous = unsafe { mem::transmute::<usize, InfoHandler>(with_info) };
        previous(number, info, context);
    } else if is_function(plain) {
        // SAFETY: the program installed this function for this signal, without `SA_SIGINFO`.
        let previous = unsafe { mem::transmute::<usize, PlainHandler>(plain) };
        previous(number);
    } else if plain == libc::SIG_DFL && !is_listened_to && is_installed(number, HANDLE) {
        // A handler that was on top of this one when the last listener went has put this one back.
        set_action(number, &default_action());
        // SAFETY: `raise` has no preconditions, and may be called from a signal handler.
        unsafe { libc::raise(number) };
    }
    Errno::set_raw(errno);
}

extern "C" fn exit_unless_handled(number: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    // Otherwise a later handler has dealt with the signal, and is only passing it on.
    if is_installed(number, EXIT) {
        // SAFETY: `_exit` has no preconditions, and may be called from a signal handler.
        unsafe { libc::_exit(128 + number) };
    }
}

/// Adds one to a count in `EVENTS`, and wakes the listeners.
fn announce(index: usize) {
    EVENTS.update(Relaxed, Relaxed, |events| {
        let mut counts = events.to_ne_bytes();
        counts[index] = counts[index].wrapping_add(1);
        u32::from_ne_bytes(counts)
    });
    futex(libc::FUTEX_WAKE, i32::MAX as u32);
}

fn futex(operation: c_int, value: u32) {
    let operation = operation | libc::FUTEX_PRIVATE_FLAG;
    let no_timeout = ptr::null::<libc::timespec>();
    // SAFETY: the kernel only reads the word, which is static.
    unsafe { libc::syscall(libc::SYS_futex, EVENTS.as_ptr(), operation, value, no_timeout) };
}

fn lock_replaced() -> MutexGuard<'static, [Option<libc::sigaction>; 2]> {
    REPLACED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_function(handler: libc::sighandler_t) -> bool {
    handler != libc::SIG_DFL && handler != libc::SIG_IGN
}

fn is_installed(number: c_int, handler: InfoHandler) -> bool {
    action_of(number).sa_sigaction == handler as usize
}

fn install(number: c_int, handler: InfoHandler) {
    let mut action = default_action();
    action.sa_sigaction = handler as usize;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
    set_action(number, &action);
}

fn default_action() -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`: `SIG_DFL`, with no flags and an empty mask.
    unsafe { mem::zeroed() }
}

fn action_of(number: c_int) -> libc::sigaction {
    let mut action = default_action();
    // SAFETY: this only writes to `action`. It cannot fail for a valid signal.
    unsafe { libc::sigaction(number, ptr::null(), &mut action) };
    action
}

fn set_action(number: c_int, action: &libc::sigaction) {
    // SAFETY: the action is the default, one that this signal had before, or one of this file's two
    // handlers, which use only atomics and async-signal-safe calls. It cannot fail for these signals.
    unsafe { libc::sigaction(number, action, ptr::null_mut()) };
}
