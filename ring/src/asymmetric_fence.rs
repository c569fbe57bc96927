//! A `SeqCst` fence whose whole cost falls on the side that runs it rarely.
//!
//! A writer runs the light half after each message and a sleeper runs the heavy half before it
//! sleeps for good. `membarrier(2)` makes every running thread pass a full fence, so the light half
//! only has to hold the compiler back.

#[cfg(not(eyewall_loom))]
use std::sync::atomic::compiler_fence;

#[cfg(eyewall_loom)]
pub use self::system::with_membarrier;
use crate::sync::{Ordering, fence};

/// Whose threads the two halves must reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Process,
    #[cfg_attr(
        any(eyewall_loom, not(target_os = "linux")),
        expect(dead_code, reason = "only Linux shares a doorbell between processes")
    )]
    Host,
}

#[derive(Clone, Debug)]
pub(crate) struct AsymmetricFence {
    scope: Scope,
    /// The kernel accepted this process's registration. Without it both halves are plain fences.
    asymmetric: bool,
    #[cfg(eyewall_loom)]
    meeting: system::Meeting,
}

impl AsymmetricFence {
    pub(crate) fn new(scope: Scope) -> Self {
        Self {
            scope,
            asymmetric: system::register(scope),
            #[cfg(eyewall_loom)]
            meeting: system::Meeting::default(),
        }
    }

    pub(crate) fn is_asymmetric(&self) -> bool {
        self.asymmetric
    }

    pub(crate) fn scope(&self) -> Scope {
        self.scope
    }

    /// Whether the heavy half is a system call that reaches this process alone.
    pub(crate) fn interrupts_process(&self) -> bool {
        self.is_asymmetric() && self.scope == Scope::Process
    }

    #[inline]
    pub(crate) fn light(&self) {
        if self.asymmetric {
            self.light_if_asymmetric();
        } else {
            // SeqCst: pairs with the fence that precedes each `heavy`.
            fence(Ordering::SeqCst);
        }
    }

    /// The light half less its branch, for a caller that finds out later whether this was enough.
    #[inline]
    pub(crate) fn light_if_asymmetric(&self) {
        #[cfg(eyewall_loom)]
        let compiler_fence = |ordering| self.meeting.compiler_fence(self.asymmetric, ordering);
        // SeqCst: keeps the store before the load in the program; `heavy` does so in the CPU.
        compiler_fence(Ordering::SeqCst);
    }

    /// Call it after a `SeqCst` fence, which is all of the heavy half that some systems have.
    ///
    /// Returns false if a light half may have escaped, so that the caller must not sleep for long:
    /// another process can be granted `membarrier` where this one is refused it.
    pub(crate) fn heavy(&self) -> bool {
        #[cfg(eyewall_loom)]
        let membarrier = |_: Scope| self.meeting.membarrier();
        #[cfg(not(eyewall_loom))]
        use system::membarrier;
        if self.asymmetric { membarrier(self.scope) } else { self.scope == Scope::Process }
    }
}

#[cfg(all(target_os = "linux", not(any(eyewall_loom, miri))))]
mod system {
    use std::sync::OnceLock;

    use super::Scope;

    pub(super) fn register(scope: Scope) -> bool {
        static PROCESS: OnceLock<bool> = OnceLock::new();
        static HOST: OnceLock<bool> = OnceLock::new();
        *match scope {
            Scope::Process => {
                PROCESS.get_or_init(|| call(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED))
            }
            Scope::Host => {
                HOST.get_or_init(|| call(libc::MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED))
            }
        }
    }

    pub(super) fn membarrier(scope: Scope) -> bool {
        call(match scope {
            Scope::Process => libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED,
            Scope::Host => libc::MEMBARRIER_CMD_GLOBAL_EXPEDITED,
        })
    }

    fn call(command: libc::c_int) -> bool {
        // SAFETY: `membarrier` takes three integers and touches none of our memory.
        unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
    }
}

#[cfg(all(not(eyewall_loom), any(miri, not(target_os = "linux"))))]
mod system {
    use super::Scope;

    pub(super) fn register(_: Scope) -> bool {
        false
    }

    pub(super) fn membarrier(_: Scope) -> bool {
        false
    }
}

/// Loom has neither `membarrier` nor a compiler fence, so this models the two as a pair.
#[cfg(eyewall_loom)]
mod system {
    use std::{cell::Cell, sync::Arc};

    use super::Scope;
    use crate::sync::{AtomicU32, Ordering};

    // The threads of a model all run on the one that checks it.
    thread_local!(static GRANTED: Cell<bool> = const { Cell::new(false) });

    /// Runs `check` as on a kernel that grants `membarrier`. Otherwise a model is refused it.
    pub fn with_membarrier<T>(check: impl FnOnce() -> T) -> T {
        let before = GRANTED.replace(true);
        let checked = check();
        GRANTED.set(before);
        checked
    }

    pub(super) fn register(_: Scope) -> bool {
        GRANTED.get()
    }

    /// Both halves update it, so that one of any two comes first, while a light half pairs with no
    /// plain fence.
    #[derive(Clone, Debug, Default)]
    pub(super) struct Meeting(Arc<AtomicU32>);

    impl Meeting {
        /// No weaker compiler fence keeps a store before a load.
        pub(super) fn compiler_fence(&self, registered: bool, ordering: Ordering) {
            if registered && ordering == Ordering::SeqCst {
                self.0.fetch_add(1, Ordering::AcqRel);
            }
        }

        pub(super) fn membarrier(&self) -> bool {
            self.0.fetch_add(1, Ordering::AcqRel);
            true
        }
    }
}
