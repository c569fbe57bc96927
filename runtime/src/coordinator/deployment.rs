//! The topology with its settings and its current placement, which all the other modules read.

use std::{sync::Arc, time::Duration};

use crate::{
    RunError,
    graph::{Component, Graph},
    ids::{ExecutorId, TaskId},
    plan::{Lane, Placement, Plan, Settings},
    status::TaskName,
};

#[derive(Clone)]
pub(crate) struct Deployment {
    pub(super) graph: Arc<Graph>,
    pub(super) settings: Arc<Settings>,
    pub(super) placement: Arc<Placement>,
    pub(super) lanes: Arc<[Lane]>,
}

impl Deployment {
    /// Fails if the placement is past one of the limits.
    pub(crate) fn new(
        graph: Arc<Graph>,
        settings: Arc<Settings>,
        placement: Placement,
    ) -> Result<Self, RunError> {
        let plan = Plan::new(&graph, &settings, placement)?;
        Ok(Self { graph, settings, placement: Arc::new(plan.placement), lanes: plan.lanes.into() })
    }

    pub(crate) fn placement(&self) -> &Placement {
        &self.placement
    }

    pub(super) fn with_placement(&self, placement: Placement) -> Result<Self, RunError> {
        Self::new(self.graph.clone(), self.settings.clone(), placement)
    }

    pub(super) fn has_store(&self) -> bool {
        self.settings.state_dir.is_some()
    }

    pub(super) fn is_exactly_once(&self) -> bool {
        self.settings.checkpoint_interval.is_some()
    }

    pub(super) fn checkpoint_interval(&self) -> Duration {
        self.settings.checkpoint_interval.unwrap_or(Duration::MAX)
    }

    /// Returns the same placement under a new version, which gives it new lanes.
    pub(super) fn renewed(&self) -> Self {
        let version = self.placement.version + 1;
        let placement = Arc::new(Placement { version, ..(*self.placement).clone() });
        Self { placement, ..self.clone() }
    }

    pub(super) fn host_of(&self, worker: usize) -> usize {
        self.settings.hosts.host_of(worker)
    }

    pub(super) fn host_name(&self, host: usize) -> &str {
        &self.settings.hosts.list[host].name
    }

    pub(super) fn is_spout(&self, executor: ExecutorId) -> bool {
        self.graph.components[self.placement.executors[executor].component].is_spout
    }

    pub(super) fn component_of(&self, task: TaskId) -> &Component {
        &self.graph.components[self.placement.executor_of(task).component]
    }

    /// Returns the tasks of a worker that are not replaceable, so that their memory matters.
    pub(super) fn stateful_tasks(&self, worker: usize) -> impl Iterator<Item = TaskId> {
        self.placement.tasks_in(worker).filter(|&task| !self.component_of(task).replaceable)
    }

    pub(super) fn names_of(&self, tasks: impl IntoIterator<Item = TaskId>) -> Vec<TaskName> {
        tasks.into_iter().map(|task| self.placement.name_of(task)).collect()
    }
}
