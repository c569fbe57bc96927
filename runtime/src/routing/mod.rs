//! The rules that choose a tuple's target tasks: groupings, and the keys that they hash.

mod grouping;
mod key;

pub(crate) use grouping::{ChooseFn, DIRECT, KeyFn, Rule};
pub use grouping::{Grouping, Targets};
pub use key::{Key, KeyPart};
pub(crate) use key::{fold, scale};
