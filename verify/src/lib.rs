//! Tests that hold Eyewall to its promises. The loom models are the packages in `models`.

/// Compiles the code in the README and the manual. `tests/manual` checks that no page is missing.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/async.md")]
    struct Async;
    #[doc = include_str!("../../docs/configuration.md")]
    struct Configuration;
    #[doc = include_str!("../../docs/event-time.md")]
    struct EventTime;
    #[doc = include_str!("../../docs/files.md")]
    struct Files;
    #[doc = include_str!("../../docs/guarantees.md")]
    struct Guarantees;
    #[doc = include_str!("../../docs/languages.md")]
    struct Languages;
    #[doc = include_str!("../../docs/monitoring.md")]
    struct Monitoring;
    #[doc = include_str!("../../docs/net.md")]
    struct Net;
    #[doc = include_str!("../../docs/operations.md")]
    struct Operations;
    #[doc = include_str!("../../docs/ring.md")]
    struct Ring;
    #[doc = include_str!("../../docs/sessions.md")]
    struct Sessions;
    #[doc = include_str!("../../docs/shm.md")]
    struct Shm;
    #[doc = include_str!("../../docs/state.md")]
    struct State;
    #[doc = include_str!("../../docs/storm.md")]
    struct Storm;
    #[doc = include_str!("../../docs/topologies.md")]
    struct Topologies;
}
