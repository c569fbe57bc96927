//! What a task knows about itself.

use std::{
    ops::Range,
    sync::{Arc, Weak},
    task::Waker,
};

use crate::{
    Config, TaskId,
    executor::{Signal, TaskGauges},
    ids::TaskRanges,
    sync::Lock,
};

/// Something that outlasts a task's instances, but must end with the task.
pub(crate) trait Dependant: Send + Sync {
    fn task_ended(&self, task: &Context);
}

/// What a task knows about itself. Clone it to keep it.
#[derive(Clone, Debug)]
pub struct Context {
    pub(crate) id: TaskId,
    pub(crate) component: usize,
    pub(crate) worker: usize,
    pub(crate) directory: TaskRanges,
    pub(crate) config: Arc<Config>,
    pub(crate) signal: Arc<Signal>,
    pub(crate) gauges: Arc<TaskGauges>,
    pub(crate) dependants: Arc<Lock<Vec<Weak<dyn Dependant>>>>,
}

impl Context {
    /// Its number in the topology.
    pub fn task_id(&self) -> TaskId {
        self.id
    }

    /// Its place among its component's tasks, from 0.
    pub fn task_index(&self) -> usize {
        (self.id - self.directory[self.component].1.start) as usize
    }

    /// How many tasks its component has.
    pub fn task_count(&self) -> usize {
        self.directory[self.component].1.len()
    }

    /// Its component's name.
    pub fn component(&self) -> &str {
        &self.directory[self.component].0
    }

    /// The tasks of the component with this name, for a [direct](crate::Emit::direct) emit.
    pub fn tasks_of(&self, component: &str) -> Option<Range<TaskId>> {
        self.directory.iter().find(|(name, _)| &**name == component).map(|(_, tasks)| tasks.clone())
    }

    /// The number of the worker that it runs in, from 0.
    pub fn worker(&self) -> usize {
        self.worker
    }

    /// The topology's configuration, with this component's overrides.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Wakes this task from any thread: a spout gets a call of `next`, a bolt one of `wake`. It can
    /// be used to poll a future.
    pub fn waker(&self) -> Waker {
        self.signal.waker()
    }

    pub(crate) fn add_dependant(&self, new: Weak<dyn Dependant>) {
        let mut dependants = self.dependants.lock();
        dependants.retain(|old| old.strong_count() > 0 && !old.ptr_eq(&new));
        dependants.push(new);
    }

    /// Says that the task will not be opened again.
    pub(crate) fn end(&self) {
        let dependants = std::mem::take(&mut *self.dependants.lock());
        dependants.iter().filter_map(Weak::upgrade).for_each(|other| other.task_ended(self));
    }
}
