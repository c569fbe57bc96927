//! The atomic that is shared with the kernel. The models put loom's in its place.

pub(crate) use std::sync::atomic::{AtomicU16, Ordering};
