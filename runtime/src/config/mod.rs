//! Configuration from code, from a `storm.yaml` and from `key=value` arguments.

mod continuation;
pub(crate) mod encoding;
mod entries;
mod error;
mod hosts;
pub(crate) mod keys;
mod load;
pub(crate) mod tree;
mod typed;
mod value;
mod yaml;

pub use entries::Config;
pub use error::ConfigError;
pub(crate) use hosts::Hosts;
pub(crate) use typed::listening_address;
pub use value::Value;
