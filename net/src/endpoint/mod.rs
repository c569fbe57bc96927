//! An endpoint as the application sees it.

mod builder;
mod handle;
#[cfg(feature = "futures")]
mod stream;

#[cfg(feature = "futures")]
pub use self::stream::EventStream;
pub use self::{builder::Builder, handle::Endpoint};
