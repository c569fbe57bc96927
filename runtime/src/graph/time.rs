//! Which components take part in event time.

use super::shape::{Graph, Input, LATE_STREAM};
use crate::{TimeDomain, ids::ComponentId};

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

    /// Returns whether the watermarks of an input's source say anything about its tuples. They do
    /// not about late tuples, nor about the other ports of a component that assigns timestamps.
    pub(crate) fn has_watermarks(&self, input: &Input, is_timed: &[bool]) -> bool {
        let source = &self.components[input.source];
        match source.time.disorder {
            Some(_) => input.stream == 0,
            None => {
                is_timed[input.source]
                    && !source.outputs[input.stream].name.starts_with(LATE_STREAM)
            }
        }
    }

    /// Returns the name of a window bolt that the tuples of `spout` can reach, if there is one.
    pub(crate) fn window_below(&self, spout: ComponentId) -> Option<&str> {
        let windows = self.components.iter().enumerate();
        windows
            .filter(|(_, component)| component.time.windows.is_some())
            .find(|&(id, _)| self.spouts_above(id).contains(&spout))
            .map(|(_, component)| &*component.name)
    }

    fn timed_components(&self) -> Vec<bool> {
        let mut is_timed = vec![false; self.components.len()];
        for id in self.upstream_first() {
            let component = &self.components[id];
            let passes_on = component.time.windows != Some(TimeDomain::Processing)
                && component.inputs.iter().any(|input| self.has_watermarks(input, &is_timed));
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
