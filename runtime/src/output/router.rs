//! Takes one stream's tuples to the tasks that its subscribers' groupings choose.

use std::{any::Any, ops::Range};

use super::{
    emitter::Emitter,
    subscription::{Choice, Subscriber, Subscription, aligned, combine, send_partials},
    target::{Fill, Target, copy},
    timestamps::LatenessJudge,
};
use crate::{
    TaskId, Tuple,
    record::{AlignedBuffer, Tag},
    routing::KeyFn,
};

/// Makes the `Router<T>` for one of an executor's streams.
pub(crate) type MakeRouter = fn(Vec<Subscriber<'_>>, &mut Emitter) -> Box<dyn AnyRouter>;

/// A router of any tuple type.
pub(crate) trait AnyRouter: Any {
    /// Returns whether any subscription combines tuples.
    fn combines(&self) -> bool;

    /// Sends the partial results of the combining subscriptions: all of them, or with `only_urgent`
    /// those that should not wait. Returns whether any are left.
    fn flush_combiners(&mut self, emitter: &mut Emitter, only_urgent: bool) -> bool;
}

pub(crate) struct Router<T: Tuple + ?Sized> {
    packed_fields: Option<PackedFields<T>>,
    /// Stored inline to avoid an indirection: most streams have one subscriber.
    first: Subscription<T>,
    others: Vec<Subscription<T>>,
    /// Holds the targets of one tuple. It is kept for its allocation.
    chosen: Vec<Target>,
    /// Holds a tuple that cannot be built in its lane.
    scratch: AlignedBuffer,
    /// If this is set, the router has no subscriptions of its own, and only its slow paths look here.
    timed: Option<Box<TimedRouters<T>>>,
}

/// The two ways that a tuple can go from a stream that assigns timestamps.
struct TimedRouters<T: Tuple + ?Sized> {
    judge: LatenessJudge<T>,
    on_time: Router<T>,
    late: Router<T>,
}

impl<T: Tuple + ?Sized> TimedRouters<T> {
    /// Returns `None` if the tuple is refused.
    #[inline(always)]
    fn choose(&mut self, emitter: &mut Emitter, tuple: &T::View<'_>) -> Option<&mut Router<T>> {
        Some(if self.judge.is_late(emitter, tuple)? { &mut self.late } else { &mut self.on_time })
    }

    #[inline(never)]
    fn route(&mut self, emitter: &mut Emitter, tuple: &T::View<'_>, size: usize) {
        match self.judge.is_late(emitter, tuple) {
            Some(false) => self.on_time.route(emitter, tuple, size),
            Some(true) => self.route_late(emitter, tuple, size),
            None => {}
        }
    }

    #[cold]
    fn route_late(&mut self, emitter: &mut Emitter, tuple: &T::View<'_>, size: usize) {
        self.late.route(emitter, tuple, size);
    }

    /// Sends a tuple to `task` if it is on time. A late one goes by its own stream's groupings.
    fn route_direct(&mut self, emitter: &mut Emitter, task: TaskId, bytes: &[u8]) {
        let tuple = match T::read(bytes) {
            Ok(tuple) => tuple,
            Err(error) => return emitter.refuse(error),
        };
        match self.judge.is_late(emitter, &tuple) {
            Some(true) => self.late.emit(emitter, &tuple),
            Some(false) if self.on_time.choose_direct(emitter, task, bytes.len()) => {
                send_copies::<T>(emitter, &self.on_time.chosen, bytes);
            }
            _ => {}
        }
    }
}

/// The fast path for a stream whose only subscription is a fields grouping to tasks that have packs.
struct PackedFields<T: Tuple + ?Sized> {
    key: KeyFn<T>,
    /// The packs of the subscriber's tasks, among the packer's.
    packs: Range<usize>,
    /// The tag's bits for the subscriber's input.
    input_bits: u32,
}

impl<T: Tuple + ?Sized> PackedFields<T> {
    fn new(subscription: &Subscription<T>) -> Option<Self> {
        let Choice::Fields(key) = &subscription.choice else { return None };
        let first = subscription.targets.first().filter(|target| target.pack != Target::NO_PACK)?;
        let start = usize::from(first.pack);
        let packs = start..start + subscription.targets.len();
        Some(Self { key: key.clone(), packs, input_bits: Tag(first.tag).sender() })
    }
}

impl<T: Tuple + ?Sized> Router<T> {
    pub(crate) fn boxed(
        subscribers: Vec<Subscriber<'_>>,
        emitter: &mut Emitter,
    ) -> Box<dyn AnyRouter> {
        let mut subscriptions =
            subscribers.into_iter().map(|subscriber| Subscription::new(subscriber, emitter));
        let first = subscriptions.next();
        let first = first.unwrap_or_else(|| Subscription::unnamed(Choice::All, Vec::new()));
        Box::new(Self::new(first, subscriptions.collect()))
    }

    /// Returns a router for a test harness. It sends everything to lane 0, tagged with `input`.
    pub(crate) fn capturing(input: usize) -> Self {
        let targets = vec![Target::new(0, Tag::to_task(input, 0))];
        Self::new(Subscription::unnamed(Choice::Capture, targets), Vec::new())
    }

    /// Returns a router that hands each tuple to one of two others, as `judge` decides.
    pub(crate) fn timed(judge: LatenessJudge<T>, on_time: Self, late: Self) -> Self {
        let timed = Some(Box::new(TimedRouters { judge, on_time, late }));
        Self { timed, ..Self::new(Subscription::unnamed(Choice::All, Vec::new()), Vec::new()) }
    }

    fn new(first: Subscription<T>, others: Vec<Subscription<T>>) -> Self {
        let packed_fields = PackedFields::new(&first).filter(|_| others.is_empty());
        Self {
            packed_fields,
            first,
            others,
            chosen: Vec::new(),
            scratch: AlignedBuffer::default(),
            timed: None,
        }
    }

    #[inline(always)]
    pub(crate) fn emit(&mut self, emitter: &mut Emitter, tuple: &T::View<'_>) {
        let size = T::size(tuple);
        if emitter.admit(size) {
            self.route(emitter, tuple, size);
        }
    }

    #[inline(always)]
    fn route(&mut self, emitter: &mut Emitter, tuple: &T::View<'_>, size: usize) {
        let target = if let Some(route) = &self.packed_fields
            && let Some((task_bits, packs)) = emitter.open_packs(route.packs.clone())
        {
            match route.key.pack(tuple, route.input_bits | task_bits, packs) {
                None => return,
                Some(index) => self.first.targets[index],
            }
        } else {
            let targets = &self.first.targets;
            match &mut self.first.choice {
                _ if !self.others.is_empty() => return self.emit_to_each(emitter, tuple, size),
                Choice::Only(target) => *target,
                Choice::Fields(key) => targets[key.key(tuple).task_index(targets.len())],
                Choice::InTurn => self.first.take_turn(),
                Choice::Combining(combiner) => {
                    return combine(&mut **combiner, targets, emitter, tuple);
                }
                _ if let Some(timed) = &mut self.timed => return timed.route(emitter, tuple, size),
                _ => return self.emit_to_each(emitter, tuple, size),
            }
        };
        emitter.send(
            aligned::<T>(target, size),
            size,
            #[inline(always)]
            |bytes: &mut [u8]| T::write(tuple, bytes),
        );
    }

    #[inline(never)]
    fn emit_to_each(&mut self, emitter: &mut Emitter, tuple: &T::View<'_>, size: usize) {
        self.choose(emitter, tuple);
        self.send_to_chosen(emitter, size, |bytes: &mut [u8]| T::write(tuple, bytes));
    }

    /// Emits a tuple, and adds the tasks that it goes to to `tasks`.
    pub(crate) fn emit_and_list(
        &mut self,
        emitter: &mut Emitter,
        tuple: &T::View<'_>,
        tasks: &mut Vec<TaskId>,
    ) {
        if let Some(timed) = &mut self.timed {
            if let Some(router) = timed.choose(emitter, tuple) {
                router.emit_and_list(emitter, tuple, tasks);
            }
            return;
        }
        let size = T::size(tuple);
        if !emitter.admit(size) {
            return;
        }
        self.chosen.clear();
        for subscription in std::iter::once(&mut self.first).chain(&mut self.others) {
            let before = self.chosen.len();
            subscription.choose(emitter, tuple, &mut self.chosen);
            subscription.list_tasks(&self.chosen[before..], tasks);
        }
        self.send_to_chosen(emitter, size, |bytes: &mut [u8]| T::write(tuple, bytes));
    }

    fn choose(&mut self, emitter: &mut Emitter, tuple: &T::View<'_>) {
        self.chosen.clear();
        for subscription in std::iter::once(&mut self.first).chain(&mut self.others) {
            subscription.choose(emitter, tuple, &mut self.chosen);
        }
    }

    /// Encodes the tuple once, however many targets it has.
    fn send_to_chosen(&mut self, emitter: &mut Emitter, size: usize, fill: impl Fill) {
        match self.chosen[..] {
            [] => {}
            [only] => emitter.send(aligned::<T>(only, size), size, fill),
            _ => {
                let range = self.scratch.grow(size);
                let bytes = self.scratch.get_mut(range);
                match fill(bytes) {
                    Ok(()) => send_copies::<T>(emitter, &self.chosen, bytes),
                    Err(error) => emitter.refuse(error),
                }
                self.scratch.clear();
            }
        }
    }

    /// Emits a tuple that `fill` builds, in its lane if the target can be chosen beforehand.
    #[inline(always)]
    pub(crate) fn emit_in_place(&mut self, emitter: &mut Emitter, size: usize, fill: impl Fill) {
        if !emitter.admit(size) {
            return;
        }
        let target = match self.first.choice {
            _ if !self.others.is_empty() => None,
            Choice::Only(target) => Some(target),
            _ => self.first.choose_without_tuple(emitter),
        };
        match target {
            Some(target) => emitter.send(aligned::<T>(target, size), size, fill),
            None => self.emit_from_scratch(emitter, size, fill),
        }
    }

    #[inline(never)]
    fn emit_from_scratch(&mut self, emitter: &mut Emitter, size: usize, fill: impl Fill) {
        let mut scratch = std::mem::take(&mut self.scratch);
        let range = scratch.grow(size);
        let bytes = scratch.get_mut(range);
        match fill(bytes).and_then(|()| T::read(bytes)) {
            Ok(tuple) if let Some(timed) = &mut self.timed => timed.route(emitter, &tuple, size),
            Ok(tuple) => {
                self.choose(emitter, &tuple);
                send_copies::<T>(emitter, &self.chosen, bytes);
            }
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
        fill: impl Fill,
    ) {
        if let Some(timed) = &mut self.timed {
            let range = self.scratch.grow(size);
            let bytes = self.scratch.get_mut(range);
            match fill(bytes) {
                Ok(()) => timed.route_direct(emitter, task, bytes),
                Err(error) => emitter.refuse(error),
            }
            self.scratch.clear();
        } else if self.choose_direct(emitter, task, size) {
            self.send_to_chosen(emitter, size, fill);
        }
    }

    /// Chooses the targets in `task`, and returns whether a tuple of this size is admitted for them.
    fn choose_direct(&mut self, emitter: &mut Emitter, task: TaskId, size: usize) -> bool {
        let subscriptions = std::iter::once(&self.first).chain(&self.others);
        self.chosen.clear();
        self.chosen
            .extend(subscriptions.filter_map(|subscription| subscription.direct_target(task)));
        if self.chosen.is_empty() {
            emitter.refuse(format!("task {task} has no direct subscription to this stream"));
            return false;
        }
        emitter.admit(size)
    }
}

fn send_copies<T: Tuple + ?Sized>(emitter: &mut Emitter, targets: &[Target], bytes: &[u8]) {
    for &target in targets {
        emitter.send(aligned::<T>(target, bytes.len()), bytes.len(), copy(bytes));
    }
}

impl<T: Tuple + ?Sized> AnyRouter for Router<T> {
    fn combines(&self) -> bool {
        if let Some(timed) = &self.timed {
            return timed.on_time.combines() || timed.late.combines();
        }
        let mut subscriptions = std::iter::once(&self.first).chain(&self.others);
        subscriptions.any(|subscription| matches!(subscription.choice, Choice::Combining(_)))
    }

    fn flush_combiners(&mut self, emitter: &mut Emitter, only_urgent: bool) -> bool {
        if let Some(timed) = &mut self.timed {
            let any_left = timed.on_time.flush_combiners(emitter, only_urgent);
            return timed.late.flush_combiners(emitter, only_urgent) || any_left;
        }
        let mut any_left = false;
        for subscription in std::iter::once(&mut self.first).chain(&mut self.others) {
            let Choice::Combining(combiner) = &mut subscription.choice else { continue };
            if combiner.is_empty() {
                continue;
            }
            if only_urgent && !combiner.is_urgent() {
                any_left = true;
            } else {
                send_partials(&mut **combiner, &subscription.targets, emitter);
            }
        }
        any_left
    }
}
