//! Tests of the public API, between real processes where that matters.

mod arena;
mod broadcast;
mod chaos;
mod child;
mod counts;
mod death;
mod files;
mod fixture;
mod format;
mod frames;
#[cfg(feature = "futures")]
mod futures;
mod inspect;
mod latest;
mod limits;
mod memory;
mod mesh;
mod messages;
mod mounts;
mod service;
mod soundness;
// On other processors, stepping through an atomic operation can keep it from ever succeeding.
#[cfg(target_arch = "x86_64")]
mod stepping;
mod waiting;
