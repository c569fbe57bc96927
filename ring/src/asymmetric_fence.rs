//! A `SeqCst` fence in two halves, whose whole cost falls on the side that runs it rarely.
//!
//! A writer runs the light half after each message, and a waiter runs the heavy half before it
//! sleeps with no time limit. The heavy half is `membarrier(2)`, which makes every running thread
//! of the process execute a full fence. The light half then only has to restrain the compiler.
//!
//! There is no heavy half between processes. `MEMBARRIER_CMD_GLOBAL_EXPEDITED` interrupts unrelated
//! programs, and can skip a core after a thread has exited on it.

#[cfg(not(eyewall_loom))]
use std::sync::atomic::compiler_fence;

#[cfg(eyewall_loom)]
pub use self::system::with_membarrier;
use crate::sync::{Ordering, fence};

/// Where the threads that pair their fences can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// In this process.
    Process,
    /// In any process of this host.
    #[cfg_attr(
        not(any(eyewall_loom, target_os = "linux")),
        expect(dead_code, reason = "only Linux shares a doorbell between processes")
    )]
    Host,
}

#[derive(Clone, Debug)]
pub(crate) struct AsymmetricFence {
    scope: Scope,
    /// Whether the kernel accepted this process's registration for `membarrier`. Without it, both
    /// halves are plain fences.
    asymmetric: bool,
    #[cfg(eyewall_loom)]
    model: system::Model,
}

impl AsymmetricFence {
    pub(crate) fn new(scope: Scope) -> Self {
        Self {
            scope,
            asymmetric: system::register(scope),
            #[cfg(eyewall_loom)]
            model: system::Model::default(),
        }
    }

    pub(crate) fn is_asymmetric(&self) -> bool {
        self.asymmetric
    }

    pub(crate) fn scope(&self) -> Scope {
        self.scope
    }

    /// The half for the side that runs often.
    #[inline]
    pub(crate) fn light(&self) {
        if self.asymmetric {
            self.light_if_asymmetric();
        } else {
            // SeqCst: pairs with the fence that precedes each `heavy`.
            fence(Ordering::SeqCst);
        }
    }

    /// The light half without its branch. If the fence is not asymmetric, the caller must still
    /// run a full fence.
    #[inline]
    pub(crate) fn light_if_asymmetric(&self) {
        #[cfg(eyewall_loom)]
        let compiler_fence = |ordering| self.model.compiler_fence(self.asymmetric, ordering);
        // SeqCst: keeps the store before the load in the program; `heavy` does so in the CPU.
        compiler_fence(Ordering::SeqCst);
    }

    /// The half for the side that runs rarely. Call it after a `SeqCst` fence, which is all that
    /// a system without `membarrier` needs.
    ///
    /// Returns false if it could not reach every thread that runs the light half. That is always
    /// so between processes.
    pub(crate) fn heavy(&self) -> bool {
        #[cfg(eyewall_loom)]
        let membarrier = || self.model.membarrier();
        #[cfg(not(eyewall_loom))]
        use system::membarrier;
        self.scope == Scope::Process && (!self.asymmetric || membarrier())
    }

    /// Stands in for the passing of enough time that every earlier store has become visible.
    #[cfg(eyewall_loom)]
    pub(crate) fn let_time_pass(&self) {
        self.model.membarrier();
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
            // A waiter of release 0.1.0 sends the global command, and expects it to reach us.
            Scope::Host => {
                HOST.get_or_init(|| call(libc::MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED))
            }
        }
    }

    pub(super) fn membarrier() -> bool {
        call(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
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

    pub(super) fn membarrier() -> bool {
        false
    }
}

/// Loom has neither `membarrier` nor a compiler fence, so this models the two as a pair.
#[cfg(eyewall_loom)]
mod system {
    use std::{cell::Cell, sync::Arc};

    use super::Scope;
    use crate::sync::{AtomicU32, Ordering};

    // All threads of a model run on the one thread that checks it.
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

    /// Both halves update this word, so one of any two happens before the other. A light half
    /// still does not pair with a plain fence.
    #[derive(Clone, Debug, Default)]
    pub(super) struct Model(Arc<AtomicU32>);

    impl Model {
        /// Only a `SeqCst` compiler fence keeps a store before a load.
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
