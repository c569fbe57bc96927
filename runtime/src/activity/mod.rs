//! Rates, loads and the bottleneck, from two statuses. `eyewall top` and the page both show them.

pub mod bottleneck;
mod interval;

pub use interval::{Activity, Interval, Load};
