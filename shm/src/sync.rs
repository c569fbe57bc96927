//! The primitives that a channel's ends synchronise with. The models build those over loom's instead.

pub(crate) use std::{
    sync::{
        Condvar, Mutex, MutexGuard,
        atomic::{Ordering, compiler_fence},
    },
    thread::{JoinHandle, current},
};
