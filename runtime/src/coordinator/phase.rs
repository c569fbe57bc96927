//! The phases of a run, in their order.

use super::{closing::Closing, failover::Takeover, rebalance::Rebalancing};

/// A stop is not a phase. It can be asked for in any phase, and leads to `Closing` once the rounds
/// have drained the topology.
pub(super) enum Phase {
    /// Waiting for the other hosts. If they bring a run with them, it is taken over.
    Joining(Box<Takeover>),
    /// Waiting for every worker to open its tasks for the first time.
    Starting,
    Running,
    /// Returns to `Running`, whether the rebalance succeeds or is called off.
    Rebalancing(Rebalancing),
    /// The workers have been told to exit. A failure leads here from every earlier phase.
    Closing(Closing),
    /// Every worker has exited, and the saved state is being replaced or removed.
    Storing(Closing),
    Ended,
}

impl Phase {
    /// Returns whether the workers are to be kept running.
    pub(super) fn is_live(&self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::Rebalancing(_))
    }

    pub(super) fn rebalancing(&self) -> Option<&Rebalancing> {
        match self {
            Self::Rebalancing(rebalancing) => Some(rebalancing),
            _ => None,
        }
    }

    pub(super) fn closing(&self) -> Option<&Closing> {
        match self {
            Self::Closing(closing) | Self::Storing(closing) => Some(closing),
            _ => None,
        }
    }
}
