//! Runs the released programs and today's against each other. `verify/compat` builds both, and
//! selects a module by its name.

mod api;
mod command;
mod config;
mod hosts;
mod rig;
mod shm;
mod state;
mod tcp;
mod totals;
