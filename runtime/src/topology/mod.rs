//! A topology: its components and the streams between them.

mod builder;
mod built;
mod closures;
mod declarer;
mod draft;
mod opened;
mod stream;
mod time;

pub use builder::TopologyBuilder;
pub use built::Topology;
pub use declarer::{BoltDeclarer, Declarer, SpoutDeclarer};
pub use opened::{IntoBolt, IntoSpout};
pub use stream::Stream;
