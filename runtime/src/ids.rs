//! The numbers that identify tasks, components and executors.

use std::{ops::Range, sync::Arc};

/// A task's number in its topology. Components are sorted by name, and their tasks numbered from 1.
pub type TaskId = u32;

/// A component's index in its graph, in the order of declaration.
pub(crate) type ComponentId = usize;

/// An executor's index in a placement.
pub(crate) type ExecutorId = usize;

/// The name and the tasks of each component, indexed by [`ComponentId`].
pub(crate) type TaskRanges = Arc<[(Arc<str>, Range<TaskId>)]>;
