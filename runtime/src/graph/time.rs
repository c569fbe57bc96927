//! Which components take part in event time.

use super::shape::{Domain, Graph};
use crate::ids::ComponentId;

/// Each list has an entry for every component.
pub(crate) struct TimeRoles {
    /// Whether watermarks come out of it.
    pub(crate) is_timed: Vec<bool>,
    /// Whether it assigns timestamps, or is upstream of one that does. That one must learn from it
    /// when its sources are idle or finished.
    pub(crate) feeds_timestamps: Vec<bool>,
}

impl Graph {
    /// The graph must have no cycle.
    pub(crate) fn time_roles(&self) -> TimeRoles {
        TimeRoles { is_timed: self.timed_components(), feeds_timestamps: self.timestamp_feeders() }
    }

    fn timed_components(&self) -> Vec<bool> {
        let mut is_timed = vec![false; self.components.len()];
        for id in self.upstream_first() {
            let component = &self.components[id];
            let passes_on = component.time.windows != Some(Domain::Processing)
                && component.inputs.iter().any(|input| is_timed[input.source]);
            is_timed[id] = component.time.disorder.is_some() || passes_on;
        }
        is_timed
    }

    fn timestamp_feeders(&self) -> Vec<bool> {
        let mut feeds = vec![false; self.components.len()];
        for id in self.upstream_first().into_iter().rev() {
            let component = &self.components[id];
            feeds[id] |= component.time.disorder.is_some();
            for input in &component.inputs {
                feeds[input.source] |= feeds[id];
            }
        }
        feeds
    }

    fn upstream_first(&self) -> Vec<ComponentId> {
        let ranks = self.ranks();
        let mut ids = Vec::from_iter(0..self.components.len());
        ids.sort_by_key(|&id| ranks[id]);
        ids
    }
}
