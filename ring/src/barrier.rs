//! A `SeqCst` fence whose whole cost falls on the side that runs it rarely.
//!
//! A writer runs the light half after each message and a sleeper runs the heavy half before it
//! sleeps for good. `membarrier(2)` makes every running thread pass a full fence, so the light half
//! only has to hold the compiler back.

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
pub(crate) struct Barrier {
    scope: Scope,
    /// The kernel accepted this process's registration. Without it both halves are plain fences,
    /// which is also what loom checks.
    asymmetric: bool,
    /// Loom's `membarrier`. Both halves update it, so that one of any two comes first, while a
    /// light half pairs with no plain fence.
    #[cfg(eyewall_loom)]
    meeting: Option<std::sync::Arc<crate::sync::AtomicU32>>,
}

impl Barrier {
    pub(crate) fn new(scope: Scope) -> Self {
        Self {
            scope,
            asymmetric: membarrier::register(scope),
            #[cfg(eyewall_loom)]
            meeting: None,
        }
    }

    #[cfg(eyewall_loom)]
    pub(crate) fn modelled() -> Self {
        Self { scope: Scope::Process, asymmetric: true, meeting: Some(Default::default()) }
    }

    #[cfg(eyewall_loom)]
    fn meet(&self) -> bool {
        self.meeting.as_ref().map(|meeting| meeting.fetch_add(1, Ordering::AcqRel)).is_some()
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
        #[cfg(eyewall_loom)]
        self.meet();
        if self.asymmetric {
            // SeqCst: keeps the store before the load in the program; `heavy` does so in the CPU.
            std::sync::atomic::compiler_fence(Ordering::SeqCst);
        } else {
            // SeqCst: pairs with the fence that precedes each `heavy`.
            fence(Ordering::SeqCst);
        }
    }

    /// Call it after a `SeqCst` fence, which is all of the heavy half that some systems have.
    ///
    /// Returns false if a light half may have escaped, so that the caller must not sleep for long:
    /// another process can be granted `membarrier` where this one is refused it.
    pub(crate) fn heavy(&self) -> bool {
        #[cfg(eyewall_loom)]
        if self.meet() {
            return true;
        }
        if self.asymmetric { membarrier::run(self.scope) } else { self.scope == Scope::Process }
    }
}

#[cfg(all(target_os = "linux", not(any(eyewall_loom, miri))))]
mod membarrier {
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

    pub(super) fn run(scope: Scope) -> bool {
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

#[cfg(not(all(target_os = "linux", not(any(eyewall_loom, miri)))))]
mod membarrier {
    use super::Scope;

    pub(super) fn register(_: Scope) -> bool {
        false
    }

    pub(super) fn run(_: Scope) -> bool {
        false
    }
}
