//! What the windows should be, worked out in the plainest way from all the events at once.

use std::collections::BTreeMap;

use eyewall_runtime::{Timestamp, Tuple};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Tuple)]
pub struct Event {
    pub time: Timestamp,
    pub key: u8,
    /// One byte, so that the order of values is also that of their encodings.
    pub value: u8,
}

/// A key, a start and an end, with the window's events in order.
pub type Groups = BTreeMap<(u8, Timestamp, Timestamp), Vec<Event>>;

/// Returns the events of one source that are on time, and those that are late.
pub fn split_late(events: &[Event], disorder: i64) -> (Vec<Event>, Vec<Event>) {
    let mut newest = Timestamp::MIN;
    events.iter().partition(|event| {
        newest = newest.max(event.time);
        newest - event.time <= disorder
    })
}

fn by_key(events: &[Event]) -> BTreeMap<u8, Vec<Event>> {
    let mut sorted = events.to_vec();
    sorted.sort();
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for event in sorted {
        keys.entry(event.key).or_default().push(event);
    }
    keys
}

pub fn sliding(events: &[Event], length: i64, slide: i64) -> Groups {
    let mut groups = Groups::new();
    for event in by_key(events).into_values().flatten() {
        let mut start = event.time.div_euclid(slide) * slide;
        while event.time < start + length {
            groups.entry((event.key, start, start + length)).or_default().push(event);
            start -= slide;
        }
    }
    groups
}

pub fn sessions(events: &[Event], gap: i64) -> Groups {
    let mut groups = Groups::new();
    for (key, events) in by_key(events) {
        for session in events.chunk_by(|a, b| b.time - a.time <= gap) {
            let end = session[session.len() - 1].time + gap;
            groups.insert((key, session[0].time, end), session.to_vec());
        }
    }
    groups
}

/// Returns a list, because two windows by count can have the same bounds.
pub fn counts(
    events: &[Event],
    length: usize,
    slide: usize,
) -> Vec<((u8, Timestamp, Timestamp), Vec<Event>)> {
    let mut groups = Vec::new();
    for (key, events) in by_key(events) {
        for end in (slide..events.len() + slide).step_by(slide) {
            let window = &events[end.saturating_sub(length)..end.min(events.len())];
            groups
                .push(((key, window[0].time, window[window.len() - 1].time + 1), window.to_vec()));
        }
    }
    groups
}
