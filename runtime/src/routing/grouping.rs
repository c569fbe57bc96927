//! How a stream's tuples are shared out among a bolt's tasks.

use std::{fmt, sync::Arc};

use crate::{Key, TaskId, Tuple};

pub(crate) type KeyFn<T> = Arc<dyn Fn(&<T as Tuple>::View<'_>) -> Key + Send + Sync>;
pub(crate) type ChooseFn<T> = Box<dyn FnMut(&<T as Tuple>::View<'_>, &mut Targets)>;

/// How a stream's tuples are shared out among a bolt's tasks. Whichever it is, tuples from one
/// task to another arrive in the order in which they were emitted.
pub struct Grouping<T: Tuple + ?Sized>(pub(crate) Rule<T>);

pub(crate) enum Rule<T: Tuple + ?Sized> {
    Shuffle,
    LoadAware,
    LocalOrShuffle,
    Fields(KeyFn<T>),
    PartialKey(KeyFn<T>),
    All,
    Global,
    None,
    Direct,
    Custom(Box<dyn Fn() -> ChooseFn<T> + Send + Sync>),
}

impl<T: Tuple + ?Sized> Grouping<T> {
    /// To each task in turn, so that all get the same number.
    pub fn shuffle() -> Self {
        Self(Rule::Shuffle)
    }

    /// To the task with the emptier queue, of the next in turn and one at random.
    pub fn load_aware() -> Self {
        Self(Rule::LoadAware)
    }

    /// Shuffled over the tasks in the sender's worker, or over all if it has none.
    pub fn local_or_shuffle() -> Self {
        Self(Rule::LocalOrShuffle)
    }

    /// Equal keys to the same task, from every process and on every run.
    pub fn fields(key: impl Fn(&T::View<'_>) -> Key + Send + Sync + 'static) -> Self {
        Self(Rule::Fields(Arc::new(key)))
    }

    /// Each key to one of two tasks, whichever the sender has used less, so that a hot key is split.
    pub fn partial_key(key: impl Fn(&T::View<'_>) -> Key + Send + Sync + 'static) -> Self {
        Self(Rule::PartialKey(Arc::new(key)))
    }

    /// A copy to every task.
    pub fn all() -> Self {
        Self(Rule::All)
    }

    /// Everything to the first task.
    pub fn global() -> Self {
        Self(Rule::Global)
    }

    /// To a task at random.
    pub fn none() -> Self {
        Self(Rule::None)
    }

    /// To the task that the sender names with [`Emit::direct`](crate::Emit::direct). If one of a
    /// stream's subscribers is direct, all must be.
    pub fn direct() -> Self {
        Self(Rule::Direct)
    }

    /// To the tasks that `choose` adds, any number of them. Each sending executor has its own clone.
    pub fn custom(
        choose: impl FnMut(&T::View<'_>, &mut Targets) + Clone + Send + Sync + 'static,
    ) -> Self {
        Self(Rule::Custom(Box::new(move || Box::new(choose.clone()))))
    }

    pub(crate) fn name(&self) -> &'static str {
        match self.0 {
            Rule::Shuffle => "shuffle",
            Rule::LoadAware => "load-aware",
            Rule::LocalOrShuffle => "local-or-shuffle",
            Rule::Fields(_) => "fields",
            Rule::PartialKey(_) => "partial-key",
            Rule::All => "all",
            Rule::Global => "global",
            Rule::None => "none",
            Rule::Direct => DIRECT,
            Rule::Custom(_) => "custom",
        }
    }
}

pub(crate) const DIRECT: &str = "direct";

impl<T: Tuple + ?Sized> fmt::Debug for Grouping<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Grouping").field(&self.name()).finish()
    }
}

/// The tasks that a [custom grouping](Grouping::custom) chooses for one tuple.
#[derive(Debug, Default)]
pub struct Targets {
    pub(crate) tasks: usize,
    pub(crate) sender: TaskId,
    pub(crate) chosen: Vec<usize>,
}

impl Targets {
    /// How many tasks the subscriber has.
    pub fn tasks(&self) -> usize {
        self.tasks
    }

    /// The task that is emitting.
    pub fn sender(&self) -> TaskId {
        self.sender
    }

    /// Sends the tuple to the task with this index. One past [`tasks`](Self::tasks) fails the sender.
    pub fn add(&mut self, index: usize) {
        self.chosen.push(index);
    }
}
