//! What users implement, and what their tasks are handed.

mod bolt;
mod boxed;
mod context;
mod emit;
mod held;
mod output;
mod spout;

pub use bolt::{Bolt, Flush};
pub use context::Context;
pub(crate) use context::TaskEndHook;
pub use emit::Emit;
pub use held::Held;
pub(crate) use output::{CurrentInput, SourceStream};
pub use output::{Output, Source};
pub use spout::{Next, Spout, SpoutOutput};
pub(crate) use spout::{PendingMessage, PendingMessages};
