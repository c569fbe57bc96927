//! Ready-made spouts, and parts for your own.

mod feed;
mod lines;
mod replay;

pub use feed::{Feed, Feeder, Inlet, SendError, feed};
pub use lines::{InvalidLine, Lines};
pub use replay::{GivenUp, Replay};
