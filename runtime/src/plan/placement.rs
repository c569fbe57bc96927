//! Numbers the tasks, splits them over executors, and deals those out to workers, as Storm does.

use std::{cmp::Reverse, ops::Range};

use serde::{Deserialize, Serialize};

use super::settings::Settings;
use crate::{
    TaskId,
    graph::Graph,
    ids::{ComponentId, ExecutorId, TaskRanges},
    status::TaskName,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Executor {
    pub(crate) component: ComponentId,
    pub(crate) tasks: Range<TaskId>,
    pub(crate) worker: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Placement {
    /// Counts the rebalances and the rollbacks.
    pub(crate) version: u32,
    pub(crate) workers: usize,
    /// Sorted by their first tasks.
    pub(crate) executors: Vec<Executor>,
    pub(crate) directory: TaskRanges,
}

impl Placement {
    pub(crate) fn new(graph: &Graph, settings: &Settings) -> Self {
        let mut by_name: Vec<_> = (0..graph.components.len()).collect();
        by_name.sort_by_key(|&id| &graph.components[id].name);
        let mut directory: Vec<_> =
            graph.components.iter().map(|c| (c.name.clone(), 0..0)).collect();
        let mut next = 1;
        for id in by_name {
            directory[id].1 = next..next + settings.components[id].tasks as TaskId;
            next = directory[id].1.end;
        }
        let directory = TaskRanges::from(directory);
        let workers = settings.workers;
        let mut executors = split(&directory, |id| settings.components[id].executors);
        for (id, executor) in executors.iter_mut().enumerate() {
            executor.worker = id % workers;
        }
        Self { version: 0, workers, executors, directory }
    }

    /// Returns the placement for new counts that keeps as many tasks in their processes as it can.
    /// New workers take executors from busier ones, starting with those that are `easiest` to move.
    pub(crate) fn rebalanced<K: Ord>(
        &self,
        workers: usize,
        executors_of: impl Fn(ComponentId) -> usize,
        easiest: impl Fn(ComponentId) -> K,
    ) -> Self {
        let mut executors = split(&self.directory, executors_of);
        let mut load = vec![0; workers];

        // An executor stays where most of its tasks are, unless all their workers are going away.
        let mut unplaced = Vec::new();
        for (id, executor) in executors.iter_mut().enumerate() {
            let mut tasks_at = vec![0; workers.max(self.workers)];
            for task in executor.tasks.clone() {
                tasks_at[self.executor_of(task).worker] += 1;
            }
            let best = (0..workers).min_by_key(|&worker| (Reverse(tasks_at[worker]), load[worker]));
            match best.filter(|&worker| tasks_at[worker] > 0) {
                Some(worker) => {
                    executor.worker = worker;
                    load[worker] += 1;
                }
                None => unplaced.push(id),
            }
        }
        for id in unplaced {
            executors[id].worker = (0..workers).min_by_key(|&worker| load[worker]).unwrap_or(0);
            load[executors[id].worker] += 1;
        }

        for new in self.workers..workers {
            while load[new] < (executors.len() / workers).max(1) {
                let spare = executors.iter_mut().filter(|it| load[it.worker] > load[new] + 1);
                let chosen = spare.max_by_key(|it| (easiest(it.component), load[it.worker]));
                let Some(executor) = chosen else { break };
                load[executor.worker] -= 1;
                load[new] += 1;
                executor.worker = new;
            }
        }
        Self { version: self.version + 1, workers, executors, directory: self.directory.clone() }
    }

    pub(crate) fn executors_of(
        &self,
        component: ComponentId,
    ) -> impl Iterator<Item = (ExecutorId, &Executor)> + Clone {
        let first = self.executor_id(self.directory[component].1.start);
        let rest = self.executors.iter().enumerate().skip(first);
        rest.take_while(move |(_, executor)| executor.component == component)
    }

    pub(crate) fn executors_in(
        &self,
        worker: usize,
    ) -> impl Iterator<Item = (ExecutorId, &Executor)> {
        self.executors.iter().enumerate().filter(move |(_, executor)| executor.worker == worker)
    }

    pub(crate) fn tasks(&self) -> impl Iterator<Item = TaskId> {
        self.executors.iter().flat_map(|executor| executor.tasks.clone())
    }

    pub(crate) fn tasks_in(&self, worker: usize) -> impl Iterator<Item = TaskId> {
        self.executors_in(worker).flat_map(|(_, executor)| executor.tasks.clone())
    }

    fn executor_id(&self, task: TaskId) -> ExecutorId {
        self.executors.partition_point(|executor| executor.tasks.end <= task)
    }

    pub(crate) fn executor_of(&self, task: TaskId) -> &Executor {
        &self.executors[self.executor_id(task)]
    }

    pub(crate) fn name_of(&self, id: TaskId) -> TaskName {
        TaskName { component: self.directory[self.executor_of(id).component].0.to_string(), id }
    }

    /// Returns the tasks that `next` puts in another process.
    pub(crate) fn moving(&self, next: &Self) -> Vec<TaskId> {
        self.tasks()
            .filter(|&task| self.executor_of(task).worker != next.executor_of(task).worker)
            .collect()
    }
}

/// Cuts each component's tasks into contiguous ranges, the larger first.
fn split(directory: &TaskRanges, executors_of: impl Fn(ComponentId) -> usize) -> Vec<Executor> {
    let mut executors = Vec::new();
    for (component, (_, tasks)) in directory.iter().enumerate() {
        let count = executors_of(component);
        let mut start = tasks.start;
        for index in 0..count {
            let len = tasks.len() / count + usize::from(index < tasks.len() % count);
            let end = start + len as TaskId;
            executors.push(Executor { component, tasks: start..end, worker: 0 });
            start = end;
        }
    }
    executors.sort_by_key(|executor| executor.tasks.start);
    executors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_moves_only_where_the_counts_force_it() {
        const TASKS: [usize; 3] = [1, 4, 7];

        let directory: TaskRanges =
            [("a".into(), 1..2), ("b".into(), 2..6), ("c".into(), 6..13)].into();
        let executors = split(&directory, |_| 1);
        let mut now = Placement { version: 0, workers: 1, executors, directory };
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (workers, counts) =
                (random.usize(1..=6), TASKS.map(|tasks| random.usize(1..=tasks)));
            let next = now.rebalanced(workers, |id| counts[id], |id| id);
            assert!(next.tasks().eq(1..13) && next.executors.iter().all(|e| e.worker < workers));
            assert_eq!([0, 1, 2].map(|id| next.executors_of(id).count()), counts);

            for executor in next.executors.iter().filter(|executor| executor.worker < now.workers) {
                let from = |worker| {
                    let tasks = executor.tasks.clone();
                    tasks.filter(|&task| now.executor_of(task).worker == worker).count()
                };
                assert_eq!(Some(from(executor.worker)), (0..workers).map(from).max());
            }
            let loads: Vec<_> =
                (0..workers).map(|worker| next.executors_in(worker).count()).collect();
            let a_new_one_idles = loads.iter().skip(now.workers).any(|&load| load == 0);
            assert!(!a_new_one_idles || loads.iter().all(|&load| load <= 1), "{loads:?}");
            now = next;
        }
    }
}
