//! Runs that are exactly once: recovery, refusals, storage, the file sink and the word count.

mod lines;
mod recovery;
mod refusals;
mod rig;
mod sink;
mod storage;
#[path = "../support/mod.rs"]
mod support;
mod word_count;
