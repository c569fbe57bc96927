//! The disruptor, its channel and the doorbell, as a user meets them.

mod backlog;
mod channel;
mod claims;
mod ending;
mod graphs;
mod plain_queue;
mod rig;
mod soundness;
mod waiting;
