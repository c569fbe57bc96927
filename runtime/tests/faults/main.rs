//! Operating a topology of real processes: deaths, stops, saved state, rebalances and hosts.

mod absences;
mod counting;
mod hosts;
mod ledger;
mod losses;
mod processes;
mod rebalancing;
mod rig;
mod shortages;
mod state;
mod stopping;
mod supervision;
#[path = "../support/mod.rs"]
mod support;
