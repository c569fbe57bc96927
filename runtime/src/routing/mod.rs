//! The rules that choose a tuple's stream and its target tasks: ports, groupings and keys.

mod combiner;
mod grouping;
mod key;
mod key_function;
mod port;

pub(crate) use combiner::Combiner;
pub(crate) use grouping::{ALL, COMBINING, ChooseFn, DIRECT, KeyFn, Rule, TryKeyFn};
pub use grouping::{Grouping, Targets};
pub use key::{Key, KeyPart};
pub use port::Port;
pub(crate) use port::PortMap;
