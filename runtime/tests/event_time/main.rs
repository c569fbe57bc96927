//! Event time: watermarks, timers and windows.

#[path = "../support/mod.rs"]
mod support;

mod batch;
mod clickstream;
mod random;
mod rig;
mod saved;
mod timers;
mod watermarks;
mod windows;
