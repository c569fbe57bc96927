//! One key's windows by count.

use std::collections::VecDeque;

use eyewall_runtime::{Result, Timestamp, Tuple, tuple::Owned};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    pane::{Merge, Pane, Panes},
    shape::{Sliding, Window},
};

#[derive(Serialize, Deserialize)]
#[serde(bound = "A: Serialize + DeserializeOwned")]
pub(super) struct Counted<T: Tuple + ?Sized, A> {
    /// The tuples, in order, that are not counted yet because an older one may still come.
    #[serde(rename = "w")]
    pub(super) waiting: VecDeque<(Timestamp, Owned<T>)>,
    /// The panes of the next window.
    #[serde(rename = "p")]
    panes: Panes<A>,
    /// How many tuples have been counted since the last window.
    #[serde(rename = "n")]
    new_tuples: i64,
}

impl<T: Tuple + ?Sized, A> Default for Counted<T, A> {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), panes: Panes::default(), new_tuples: 0 }
    }
}

impl<T: Tuple + ?Sized, A: Default> Counted<T, A> {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.panes.len() == 0
    }

    pub(super) fn hold(&mut self, time: Timestamp, tuple: Owned<T>) {
        let timed = (time, tuple);
        let place = self.waiting.partition_point(|other| *other <= timed);
        self.waiting.insert(place, timed);
    }

    /// Counts a tuple, and returns the contents that it is to be added to.
    pub(super) fn count(&mut self, shape: Sliding, time: Timestamp) -> &mut A {
        if self.new_tuples % shape.pane == 0 {
            let index = self.panes.len();
            self.panes.insert(index, Pane { start: time, end: time, contents: A::default() });
        }
        self.new_tuples += 1;
        let last = self.panes.last_mut().expect("the first tuple opens a pane");
        last.end = time + 1;
        &mut last.contents
    }

    pub(super) fn is_full(&self, shape: Sliding) -> bool {
        self.new_tuples == shape.slide
    }

    /// Emits the next window, unless it has no tuple that the last one lacked.
    pub(super) fn close(
        &mut self,
        shape: Sliding,
        merge: &Merge<A>,
        emit: impl FnOnce(Window, &A) -> Result,
    ) -> Result {
        if std::mem::take(&mut self.new_tuples) == 0 {
            return Ok(());
        }
        let count = self.panes.len();
        let start = self.panes.get_mut(0).ok_or("a saved window is damaged")?.start;
        let window = Window { start, end: self.panes.last_mut().map_or(start, |last| last.end) };
        self.panes.with_merged(count, merge, |contents| emit(window, contents))?;
        let shared_with_next = ((shape.length - shape.slide) / shape.pane) as usize;
        for _ in shared_with_next..count {
            self.panes.remove(0);
        }
        Ok(())
    }
}
