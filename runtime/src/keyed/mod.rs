//! Keyed state: the map that a bolt keeps, and how the runtime saves and restores it.

mod key;
mod map;
mod restore;
mod save;
mod scan;
mod states;
#[cfg(test)]
mod tests;

pub use key::AsKey;
pub use map::KeyedState;
pub(crate) use restore::{RestoreError, Restorer};
pub(crate) use save::TaskSnapshot;
pub use states::KeyedStates;
pub(crate) use states::has_keyed_state;
