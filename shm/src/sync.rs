//! The one place that picks between std's primitives and loom's.

#[cfg(not(eyewall_loom))]
pub(crate) use std::sync::{
    Mutex, MutexGuard,
    atomic::{AtomicU32, AtomicU64, Ordering, compiler_fence, fence},
};

// To someone who inspects a thread's work at the point where it died, a compiler fence acts as a
// real fence. The model that depends on this has a second thread do the inspecting.
#[cfg(eyewall_loom)]
pub(crate) use loom::sync::{
    Mutex, MutexGuard,
    atomic::{AtomicU32, AtomicU64, Ordering, fence as compiler_fence, fence},
};
