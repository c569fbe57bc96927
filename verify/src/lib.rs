//! Tests that hold Eyewall to its promises. The loom models are the packages in `models`.

/// Compiles the README's topology, and the code in the guides.
#[cfg(doctest)]
mod guides {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/ring.md")]
    struct Ring;
    #[doc = include_str!("../../docs/shm.md")]
    struct Shm;
    #[doc = include_str!("../../docs/net.md")]
    struct Net;
    #[doc = include_str!("../../docs/sessions.md")]
    struct Sessions;
    #[doc = include_str!("../../docs/async.md")]
    struct Async;
    #[doc = include_str!("../../docs/topologies.md")]
    struct Topologies;
    #[doc = include_str!("../../docs/event-time.md")]
    struct EventTime;
    #[doc = include_str!("../../docs/checkpoints.md")]
    struct Checkpoints;
    #[doc = include_str!("../../docs/files.md")]
    struct Files;
    #[doc = include_str!("../../docs/configuration.md")]
    struct Configuration;
    #[doc = include_str!("../../docs/metrics.md")]
    struct Metrics;
    #[doc = include_str!("../../docs/languages.md")]
    struct Languages;
}
