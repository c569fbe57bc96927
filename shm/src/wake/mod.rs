//! The two background threads that wake an end: one notices the deaths of its peers, and the other
//! sleeps on its doorbell on behalf of a task.

mod futex;
mod threads;
mod waker_thread;
mod watched;
mod watcher;

pub(crate) use waker_thread::TaskWaiter;
pub(crate) use watcher::Watch;
