//! The user's key function, with its type erased.

use super::key::Key;
use crate::{
    Tuple,
    record::{PackWriter, short},
    tuple::Private,
};

pub(crate) trait KeyFunction<T: Tuple + ?Sized>: Send + Sync {
    fn key(&self, tuple: &T::View<'_>) -> Key;

    /// Adds a tuple to the pack of its key's task, given one pack for each task. If that pack does
    /// not take the tuple, this returns the task's index, and the caller must send the tuple.
    ///
    /// Here the key function and the encoding are compiled together, behind a single indirect call.
    fn pack(&self, tuple: &T::View<'_>, sender: u32, packs: &mut [PackWriter]) -> Option<usize>;
}

impl<T: Tuple + ?Sized, F: Fn(&T::View<'_>) -> Key + Send + Sync> KeyFunction<T> for F {
    fn key(&self, tuple: &T::View<'_>) -> Key {
        self(tuple)
    }

    fn pack(&self, tuple: &T::View<'_>, sender: u32, packs: &mut [PackWriter]) -> Option<usize> {
        match T::__as_bytes(tuple, Private) {
            Some(bytes) if bytes.len() <= short::MAX_LEN => {
                // Where the string is its own key, the compiler loads its ends only once.
                let ends = short::ends(bytes);
                let index = self(tuple).task_index(packs.len());
                (!packs[index].push_short(sender, bytes.len(), ends)).then_some(index)
            }
            Some(_) => pack_long_string::<T>(self(tuple), tuple, sender, packs),
            None => pack_any::<T>(self(tuple), tuple, sender, packs),
        }
    }
}

/// This is out of line, so that the way of the short strings needs few registers.
#[inline(never)]
fn pack_long_string<T: Tuple + ?Sized>(
    key: Key,
    tuple: &T::View<'_>,
    sender: u32,
    packs: &mut [PackWriter],
) -> Option<usize> {
    pack_any::<T>(key, tuple, sender, packs)
}

#[inline(always)]
fn pack_any<T: Tuple + ?Sized>(
    key: Key,
    tuple: &T::View<'_>,
    sender: u32,
    packs: &mut [PackWriter],
) -> Option<usize> {
    let size = T::size(tuple);
    let index = key.task_index(packs.len());
    let pack = &mut packs[index];
    // If the encoding fails, the caller's own attempt finds the error again and reports it.
    let is_packed = size.is_multiple_of(T::ALIGN)
        && pack.takes(sender, size)
        && pack.push(size, |bytes| T::write(tuple, bytes)).is_ok();
    (!is_packed).then_some(index)
}
