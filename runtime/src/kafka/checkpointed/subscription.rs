//! Which partitions are a task's own.

use std::collections::BTreeSet;

use eyewall_runtime::{Context, Key};

use super::super::OpenError;

#[derive(Clone)]
pub(super) struct Subscription {
    pub(super) topics: BTreeSet<String>,
    task_index: usize,
    task_count: usize,
}

impl Subscription {
    pub(super) fn new(topics: &[&str], task: &Context) -> Result<Self, OpenError> {
        if let Some(pattern) = topics.iter().find(|topic| topic.starts_with('^')) {
            return Err(OpenError::client(format_args!(
                "the pattern {pattern:?} cannot be read exactly once; name each topic"
            )));
        }
        Ok(Self {
            topics: topics.iter().map(|&topic| topic.to_owned()).collect(),
            task_index: task.task_index(),
            task_count: task.task_count(),
        })
    }

    /// Returns whether this task reads a partition. While their number stays the same, tasks get
    /// only their own saved offsets, so this rule must never change. The hash keeps topics with few
    /// partitions from all going to the first tasks.
    pub(super) fn owns(&self, topic: &str, partition: i32) -> bool {
        let first = Key::of(topic).task_index(self.task_count);
        let owner = (first + partition.cast_unsigned() as usize) % self.task_count;
        owner == self.task_index && self.topics.contains(topic)
    }
}
