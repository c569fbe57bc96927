//! Every decision about a run, with no I/O.
//!
//! The first host's supervisor drives a [`Coordinator`], and the others each drive a [`Follower`].
//! Both are a [`StateMachine`]: events and the time go in, and outputs come out. They read no clock,
//! draw no random number and touch no process, socket or file, so `simulation` can run whole
//! clusters of them from a seed.
//!
//! | Module | Decides |
//! | --- | --- |
//! | `leader` | When clients are answered, and when followers are brought up to date |
//! | `lifecycle` | What each event means in the current `phase`, and when the phase changes |
//! | `run` | The steps that involve several of the modules below, whatever the phase |
//! | `workers` | When a worker is started, restarted or retired |
//! | `rounds` | Which round goes through the graph next |
//! | `rebalance` | The new placement, and when it takes effect |
//! | `recovery` | Which roots fail when a worker dies, and whether anything was lost |
//! | `checkpoints` | When a checkpoint is taken, and when it is complete |
//! | `rollback` | Whether a run goes back to its last checkpoint after a failure |
//! | `stop` | When a drain has taken too long, and who is to blame |
//! | `closing` | How the run ends, and whether its state is stored |
//! | `failover` | What followers are sent, and what a restarted leader takes over from them |
//! | `stats`, `status` | When workers are polled, and what a status shows |
//! | `cluster` | Which host a command or a response goes to |
//! | `follower` | What a following host passes on, and what it keeps |

mod checkpoints;
mod closing;
mod cluster;
mod deployment;
mod failover;
mod follower;
mod history;
mod leader;
mod lifecycle;
mod machine;
mod phase;
mod rebalance;
mod recovery;
mod rollback;
mod rounds;
mod run;
#[cfg(test)]
mod simulation;
mod stats;
mod status;
mod stop;
mod time;
mod workers;

pub(crate) use deployment::Deployment;
pub(crate) use follower::Follower;
pub(crate) use leader::Coordinator;
pub(crate) use machine::{
    Event, Loaded, Output, RequestId, StateMachine, StoreCommand, TaskStates,
};
