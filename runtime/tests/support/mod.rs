//! What the runtime's test binaries share.

#![allow(dead_code, unused_imports, reason = "each binary uses a part")]

mod example;
mod runs;
mod tasks;
mod waiting;

pub use example::example;
pub use runs::{
    build, finish, on_each_transport, over, run, shared_threads, smallest_buffers, start, warnings,
    with_test_threads,
};
pub use tasks::{
    Call, Event, Numbers, Outcome, ScriptedBolt, ScriptedSpout, bolt, each, sink, spout,
};
pub use waiting::{DEADLINE, Gate, Log, settled, wait_until};

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
