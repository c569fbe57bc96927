//! Sleeping until a 32-bit word changes.

pub(crate) use imp::Futex;

#[cfg(all(target_os = "linux", not(eyewall_loom)))]
mod imp {
    use std::{ptr, time::Duration};

    use crate::{asymmetric_fence::Scope, sync::AtomicU32};

    #[derive(Debug)]
    pub(crate) struct Futex {
        flags: libc::c_int,
    }

    impl Futex {
        pub(crate) fn new(scope: Scope) -> Self {
            Self { flags: if scope == Scope::Process { libc::FUTEX_PRIVATE_FLAG } else { 0 } }
        }

        /// Sleeps if `word` still holds `expected`. It may return early, as after a signal.
        pub(crate) fn wait(&self, word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
            let timeout = timeout.map(|timeout| libc::timespec {
                tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
                tv_nsec: timeout.subsec_nanos() as _,
            });
            let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
            let operation = libc::FUTEX_WAIT | self.flags;
            // SAFETY: the kernel only reads the word and the time-out, and both outlive the call.
            unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, expected, timeout) };
        }

        pub(crate) fn wake_all(&self, word: &AtomicU32) {
            let operation = libc::FUTEX_WAKE | self.flags;
            // SAFETY: the kernel uses the word's address as a key and nothing more.
            unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, i32::MAX) };
        }
    }
}

/// The same contract from a mutex and a condition variable, for loom and for other systems. Loom's
/// `wait_timeout` never times out, so a lost wake-up shows as a deadlock. One model checks this.
#[cfg(not(all(target_os = "linux", not(eyewall_loom))))]
mod imp {
    #[cfg(not(eyewall_loom))]
    use std::sync::Condvar;
    use std::{sync::Arc, time::Duration};

    #[cfg(eyewall_loom)]
    use loom::sync::Condvar;

    use crate::{
        asymmetric_fence::Scope,
        sync::{AtomicU32, Mutex, Ordering},
    };

    /// Clones share one queue, as processes share the kernel's.
    #[derive(Clone, Debug)]
    pub(crate) struct Futex {
        queue: Arc<Mutex<()>>,
        changed: Arc<Condvar>,
    }

    impl Futex {
        pub(crate) fn new(_: Scope) -> Self {
            Self { queue: Arc::new(Mutex::new(())), changed: Arc::new(Condvar::new()) }
        }

        pub(crate) fn wait(&self, word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
            let queue = self.queue.lock().expect("nothing panics under this lock");
            // Relaxed: the lock orders this against the change that precedes `wake_all`.
            if word.load(Ordering::Relaxed) == expected {
                match timeout {
                    Some(timeout) => drop(self.changed.wait_timeout(queue, timeout)),
                    None => drop(self.changed.wait(queue)),
                }
            }
        }

        pub(crate) fn wake_all(&self, _: &AtomicU32) {
            drop(self.queue.lock());
            self.changed.notify_all();
        }
    }
}
