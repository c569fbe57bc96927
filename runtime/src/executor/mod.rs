//! An executor: one thread that runs tasks of one component, each in turn.

#[path = "../output/ack_sender.rs"]
mod acks;
mod bolt;
#[path = "../scheduler/timer.rs"]
mod clock;
#[path = "tasks.rs"]
mod crew;
#[path = "../output/emitter.rs"]
mod emitter;
#[path = "../record/envelope.rs"]
mod envelope;
#[path = "../metrics/executor.rs"]
mod gauges;
#[path = "../metrics/histogram.rs"]
mod histogram;
#[path = "../input/mod.rs"]
mod inbox;
#[path = "../output/lanes.rs"]
mod outbox;
#[path = "../output/streams.rs"]
mod outlet;
#[path = "../output/overflow.rs"]
mod overflow;
#[path = "burst.rs"]
mod pace;
#[path = "../scheduler/idle.rs"]
mod patience;
#[path = "../sync/interrupts.rs"]
mod post;
#[path = "../acking/pending_roots.rs"]
mod roots;
#[path = "../output/router.rs"]
mod router;
#[path = "dispatch.rs"]
mod run;
#[path = "../sync/task_waker.rs"]
mod signal;
#[path = "context.rs"]
mod site;
mod spout;
#[path = "../acking/acker.rs"]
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
pub(crate) use patience::Patience;
pub(crate) use post::{Post, Reason};
pub(crate) use roots::Roots;
pub(crate) use router::{MakeRouter, Router};
pub(crate) use signal::Signal;
pub(crate) use site::{ComponentCode, InputCode, Launch, Origin, Parked, Shared, Site};
pub(crate) use spout::SpoutRecipe;
pub(crate) use trees::Trees;
