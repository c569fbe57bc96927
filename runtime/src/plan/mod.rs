//! Who runs where, and which lanes join them. Every process works out the same plan.

mod lanes;
mod placement;
mod settings;
mod threads;

pub(crate) use lanes::{Lane, Plan};
pub(crate) use placement::{Executor, Placement};
pub(crate) use settings::{ComponentSettings, Settings};
pub(crate) use threads::{ThreadPlan, mesh_doorbells, plan_threads};
