//! The loop that runs the protocol on a driver.

mod command;
mod dispatch;
mod event_loop;
mod idle;
mod log;
mod network;
mod owner;
mod resolver;
mod shared;
mod socket;
mod tcp;

pub use self::event_loop::Engine;
pub(crate) use self::{
    command::{Answer, Command},
    owner::EngineOwner,
    shared::Shared,
};
