//! The runtime's synchronisation primitives. The loom models supply their own atomics and lock.

mod interrupts;
mod latch;
mod lock;
mod task_waker;

pub(crate) use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

pub(crate) use interrupts::{Interrupts, Raised, Reason};
pub(crate) use latch::Latch;
pub(crate) use lock::Lock;
pub(crate) use task_waker::TaskWaker;
