//! Loom's primitives, under the names that the shipped source uses.

// A compiler fence is a fence to whoever looks at the thread's work where it was interrupted. The
// one model that needs it has a second thread take that look.
pub(crate) use loom::sync::atomic::fence as compiler_fence;
pub(crate) use loom::{
    sync::{Condvar, Mutex, MutexGuard, atomic::Ordering},
    thread::{JoinHandle, current},
};
