//! Who runs where, and which lanes join them. Every process works out the same plan.

mod lanes;
mod placement;
mod settings;

pub(crate) use lanes::{Lane, Plan};
pub(crate) use placement::{Executor, Placement};
pub(crate) use settings::{ComponentSettings, Settings, TransportChoice};
