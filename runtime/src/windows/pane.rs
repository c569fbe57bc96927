//! Panes: the parts that windows are made of, so that overlapping windows share their tuples.

use std::collections::VecDeque;

use eyewall_runtime::{Result, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::SerializeSeq};

/// This many panes are searched one by one, from the back, before a binary search.
const RECENT_PANES: usize = 6;

/// What has been made of the tuples between two times.
#[derive(Serialize, Deserialize)]
pub(super) struct Pane<A> {
    #[serde(rename = "s")]
    pub(super) start: Timestamp,
    #[serde(rename = "e")]
    pub(super) end: Timestamp,
    #[serde(rename = "c")]
    pub(super) contents: A,
}

/// One key's panes, in order. Most tuples go to the last, and most keys have no other, so that one is
/// stored in place.
pub(super) struct Panes<A> {
    /// This is `None` only if there are no panes.
    last: Option<Pane<A>>,
    #[expect(clippy::box_collection, reason = "it keeps the entries of the keyed state small")]
    earlier: Option<Box<VecDeque<Pane<A>>>>,
}

/// Adds the second contents to the first.
pub(super) type Merge<A> = dyn Fn(&mut A, &A) + Send + Sync;

impl<A> Default for Panes<A> {
    fn default() -> Self {
        Self { last: None, earlier: None }
    }
}

impl<A> Panes<A> {
    #[inline]
    fn earlier_len(&self) -> usize {
        self.earlier.as_ref().map_or(0, |earlier| earlier.len())
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.earlier_len() + usize::from(self.last.is_some())
    }

    #[inline]
    pub(super) fn last_mut(&mut self) -> Option<&mut Pane<A>> {
        self.last.as_mut()
    }

    /// Returns the index of the pane that holds `time`, if it is one of the few before the last. Those
    /// take the tuples of a source that lags a little.
    #[inline(always)]
    pub(super) fn find_recent(&self, time: Timestamp) -> Option<usize> {
        let earlier = self.earlier.as_ref()?;
        for index in (earlier.len().saturating_sub(RECENT_PANES)..earlier.len()).rev() {
            let pane = &earlier[index];
            if pane.start <= time {
                return (time < pane.end).then_some(index);
            }
        }
        None
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, index: usize) -> Option<&mut Pane<A>> {
        if index == self.earlier_len() {
            self.last.as_mut()
        } else {
            self.earlier.as_mut()?.get_mut(index)
        }
    }

    fn iter(&self) -> impl Iterator<Item = &Pane<A>> {
        self.earlier.iter().flat_map(|earlier| earlier.iter()).chain(&self.last)
    }

    /// Returns how many panes pass a test that the later ones fail.
    #[inline]
    pub(super) fn count_while(&self, passes: impl Fn(&Pane<A>) -> bool) -> usize {
        if self.last.as_ref().is_some_and(&passes) {
            return self.len();
        }
        self.earlier.as_ref().map_or(0, |earlier| earlier.partition_point(passes))
    }

    pub(super) fn insert(&mut self, index: usize, pane: Pane<A>) {
        if index < self.len() {
            self.earlier.get_or_insert_default().insert(index, pane);
        } else if let Some(previous) = self.last.replace(pane) {
            self.earlier.get_or_insert_default().push_back(previous);
        }
    }

    pub(super) fn remove(&mut self, index: usize) -> Option<Pane<A>> {
        if index == self.earlier_len() {
            let previous = self.earlier.as_mut().and_then(|earlier| earlier.pop_back());
            std::mem::replace(&mut self.last, previous)
        } else {
            self.earlier.as_mut()?.remove(index)
        }
    }

    #[inline]
    pub(super) fn remove_first_if(&mut self, test: impl Fn(&Pane<A>) -> bool) -> Option<Pane<A>> {
        if test(self.get_mut(0)?) { self.remove(0) } else { None }
    }

    /// Calls `emit` with the contents of the first `count` panes together.
    #[inline]
    pub(super) fn with_merged(
        &mut self,
        count: usize,
        merge: &Merge<A>,
        emit: impl FnOnce(&A) -> Result,
    ) -> Result
    where
        A: Default,
    {
        if count == 1
            && let Some(only) = self.get_mut(0)
        {
            return emit(&only.contents);
        }
        let mut merged = A::default();
        self.iter().take(count).for_each(|pane| merge(&mut merged, &pane.contents));
        emit(&merged)
    }
}

impl<A: Serialize> Serialize for Panes<A> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut panes = serializer.serialize_seq(Some(self.len()))?;
        self.iter().try_for_each(|pane| panes.serialize_element(pane))?;
        panes.end()
    }
}

impl<'de, A: Deserialize<'de>> Deserialize<'de> for Panes<A> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut all = VecDeque::deserialize(deserializer)?;
        let last = all.pop_back();
        Ok(Self { last, earlier: (!all.is_empty()).then(|| Box::new(all)) })
    }
}
