//! How a stream's tuples are shared out among a bolt's tasks.

use std::{fmt, sync::Arc};

use super::{
    combiner::{Combiner, Table},
    key_function::KeyFunction,
};
use crate::{Key, KeyPart, Result, TaskId, Tuple};

pub(crate) type KeyFn<T> = Arc<dyn KeyFunction<T>>;
pub(crate) type TryKeyFn<T> = Arc<dyn Fn(&<T as Tuple>::View<'_>) -> Result<Key> + Send + Sync>;
pub(crate) type ChooseFn<T> = Box<dyn FnMut(&<T as Tuple>::View<'_>, &mut Targets)>;

/// How a stream's tuples are shared out among a bolt's tasks. Unless they are
/// [combined](Self::combining), tuples from one task to another arrive in the order in which they
/// were emitted.
pub struct Grouping<T: Tuple + ?Sized>(pub(crate) Rule<T>);

pub(crate) enum Rule<T: Tuple + ?Sized> {
    Shuffle,
    LoadAware,
    LocalOrShuffle,
    Fields(KeyFn<T>),
    /// A fields grouping in which a tuple without a key fails its sender.
    #[cfg_attr(not(feature = "shell"), expect(dead_code, reason = "only JSON may lack a field"))]
    TryFields(TryKeyFn<T>),
    Combining(Box<dyn Fn() -> Box<dyn Combiner<T>> + Send + Sync>),
    PartialKey(KeyFn<T>),
    All,
    Global,
    None,
    Direct,
    Custom(Box<dyn Fn() -> ChooseFn<T> + Send + Sync>),
}

impl<T: Tuple + ?Sized> Grouping<T> {
    /// Sends to each task in turn, so that all get the same number.
    pub fn shuffle() -> Self {
        Self(Rule::Shuffle)
    }

    /// Sends to the task with the emptier queue, of the next in turn and one at random. If that
    /// queue is full, any other task takes the tuple. The sender waits only when all are full.
    pub fn load_aware() -> Self {
        Self(Rule::LoadAware)
    }

    /// Shuffles over the tasks in the sender's worker, or over all if it has none.
    pub fn local_or_shuffle() -> Self {
        Self(Rule::LocalOrShuffle)
    }

    /// Sends equal keys to the same task, from every process and on every run.
    pub fn fields(key: impl Fn(&T::View<'_>) -> Key + Send + Sync + 'static) -> Self {
        Self(Rule::Fields(Arc::new(key)))
    }

    /// Sends each key to one of two tasks, whichever the sender has used less, so that a hot key is
    /// split.
    pub fn partial_key(key: impl Fn(&T::View<'_>) -> Key + Send + Sync + 'static) -> Self {
        Self(Rule::PartialKey(Arc::new(key)))
    }

    /// Sends every tuple to every task.
    pub fn all() -> Self {
        Self(Rule::All)
    }

    /// Sends everything to the first task.
    pub fn global() -> Self {
        Self(Rule::Global)
    }

    /// Sends to a task at random.
    pub fn none() -> Self {
        Self(Rule::None)
    }

    /// Sends to the task that the sender names with [`Emit::direct`](crate::Emit::direct). If one of
    /// a stream's subscribers is direct, all must be.
    pub fn direct() -> Self {
        Self(Rule::Direct)
    }

    /// Sends to the tasks that `choose` adds, any number of them. Each sending executor has its own
    /// clone of it.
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
            Rule::Fields(_) | Rule::TryFields(_) => "fields",
            Rule::Combining(_) => COMBINING,
            Rule::PartialKey(_) => "partial-key",
            Rule::All => ALL,
            Rule::Global => "global",
            Rule::None => "none",
            Rule::Direct => DIRECT,
            Rule::Custom(_) => "custom",
        }
    }
}

impl<K, V> Grouping<(K, V)>
where
    K: Tuple,
    for<'a> K::View<'a>: KeyPart,
    V: for<'a> Tuple<View<'a> = V> + Clone,
{
    /// Groups pairs by their first field, and lets each sender fold the values of equal keys before
    /// it sends them. The bolt then gets far fewer tuples, each with a partial result.
    ///
    /// `fold` adds a value to a partial result. It must be associative, and the bolt must merge
    /// partial results in the same way. A key goes to the same task as with
    /// `Grouping::fields(|(key, _)| Key::of(key))`.
    ///
    /// A value is a number or another type that is its own view, so neither `Serde` nor `Plain`.
    ///
    /// Each sending executor folds in a table of about a megabyte. It sends the partial results when
    /// that is full, before a flush, and otherwise within about a tenth of a second, unless it is in
    /// a long call or its lanes are full. Different keys may overtake each other and the sender's
    /// other tuples. A partial result is anchored to every tree that went into it.
    pub fn combining(fold: impl Fn(&mut V, V) + Clone + Send + Sync + 'static) -> Self {
        Self(Rule::Combining(Box::new(move || Box::new(Table::new(fold.clone())))))
    }
}

pub(crate) const ALL: &str = "all";
pub(crate) const COMBINING: &str = "combining";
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
    /// Returns how many tasks the subscriber has.
    pub fn tasks(&self) -> usize {
        self.tasks
    }

    /// Returns the task that is emitting.
    pub fn sender(&self) -> TaskId {
        self.sender
    }

    /// Sends the tuple to the task with this index. An index of [`tasks`](Self::tasks) or more fails
    /// the sender.
    pub fn add(&mut self, index: usize) {
        self.chosen.push(index);
    }
}
