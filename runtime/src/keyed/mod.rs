//! Keyed state: the map that a bolt keeps, and how the runtime saves and restores it.

mod key;
mod map;
mod registry;
mod restore;
mod save;
mod scan;
#[cfg(test)]
mod tests;

pub use key::AsKey;
pub use map::KeyedState;
pub use registry::StateRegistry;
pub(crate) use registry::has_keyed_state;
pub(crate) use restore::{RestoreError, Restorer};
pub(crate) use save::TaskSnapshot;
