//! The protocol, as a state machine that does no I/O and reads no clock.
//!
//! The `handle_*` methods of [`Protocol`] feed it, and [`Protocol::poll_output`] and
//! [`Protocol::transmit`] drain it. Its state is in `state`, and its methods are grouped by their
//! caller: `requests` for the application, `input` and `admission` for the network,
//! and `timers` and `transmit` for
//! each turn of the engine.

mod admission;
mod batch;
mod config;
mod connection;
mod decoder;
mod frame;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handshake;
mod input;
mod lanes;
mod output;
mod peer;
mod random;
mod recent;
mod requests;
mod session;
#[cfg(test)]
mod simulation;
mod state;
mod timers;
mod transmit;

pub(crate) use self::{
    input::Failure,
    lanes::Goal,
    output::{Output, Wire},
    requests::Flush,
    session::{Identity, NewSession, SERVER_NAME, SESSION_LANE, Status},
    state::Protocol,
};
