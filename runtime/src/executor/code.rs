//! The users' code for each component, with its types erased.

use std::{any::Any, rc::Rc};

use super::{
    context::{ExecutorContext, ExecutorLanes},
    role::{ParkedTasks, Role},
};
use crate::{output::MakeRouter, scheduler::Scheduler};

pub(crate) struct ComponentCode {
    pub(crate) factory: Box<dyn ExecutorFactory>,
    /// One for each output stream.
    pub(crate) routers: Vec<MakeRouter>,
    pub(crate) inputs: Vec<InputCode>,
    /// A `TimestampFn<T>` for the default stream's `T`, if the component assigns timestamps.
    pub(crate) timestamp: Option<Box<dyn Any + Send + Sync>>,
}

/// The users' code for one of a bolt's inputs.
pub(crate) struct InputCode {
    /// A `Grouping<T>`, for the stream's `T`.
    pub(crate) grouping: Box<dyn Any + Send + Sync>,
    /// A `Handler<B>` for the bolt's `B`, unless `Bolt::execute` takes this input.
    pub(crate) handler: Option<Box<dyn Any + Send + Sync>>,
}

/// Makes the executors of one component.
pub(crate) trait ExecutorFactory: Send + Sync {
    fn create(&self, parts: ExecutorParts<'_>) -> Box<dyn Role>;
}

/// Everything that an executor is made from.
pub(crate) struct ExecutorParts<'a> {
    pub(crate) context: ExecutorContext,
    pub(crate) lanes: ExecutorLanes,
    /// Those of its tasks that were running in this worker before.
    pub(crate) parked: ParkedTasks,
    /// The code of every component. A sender needs the groupings of its subscribers.
    pub(crate) code: &'a [ComponentCode],
    pub(crate) scheduler: &'a Rc<Scheduler>,
}
