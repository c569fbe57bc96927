//! The primitives of the runtime's lock-free protocols. The models build those over loom's instead.

pub(crate) use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
