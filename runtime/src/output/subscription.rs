//! One bolt's subscription to a stream, as a sending executor sees it: its grouping and its targets.

use std::{
    any::Any,
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use super::{emitter::Emitter, error::EmitError, target::Target};
use crate::{
    Grouping, Targets, TaskId, Tuple,
    record::Tag,
    routing::{ChooseFn, Combiner, KeyFn, Rule, TryKeyFn},
};

/// What a sending executor is told about one subscription.
pub(crate) struct Subscriber<'a> {
    /// A `Grouping<T>`, for the stream's `T`.
    pub(crate) grouping: &'a dyn Any,
    pub(crate) bolt: Arc<str>,
    /// The index of the subscription among the bolt's inputs.
    pub(crate) input: usize,
    pub(crate) first_task: TaskId,
    pub(crate) executors: Vec<SubscriberExecutor>,
    /// Senders start their turns at different tasks, so that remainders do not pile up on the first.
    pub(crate) first_turn: usize,
}

pub(crate) struct SubscriberExecutor {
    pub(crate) lane: u16,
    pub(crate) tasks: usize,
    /// True if it is in the sender's worker.
    pub(crate) is_local: bool,
}

pub(super) struct Subscription<T: Tuple + ?Sized> {
    pub(super) choice: Choice<T>,
    pub(super) targets: Vec<Target>,
    /// The index of the target whose turn is next.
    next: usize,
    bolt: Arc<str>,
    first_task: TaskId,
    executors: Vec<SubscriberExecutor>,
    /// True if a target stands for all the tasks of its executor.
    is_broadcast: bool,
}

/// How targets are chosen. The explicit discriminant is cheaper to test than a niche.
#[repr(u8)]
pub(super) enum Choice<T: Tuple + ?Sized> {
    Only(Target),
    InTurn,
    Fields(KeyFn<T>),
    Combining(Box<dyn Combiner<T>>),
    LoadAware,
    Random,
    PartialKey {
        key: KeyFn<T>,
        sent: Vec<u64>,
    },
    /// The targets are one for each executor, which hands the tuple to all its tasks.
    All,
    Direct,
    Custom {
        choose: ChooseFn<T>,
        targets: Targets,
    },
    /// A test harness takes direct emits and others alike.
    Capture,
    TryFields(TryKeyFn<T>),
}

impl<T: Tuple + ?Sized> Subscription<T> {
    pub(super) fn new(subscriber: Subscriber<'_>, emitter: &mut Emitter) -> Self {
        let Grouping(rule) = subscriber.grouping.downcast_ref().expect("streams are typed");
        let targets = targets(&subscriber, rule, emitter);
        let tasks = targets.len();
        let choice = match rule {
            Rule::Global => Choice::Only(targets[0]),
            Rule::Shuffle | Rule::LocalOrShuffle | Rule::Fields(_) | Rule::All if tasks == 1 => {
                Choice::Only(targets[0])
            }
            Rule::Shuffle | Rule::LocalOrShuffle => Choice::InTurn,
            Rule::Fields(key) => Choice::Fields(key.clone()),
            Rule::TryFields(key) => Choice::TryFields(key.clone()),
            Rule::Combining(make) => Choice::Combining(make()),
            Rule::LoadAware => {
                emitter.lanes.make_interchangeable(subscriber.input, targets.as_slice().into());
                Choice::LoadAware
            }
            Rule::None => Choice::Random,
            Rule::PartialKey(key) => Choice::PartialKey { key: key.clone(), sent: vec![0; tasks] },
            Rule::All => Choice::All,
            Rule::Direct => Choice::Direct,
            Rule::Custom(make) => {
                Choice::Custom { choose: make(), targets: Targets { tasks, ..Targets::default() } }
            }
        };
        let Subscriber { bolt, first_task, first_turn, executors, .. } = subscriber;
        let is_broadcast = matches!(rule, Rule::All);
        Self {
            choice,
            targets,
            next: first_turn % tasks,
            bolt,
            first_task,
            executors,
            is_broadcast,
        }
    }

    /// Returns a subscription that belongs to no bolt.
    pub(super) fn unnamed(choice: Choice<T>, targets: Vec<Target>) -> Self {
        Self {
            choice,
            targets,
            next: 0,
            bolt: "".into(),
            first_task: 0,
            executors: Vec::new(),
            is_broadcast: false,
        }
    }

    #[inline]
    pub(super) fn take_turn(&mut self) -> Target {
        let following = if self.next + 1 == self.targets.len() { 0 } else { self.next + 1 };
        self.targets[std::mem::replace(&mut self.next, following)]
    }

    /// Returns the one target, if the grouping can choose it without seeing the tuple.
    #[inline(never)]
    pub(super) fn choose_without_tuple(&mut self, emitter: &mut Emitter) -> Option<Target> {
        let tasks = self.targets.len();
        match self.choice {
            Choice::Only(target) => Some(target),
            Choice::InTurn | Choice::Capture => Some(self.take_turn()),
            Choice::Random => Some(self.targets[emitter.random.usize(..tasks)]),
            Choice::LoadAware => {
                let distance = emitter.random.usize(1..tasks.max(2));
                let other = self.targets[(self.next + distance) % tasks];
                let candidates = [self.take_turn(), other];
                candidates.into_iter().min_by_key(|target| emitter.lanes.load(target.lane))
            }
            _ => None,
        }
    }

