//! Takes one stream's tuples to the tasks that its subscribers' groupings choose.

use std::{any::Any, sync::Arc};

use super::{Aligned, Emitter, Site, Tag, outbox::copy};
use crate::{
    Grouping, Targets, TaskId, Tuple, TupleError,
    ids::ComponentId,
    routing::scale,
    routing::{ChooseFn, KeyFn, Rule},
};

/// Makes the `Router<T>` for one of an executor's streams.
pub(crate) type MakeRouter = fn(&Site, usize) -> Box<dyn Any>;

/// The way to one task.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub(super) lane: u32,
    pub(super) tag: u32,
}

pub(crate) struct Router<T: Tuple + ?Sized> {
    /// Most streams have one subscriber, which so lies no pointer away.
    first: Subscription<T>,
    others: Vec<Subscription<T>>,
    /// For a tuple that cannot be built in its lane.
    scratch: Aligned,
}

struct Subscription<T: Tuple + ?Sized> {
    choice: Choice<T>,
    targets: Vec<Target>,
    /// The next target in turn.
    next: usize,
    bolt: Arc<str>,
    first_task: TaskId,
}

#[repr(u8)]
enum Choice<T: Tuple + ?Sized> {
    Only(Target),
    InTurn,
    Fields(KeyFn<T>),
    LoadAware,
    Random,
    PartialKey {
        key: KeyFn<T>,
        sent: Vec<u64>,
    },
    All,
    Direct,
    Custom {
        choose: ChooseFn<T>,
        targets: Targets,
    },
    /// A test's: it takes direct emits and others alike.
    Any,
}

impl<T: Tuple + ?Sized> Router<T> {
    pub(crate) fn boxed(site: &Site, stream: usize) -> Box<dyn Any> {
        let mut subscriptions = Vec::new();
        for (bolt, component) in site.graph().components.iter().enumerate() {
            for (index, input) in component.inputs.iter().enumerate() {
                if (input.source, input.stream) == (site.executor().component, stream) {
                    let grouping = site.shared.topology.code[bolt].inputs[index]
                        .grouping
                        .downcast_ref()
                        .expect("streams are typed");
                    subscriptions.push(Subscription::new(site, bolt, index, grouping));
                }
            }
        }
        let mut subscriptions = subscriptions.into_iter();
        let first = subscriptions.next().unwrap_or(Subscription::unnamed(Choice::All, Vec::new()));
        Box::new(Self { first, others: subscriptions.collect(), scratch: Aligned::default() })
    }

    /// Sends everything to the first lane, as for the input with this index.
    pub(crate) fn capturing(input: usize) -> Self {
        let targets = vec![Target { lane: 0, tag: Tag::to_task(input, 0) }];
        let first = Subscription::unnamed(Choice::Any, targets);
        Self { first, others: Vec::new(), scratch: Aligned::default() }
    }

    #[inline(always)]
    pub(crate) fn emit(&mut self, emitter: &mut Emitter, tuple: &T::View<'_>) {
        let size = T::size(tuple);
        if !emitter.admit(size) {
            return;
        }
        let target = match &self.first.choice {
            _ if !self.others.is_empty() => return self.emit_to_each(emitter, tuple, size),
            Choice::Only(target) => *target,
            Choice::Fields(key) => {
                self.first.targets[key(tuple).task_index(self.first.targets.len())]
            }
            Choice::InTurn => self.first.take_turn(),
            _ => return self.emit_to_each(emitter, tuple, size),
        };
        emitter.send(
            target,
            size,
            #[inline(always)]
            |bytes| T::write(tuple, bytes),
        );
    }

    #[inline(never)]
    fn emit_to_each(&mut self, emitter: &mut Emitter, tuple: &T::View<'_>, size: usize) {
        self.first.emit(emitter, tuple, size);
        self.others.iter_mut().for_each(|other| other.emit(emitter, tuple, size));
    }

    #[inline(always)]
    pub(crate) fn emit_in_place(
        &mut self,
        emitter: &mut Emitter,
        size: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), TupleError>,
    ) {
        if !emitter.admit(size) {
            return;
        }
        let target = match self.first.choice {
            _ if !self.others.is_empty() => None,
            Choice::Only(target) => Some(target),
            _ => self.first.choose_blindly(emitter),
        };
        match target {
            Some(target) => emitter.send(target, size, fill),
            None => self.emit_from_scratch(emitter, size, fill),
        }
    }

    #[inline(never)]
    fn emit_from_scratch(
        &mut self,
        emitter: &mut Emitter,
        size: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), TupleError>,
    ) {
        let mut scratch = std::mem::take(&mut self.scratch);
        let range = scratch.grow(size);
        let bytes = scratch.get_mut(range);
        match fill(bytes).and_then(|()| T::read(bytes)) {
            Ok(tuple) => self.emit_to_each(emitter, &tuple, size),
            Err(error) => emitter.refuse(error),
        }
        scratch.clear();
        self.scratch = scratch;
    }

    #[inline(never)]
    pub(crate) fn emit_direct(
        &mut self,
        emitter: &mut Emitter,
        task: TaskId,
        size: usize,
        write: impl FnOnce(&mut [u8]) -> Result<(), TupleError>,
    ) {
        let subscriptions = [&self.first].into_iter().chain(&self.others);
        let mut targets = subscriptions.filter_map(|s| s.direct_target(task));
        match (targets.next(), targets.next()) {
            (None, _) => {
                emitter.refuse(format!("task {task} has no direct subscription to this stream"));
            }
            _ if !emitter.admit(size) => {}
            (Some(only), None) => emitter.send(only, size, write),
            (Some(first), Some(second)) => {
                let range = self.scratch.grow(size);
                let bytes = self.scratch.get_mut(range);
                let targets = [first, second].into_iter().chain(targets);
                match write(bytes) {
                    Ok(()) => targets.for_each(|target| emitter.send(target, size, copy(bytes))),
                    Err(error) => emitter.refuse(error),
                }
                self.scratch.clear();
            }
        }
    }
}

