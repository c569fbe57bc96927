//! The runtime's synchronisation primitives. The loom models supply their own atomics and lock.

mod latch;
mod lock;

pub(crate) use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

pub(crate) use latch::Latch;
pub(crate) use lock::Lock;
