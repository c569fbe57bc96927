//! Three patterns of messaging, each a thin layer over sessions.

pub mod pubsub;
pub mod request;
pub mod work;
