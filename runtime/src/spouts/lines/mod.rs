//! A spout of the lines of text files.
//!
//! A thread reads the input (`list` or `follow`, through `file`), cuts it into whole lines
//! (`splitter`), and sends those to the `spout` in blocks (`block`). Each block carries its
//! `position`, so the spout saves what it has emitted, however far ahead the thread is.

mod block;
mod file;
mod follow;
mod list;
mod patterns;
mod position;
mod rotation;
mod splitter;
mod spout;

pub use block::InvalidLine;
pub use spout::Lines;
