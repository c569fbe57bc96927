//! Reads a Flux file, which is Storm's way to describe a topology in YAML, and runs its shell
//! components.

mod assembly;
mod components;
mod definition;
mod document;
mod fields;
mod loading;
mod properties;
mod snapshot;
mod substitution;

pub use loading::{Flux, Source, load};
