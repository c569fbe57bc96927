//! One key's tumbling, sliding or session windows.

use eyewall_runtime::{Result, Timestamp};

use super::{
    pane::{Merge, Pane, Panes},
    shape::{Sliding, TimeShape, Window},
};
use crate::schedule::Then;

impl TimeShape {
    /// Returns whether a tuple could belong to a window that the watermark has closed.
    #[inline(always)]
    pub(super) fn is_late(self, time: Timestamp, watermark: Timestamp) -> bool {
        time < watermark
            && match self {
                Self::Sliding(sliding) => sliding.first_end(time) <= watermark,
                Self::Session { .. } => true,
            }
    }

    /// Returns the contents that a tuple is to be added to. If that may have opened a window, it also
    /// returns when the window closes.
    #[inline(always)]
    pub(super) fn place<'p, A: Default>(
        self,
        panes: &'p mut Panes<A>,
        time: Timestamp,
        merge: &Merge<A>,
    ) -> (&'p mut A, Option<Timestamp>) {
        if panes.last_mut().is_some_and(|last| (last.start..last.end).contains(&time)) {
            let last = panes.last_mut().expect("it was just seen");
            if let Self::Session { gap } = self {
                last.end = last.end.max(time + gap);
            }
            return (&mut last.contents, None);
        }
        let (index, closes) = match self {
            Self::Sliding(_) if let Some(index) = panes.find_recent(time) => (index, None),
            Self::Sliding(sliding) => place_in_pane(sliding, panes, time),
            Self::Session { gap } => place_in_session(gap, panes, time, merge),
        };
        (&mut panes.get_mut(index).expect("it was just placed").contents, closes)
    }

    /// Emits the key's first window, which was to close at `due`, unless it has grown since. Those
    /// that overlap it and are over by `now` go with it, which spares a look-up for each.
    #[inline]
    pub(super) fn close_first<A: Default>(
        self,
        panes: &mut Panes<A>,
        due: Timestamp,
        now: Timestamp,
        merge: &Merge<A>,
        mut emit: impl FnMut(Window, &A) -> Result,
    ) -> Result<Then> {
        let next = match self {
            Self::Sliding(sliding) => {
                let last_end = now.min(due + sliding.length - 1);
                let mut next = Some(due);
                while let Some(end) = next.filter(|&end| end <= last_end) {
                    let window = Window { start: end - sliding.length, end };
                    let count = panes.count_while(|pane| pane.start < end);
                    panes.with_merged(count, merge, |contents| emit(window, contents))?;
                    next = slide_past(sliding, panes, window);
                }
                next
            }
            Self::Session { .. } => {
                if let Some(session) = panes.remove_first_if(|first| closing_time(first) <= now) {
                    emit(Window { start: session.start, end: session.end }, &session.contents)?;
                }
                panes.get_mut(0).map(|first| closing_time(first))
            }
        };
        Ok(next.map_or(Then::Remove, Then::DueAt))
    }
}

/// Drops the panes that no later window holds, and returns the end of the next window that has any.
#[inline]
fn slide_past<A>(sliding: Sliding, panes: &mut Panes<A>, window: Window) -> Option<Timestamp> {
    while panes.remove_first_if(|pane| pane.start < window.start + sliding.slide).is_some() {}
    let first_start = panes.get_mut(0)?.start;
    let next_end = window.end + sliding.slide;
    Some(if first_start < next_end { next_end } else { sliding.first_end(first_start) })
}

/// A tuple at the very end of a session still extends it, so the session closes a moment later.
fn closing_time<A>(session: &Pane<A>) -> Timestamp {
    session.end + 1
}

#[inline]
fn place_in_pane<A: Default>(
    sliding: Sliding,
    panes: &mut Panes<A>,
    time: Timestamp,
) -> (usize, Option<Timestamp>) {
    let index = panes.count_while(|pane| pane.end <= time);
    if panes.get_mut(index).is_some_and(|pane| pane.start <= time) {
        return (index, None);
    }
    let start = time - time.rem_euclid(sliding.pane);
    panes.insert(index, Pane { start, end: start + sliding.pane, contents: A::default() });
    (index, Some(sliding.first_end(time)))
}

#[inline]
fn place_in_session<A: Default>(
    gap: Timestamp,
    sessions: &mut Panes<A>,
    time: Timestamp,
    merge: &Merge<A>,
) -> (usize, Option<Timestamp>) {
    let end = time + gap;
    let index = sessions.count_while(|session| session.end < time);
    if sessions.get_mut(index).is_none_or(|session| session.start > end) {
        sessions.insert(index, Pane { start: time, end, contents: A::default() });
    }
    // Sessions last a gap or more, so one tuple can bridge only two of them.
    let bridges = sessions.get_mut(index + 1).is_some_and(|next| next.start <= end);
    let next = if bridges { sessions.remove(index + 1) } else { None };
    let session = sessions.get_mut(index).expect("it was found or inserted");
    session.start = session.start.min(time);
    session.end = session.end.max(end);
    if let Some(next) = next {
        session.end = next.end;
        merge(&mut session.contents, &next.contents);
    }
    (index, Some(closing_time(session)))
}
