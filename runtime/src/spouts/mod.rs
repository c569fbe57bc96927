//! Ready-made spouts, and parts for your own.

mod feed;
mod lines;
mod replay;

pub use feed::{Feed, FeedClosed, Feeder, Inlet, feed};
pub use lines::Lines;
pub use replay::{GivenUp, Replay};
