//! Shell components and Flux files, with children that are scripts for `sh`. Those on real libraries
//! are in `verify/languages`.

mod bolts;
mod exactly_once;
mod faults;
mod flux;
mod rig;
mod run;
mod spouts;
#[path = "../support/mod.rs"]
mod support;
