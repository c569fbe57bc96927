//! The components of a topology and their subscriptions, without the users' code.

use std::{any::TypeId, fmt, sync::Arc};

use crate::{
    Config,
    ids::ComponentId,
    progress::{TimeDomain, Timestamp},
};

/// The length of the longest path from a spout to a component. Tuples only flow to higher ranks.
pub(crate) type Rank = u32;

pub(crate) struct Graph {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) components: Vec<Component>,
}

pub(crate) struct Component {
    pub(crate) name: Arc<str>,
    pub(crate) is_spout: bool,
    pub(crate) executors: Option<usize>,
    pub(crate) tasks: Option<usize>,
    pub(crate) overrides: Config,
    pub(crate) on_failure: OnFailure,
    pub(crate) replaceable: bool,
    pub(crate) may_be_slow: bool,
    pub(crate) time: TimeUse,
    /// The first is the default stream.
    pub(crate) outputs: Vec<OutputStream>,
    pub(crate) inputs: Vec<Input>,
}

/// The stream for the late tuples of a component that assigns timestamps. The names of a window's
/// streams of late tuples begin with this too.
pub(crate) const LATE_STREAM: &str = "$late";

/// What a component does with time.
#[derive(Clone, Copy, Default)]
pub(crate) struct TimeUse {
    /// The allowed disorder, if it assigns timestamps to its default stream.
    pub(crate) disorder: Option<Timestamp>,
    /// The time that its windows are in, if it is a window bolt.
    pub(crate) windows: Option<TimeDomain>,
}

pub(crate) struct OutputStream {
    pub(crate) name: &'static str,
    pub(crate) tuple: TypeId,
    pub(crate) schema: String,
    /// The names of its fields, if they were declared.
    pub(crate) fields: Vec<String>,
}

pub(crate) struct Input {
    pub(crate) source: ComponentId,
    /// An index into the source's outputs.
    pub(crate) stream: usize,
    pub(crate) grouping_name: &'static str,
}

/// What happens when a task panics or returns an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnFailure {
    /// The run ends, with an error that names the task.
    #[default]
    EndRun,
    /// The failure is logged and the task is opened anew, after 10 ms at first and up to 5 s if it
    /// keeps failing. Meanwhile its tuples fail and its executor's other tasks go on. A failure at
    /// the start or in the last call still ends the run.
    ///
    /// What the old instance held is gone, so the component must be
    /// [replaceable](crate::Declarer::replaceable), or the topology is not built.
    Rebuild,
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Graph {
    pub(crate) fn find(&self, name: &str) -> Option<ComponentId> {
        self.components.iter().position(|component| &*component.name == name)
    }

    /// Returns the components that `bolt` subscribes to, without duplicates.
    pub(crate) fn sources(&self, bolt: ComponentId) -> Vec<ComponentId> {
        let mut sources: Vec<_> = self.components[bolt].inputs.iter().map(|i| i.source).collect();
        sources.sort_unstable();
        sources.dedup();
        sources
    }

    /// Returns the rank of each component. The graph must have no cycle.
    pub(crate) fn ranks(&self) -> Vec<Rank> {
        let mut ranks = vec![0; self.components.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (id, component) in self.components.iter().enumerate() {
                let above_sources = component.inputs.iter().map(|input| ranks[input.source] + 1);
                let rank = above_sources.max().unwrap_or(0);
                has_changed |= std::mem::replace(&mut ranks[id], rank) != rank;
            }
        }
        ranks
    }

    /// Returns the spouts upstream of `component`, whose tuple trees can reach it.
    pub(crate) fn spouts_above(&self, component: ComponentId) -> Vec<ComponentId> {
        let above = self.mark_upstream(self.sources(component));
        (0..above.len()).filter(|&id| above[id] && self.components[id].is_spout).collect()
    }

    /// Returns for each component whether it is one of `starts`, or upstream of one.
    pub(crate) fn mark_upstream(&self, starts: Vec<ComponentId>) -> Vec<bool> {
        let mut is_marked = vec![false; self.components.len()];
        let mut unvisited = starts;
        while let Some(next) = unvisited.pop() {
            if !std::mem::replace(&mut is_marked[next], true) {
                unvisited.extend(self.sources(next));
            }
        }
        is_marked
    }
}
