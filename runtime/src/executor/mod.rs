//! An executor: one thread that runs tasks of one component, each in turn.

mod acks;
mod bolt;
mod clock;
mod crew;
mod emitter;
mod envelope;
mod gauges;
mod histogram;
mod inbox;
mod outbox;
mod outlet;
mod overflow;
mod pace;
mod post;
mod roots;
mod router;
mod signal;
mod site;
mod spout;
mod trees;

pub(crate) use bolt::{BoltRecipe, Handler};
pub(crate) use clock::Clock;
pub(crate) use crew::panic_message;
pub(crate) use emitter::{Emitter, InputState, Parts};
pub(crate) use envelope::{Edge, Envelope, Notice, Tag};
pub(crate) use gauges::{ExecutorGauges, TaskGauges};
pub(crate) use outbox::{Fault, Outbox};
pub(crate) use outlet::Outlet;
pub(crate) use overflow::Aligned;
pub(crate) use post::{Post, Reason};
pub(crate) use roots::Roots;
pub(crate) use router::{MakeRouter, Router};
pub(crate) use signal::Signal;
pub(crate) use site::{Launch, Origin, Parked, Shared, Site};
pub(crate) use spout::SpoutRecipe;
pub(crate) use trees::Trees;
