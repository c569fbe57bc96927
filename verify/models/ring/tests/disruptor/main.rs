//! Models of the disruptor and its channel.
//!
//! Every ring has one or two slots and starts at the last sequence, so both wrap. Loom reports any
//! two accesses to a slot that are not ordered, and a lost wake-up as a deadlock.
//!
//! Models of ordering use a ring that never sleeps: it has no fence that could hide a weak
//! ordering, and far fewer interleavings. Models of waking use one that sleeps at once.

mod ending;
mod graphs;
mod joining;
mod producers;
mod rig;
mod waking;