    /// Adds the tuple's targets to `chosen`, for any grouping. A combining one takes the tuple.
    pub(super) fn choose(
        &mut self,
        emitter: &mut Emitter,
        tuple: &T::View<'_>,
        chosen: &mut Vec<Target>,
    ) {
        let tasks = self.targets.len();
        let bolt = &self.bolt;
        match &mut self.choice {
            Choice::Fields(key) => {
                chosen.push(self.targets[key.key(tuple).task_index(tasks)]);
            }
            Choice::TryFields(key) => match key(tuple) {
                Ok(key) => chosen.push(self.targets[key.task_index(tasks)]),
                Err(error) => emitter.refuse(format!("cannot group a tuple for {bolt:?}: {error}")),
            },
            Choice::Combining(combiner) => combine(&mut **combiner, &self.targets, emitter, tuple),
            Choice::PartialKey { key, sent } => {
                let [first, second] = key.key(tuple).candidates(tasks);
                let index = if sent[second] < sent[first] { second } else { first };
                sent[index] += 1;
                chosen.push(self.targets[index]);
            }
            Choice::All => chosen.extend_from_slice(&self.targets),
            Choice::Custom { choose, targets } => {
                targets.sender = emitter.task_id();
                targets.chosen.clear();
                choose(tuple, targets);
                for &index in &targets.chosen {
                    match self.targets.get(index) {
                        Some(&target) => chosen.push(target),
                        None => emitter.refuse(format!(
                            "a custom grouping chose index {index}, but {bolt:?} has {tasks} tasks"
                        )),
                    }
                }
            }
            Choice::Direct => emitter.refuse(format!(
                "{bolt:?} subscribes to this stream directly, so each emit must name a task"
            )),
            Choice::Only(_)
            | Choice::InTurn
            | Choice::Random
            | Choice::LoadAware
            | Choice::Capture => chosen.extend(self.choose_without_tuple(emitter)),
        }
    }

    /// Adds the tasks behind some of its targets to `tasks`.
    pub(super) fn list_tasks(&self, targets: &[Target], tasks: &mut Vec<TaskId>) {
        let mut first = self.first_task;
        for executor in &self.executors {
            let end = first + executor.tasks as TaskId;
            for target in targets.iter().filter(|target| target.lane == executor.lane) {
                if self.is_broadcast {
                    tasks.extend(first..end);
                } else {
                    tasks.push(first + Tag(target.tag).target() as TaskId);
                }
            }
            first = end;
        }
    }

    pub(super) fn direct_target(&self, task: TaskId) -> Option<Target> {
        match self.choice {
            Choice::Direct => {
                self.targets.get(task.checked_sub(self.first_task)? as usize).copied()
            }
            Choice::Capture => Some(self.targets[0]),
            _ => None,
        }
    }
}

fn targets<T: Tuple + ?Sized>(
    subscriber: &Subscriber<'_>,
    rule: &Rule<T>,
    emitter: &Emitter,
) -> Vec<Target> {
    let only_local = matches!(rule, Rule::LocalOrShuffle)
        && subscriber.executors.iter().any(|executor| executor.is_local);
    let mut targets = Vec::new();
    for executor in subscriber.executors.iter().filter(|executor| executor.is_local || !only_local)
    {
        let lane = executor.lane;
        let target = |task| Target::new(lane, Tag::to_task(subscriber.input, task));
        match rule {
            // A broadcast is for several tasks, so it belongs in no one task's pack.
            Rule::All if executor.tasks > 1 => targets.push(target(0)),
            // Packed tuples would not show in a lane's load.
            Rule::LoadAware => targets.extend((0..executor.tasks).map(target)),
            _ => {
                let packed =
                    |task| Target { pack: emitter.packer.index_of(lane, task), ..target(task) };
                targets.extend((0..executor.tasks).map(packed));
            }
        }
    }
    targets
}

/// Returns `target`, without its pack if a tuple of `size` bytes would misalign the next in it.
#[inline(always)]
pub(super) fn aligned<T: Tuple + ?Sized>(target: Target, size: usize) -> Target {
    if size.is_multiple_of(T::ALIGN) { target } else { target.unpacked() }
}

/// Folds a tuple into its key's partial result, and sends all results if the table is then full.
#[inline(always)]
pub(super) fn combine<T: Tuple + ?Sized>(
    combiner: &mut dyn Combiner<T>,
    targets: &[Target],
    emitter: &mut Emitter,
    tuple: &T::View<'_>,
) {
    match combiner.add(emitter.task(), tuple, emitter.new_edges()) {
        Ok(false) => {}
        Ok(true) => send_partials(combiner, targets, emitter),
        Err(error) => emitter.refuse(error),
    }
}

/// Empties a combiner. A partial result holds the tuples of many calls, which no rebuild of one task
/// could make up for, so a failure to send it ends the run.
#[cold]
pub(super) fn send_partials<T: Tuple + ?Sized>(
    combiner: &mut dyn Combiner<T>,
    targets: &[Target],
    emitter: &mut Emitter,
) {
    let earlier_error = emitter.lanes.take_error();
    let drained = catch_unwind(AssertUnwindSafe(|| {
        combiner.drain(&mut |partial, tuple| {
            let size = T::size(tuple);
            let target = targets[partial.key.task_index(targets.len())];
            let target = aligned::<T>(target, size).with_tag_bits(Tag::from_task(partial.task));
            emitter
                .send_with_edges(target, partial.edges, size, &mut |bytes| T::write(tuple, bytes));
        })
    }));
    let fatal =
        |cause: &dyn Display| EmitError::Lane(format!("a combined tuple was not sent: {cause}"));
    let error = match (emitter.lanes.take_error(), drained) {
        (Some(EmitError::Task(error)), _) => Some(fatal(&error)),
        (Some(error), _) => Some(error),
        (None, Ok(Err(error))) => Some(fatal(&error)),
        (None, Err(_)) => Some(fatal(&"its key or its encoding panicked")),
        (None, Ok(Ok(()))) => earlier_error,
    };
    if let Some(error) = error {
        emitter.lanes.defer_error(error);
    }
}