impl<T: Tuple + ?Sized> Subscription<T> {
    fn new(site: &Site, bolt: ComponentId, input: usize, grouping: &Grouping<T>) -> Self {
        let (mut targets, mut local) = (Vec::new(), Vec::new());
        for (id, executor) in site.shared.plan.placement.executors_of(bolt) {
            let lane = site.lane_to(id).expect("a subscriber's executors all have a lane");
            let tasks =
                (0..executor.tasks.len()).map(|t| Target { lane, tag: Tag::to_task(input, t) });
            targets.extend(tasks.clone());
            local.extend(tasks.filter(|_| executor.worker == site.executor().worker));
        }
        let tasks = targets.len();
        if matches!(grouping.0, Rule::LocalOrShuffle) && !local.is_empty() {
            targets = local;
        }
        let choice = match &grouping.0 {
            Rule::Shuffle | Rule::LocalOrShuffle if targets.len() > 1 => Choice::InTurn,
            Rule::Shuffle | Rule::LocalOrShuffle | Rule::Global => Choice::Only(targets[0]),
            Rule::Fields(_) if tasks == 1 => Choice::Only(targets[0]),
            Rule::Fields(key) => Choice::Fields(key.clone()),
            Rule::LoadAware => Choice::LoadAware,
            Rule::None => Choice::Random,
            Rule::PartialKey(key) => Choice::PartialKey { key: key.clone(), sent: vec![0; tasks] },
            Rule::All => Choice::All,
            Rule::Direct => Choice::Direct,
            Rule::Custom(make) => {
                Choice::Custom { choose: make(), targets: Targets { tasks, ..Targets::default() } }
            }
        };
        let (name, ids) = &site.shared.plan.placement.directory[bolt];
        // Senders start at different tasks, so that their remainders do not pile up on the first.
        let next = site.id % targets.len();
        Self { choice, targets, next, bolt: name.clone(), first_task: ids.start }
    }

    fn unnamed(choice: Choice<T>, targets: Vec<Target>) -> Self {
        Self { choice, targets, next: 0, bolt: "".into(), first_task: 0 }
    }

    #[inline]
    fn take_turn(&mut self) -> Target {
        let following = if self.next + 1 == self.targets.len() { 0 } else { self.next + 1 };
        self.targets[std::mem::replace(&mut self.next, following)]
    }

    /// The one target, if the grouping can choose it without seeing the tuple.
    #[inline(never)]
    fn choose_blindly(&mut self, emitter: &mut Emitter) -> Option<Target> {
        let tasks = self.targets.len();
        match self.choice {
            Choice::Only(target) => Some(target),
            Choice::InTurn | Choice::Any => Some(self.take_turn()),
            Choice::Random => Some(self.targets[scale(emitter.random(), tasks)]),
            Choice::LoadAware => {
                let other =
                    self.targets[(self.next + 1 + scale(emitter.random(), tasks - 1)) % tasks];
                let candidates = [self.take_turn(), other].into_iter();
                candidates.min_by_key(|target| emitter.outbox.load(target.lane as usize))
            }
            _ => None,
        }
    }

    fn direct_target(&self, task: TaskId) -> Option<Target> {
        match self.choice {
            Choice::Direct => {
                self.targets.get(task.checked_sub(self.first_task)? as usize).copied()
            }
            Choice::Any => Some(self.targets[0]),
            _ => None,
        }
    }

    /// Serves any grouping.
    fn emit(&mut self, emitter: &mut Emitter, tuple: &T::View<'_>, size: usize) {
        let blind = self.choose_blindly(emitter);
        let (all, bolt) = (&self.targets, &self.bolt);
        let send_to = |emitter: &mut Emitter, target| {
            emitter.send(target, size, |bytes| T::write(tuple, bytes));
        };
        let send = |emitter: &mut Emitter, index: usize| match all.get(index) {
            Some(&target) => send_to(emitter, target),
            None => emitter.refuse(format!(
                "a custom grouping chose index {index}, but {bolt:?} has {} tasks",
                all.len()
            )),
        };
        match &mut self.choice {
            Choice::Only(_) | Choice::InTurn | Choice::Any | Choice::Random | Choice::LoadAware => {
                blind.into_iter().for_each(|target| send_to(emitter, target));
            }
            Choice::Fields(key) => send(emitter, key(tuple).task_index(all.len())),
            Choice::PartialKey { key, sent } => {
                let [first, second] = key(tuple).candidates(all.len());
                let index = if sent[second] < sent[first] { second } else { first };
                sent[index] += 1;
                send(emitter, index);
            }
            Choice::All => (0..all.len()).for_each(|index| send(emitter, index)),
            Choice::Custom { choose, targets } => {
                targets.sender = emitter.task_id();
                targets.chosen.clear();
                choose(tuple, targets);
                targets.chosen.iter().for_each(|&index| send(emitter, index));
            }
            Choice::Direct => emitter.refuse(format!(
                "{bolt:?} subscribes to this stream directly, so each emit must name a task"
            )),
        }
    }
}
