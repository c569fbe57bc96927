//! An emit with options.

use std::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::held::Held;
use crate::{
    TaskId, Tuple, TupleError,
    output::{Emitter, Router},
    tuple::Plain,
};

/// An emit with options, from [`Output`](crate::Output) or [`SpoutOutput`](crate::SpoutOutput).
#[must_use = "nothing is sent until a tuple is emitted"]
pub struct Emit<'a, T: Tuple + ?Sized> {
    emitter: &'a mut Emitter,
    /// This is `None` if the stream was not declared. The emitter then holds that error.
    router: Option<&'a mut Router<T>>,
    direct: Option<TaskId>,
    with_input: bool,
}

impl<'a, T: Tuple + ?Sized> Emit<'a, T> {
    #[inline]
    pub(crate) fn new(emitter: &'a mut Emitter, router: Option<&'a mut Router<T>>) -> Self {
        emitter.clear_chosen_anchors();
        Self { emitter, router, direct: None, with_input: true }
    }

    /// Anchors the tuple to these as well as to the current input: their trees are not complete
    /// until it is acked, and fail if it fails.
    pub fn anchored<'h>(self, inputs: impl IntoIterator<Item = &'h Held>) -> Self {
        for held in inputs {
            self.emitter.choose_anchors(&held.edges);
        }
        self
    }

    /// Leaves the current input out of the tuple's anchors. With no others, its loss goes unnoticed.
    pub fn unanchored(self) -> Self {
        Self { with_input: false, ..self }
    }

    /// Sends the tuple to this task, which must subscribe with
    /// [`Grouping::direct`](crate::Grouping::direct).
    pub fn direct(self, task: TaskId) -> Self {
        Self { direct: Some(task), ..self }
    }

    /// Emits `tuple`; see [`Output::emit`](crate::Output::emit).
    #[inline]
    pub fn emit(self, tuple: T::View<'_>) {
        let direct = self.direct;
        self.send(
            #[inline(always)]
            |router, emitter| match direct {
                None => router.emit(emitter, &tuple),
                Some(task) => {
                    router.emit_direct(emitter, task, T::size(&tuple), |bytes: &mut [u8]| {
                        T::write(&tuple, bytes)
                    });
                }
            },
        );
    }

    /// Like [`emit`](Self::emit), and adds the tasks that the groupings chose to `tasks`. It is
    /// slower. A combining subscription adds none, and a load-aware one may yet send the tuple to
    /// another task.
    pub fn emit_and_list(self, tuple: T::View<'_>, tasks: &mut Vec<TaskId>) {
        if let Some(task) = self.direct {
            tasks.push(task);
            return self.emit(tuple);
        }
        self.send(|router, emitter| router.emit_and_list(emitter, &tuple, tasks));
    }

    #[inline(always)]
    fn build(self, size: usize, fill: impl FnOnce(&mut [u8]) -> Result<(), TupleError>) {
        let direct = self.direct;
        self.send(
            #[inline(always)]
            |router, emitter| match direct {
                None => router.emit_in_place(emitter, size, fill),
                Some(task) => router.emit_direct(emitter, task, size, fill),
            },
        );
    }

    #[inline(always)]
    fn send(self, send: impl FnOnce(&mut Router<T>, &mut Emitter)) {
        if let Some(router) = self.router {
            self.emitter.with_chosen_anchors(
                self.with_input,
                #[inline(always)]
                |emitter| send(router, emitter),
            );
        }
    }
}

impl Emit<'_, [u8]> {
    /// Emits `len` bytes that `fill` writes straight into the lane. They start out as anything.
    ///
    /// They are built aside and copied if the grouping looks at them, if they go to several tasks,
    /// if they take more than half a lane, if the lane is full, or if they join a pack of small
    /// tuples on a shared thread.
    #[inline]
    pub fn emit_with(self, len: usize, fill: impl FnOnce(&mut [u8])) {
        self.build(
            len,
            #[inline(always)]
            |bytes| {
                fill(bytes);
                Ok(())
            },
        );
    }
}

impl<T: FromBytes + IntoBytes + KnownLayout + Immutable + 'static> Emit<'_, Plain<T>> {
    /// Emits a `T` that `fill` writes straight into the lane, as for bytes.
    #[inline]
    pub fn emit_with(self, fill: impl FnOnce(&mut T)) {
        self.build(size_of::<T>(), |bytes| {
            let misaligned = |_| TupleError::new("its type is aligned to more than 8 bytes");
            T::mut_from_bytes(bytes).map(fill).map_err(misaligned)
        });
    }
}

impl<T: Tuple + ?Sized> fmt::Debug for Emit<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emit").field("direct", &self.direct).finish_non_exhaustive()
    }
}
