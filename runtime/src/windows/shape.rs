//! The kinds of windows, and their bounds.

use std::{fmt, time::Duration};

use eyewall_runtime::Timestamp;

use crate::millis::whole_millis;

/// How the tuples of each key are cut into windows.
///
/// A duration is a whole number of milliseconds, from 1 to 2^60. A topology with
/// any other, or with a slide that is longer than its windows, is not built.
#[derive(Clone, Copy, Debug)]
pub struct Windows(pub(super) Result<Shape, &'static str>);

/// The bounds of one window. It holds the times from `start` up to, but not including, `end`.
///
/// Use `end - 1` as the timestamp of a window's result, and it is on time for further windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Window {
    /// The first millisecond. For a session or a count, it is the time of the first tuple.
    pub start: Timestamp,
    /// The first millisecond after the window. A session ends a gap after its last tuple, and a
    /// window by count a millisecond after it.
    pub end: Timestamp,
}

impl Window {
    /// Returns a window with these bounds, to test a function that takes one.
    pub fn new(start: Timestamp, end: Timestamp) -> Self {
        Self { start, end }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Time(TimeShape),
    Count(Sliding),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum TimeShape {
    Sliding(Sliding),
    Session { gap: Timestamp },
}

/// Windows of one length, in milliseconds or in tuples. They tumble if the slide is that length.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sliding {
    pub(super) length: i64,
    pub(super) slide: i64,
    /// The greatest size that divides both, so that every window is made of whole panes.
    pub(super) pane: i64,
}

impl Windows {
    /// Windows of this length that follow each other. They start at its multiples, counted from the
    /// Unix epoch, so a day is a day in UTC.
    pub fn tumbling(length: Duration) -> Self {
        Self::sliding(length, length)
    }

    /// Windows of this length, one of which starts at each multiple of `slide`. A tuple is stored or
    /// aggregated once, however many windows it is in.
    pub fn sliding(length: Duration, slide: Duration) -> Self {
        let sliding = || Sliding::new(whole_millis(length)?, whole_millis(slide)?);
        Self(sliding().map(|sliding| Shape::Time(TimeShape::Sliding(sliding))))
    }

    /// Sessions, each of which goes on for as long as its tuples are at most `gap` apart.
    pub fn session(gap: Duration) -> Self {
        Self(whole_millis(gap).and_then(|gap| match gap {
            0 => Err("the gap of a session cannot be zero"),
            _ => Ok(Shape::Time(TimeShape::Session { gap })),
        }))
    }

    /// Windows of this many tuples that follow each other. The end of the input closes the last one
    /// short. In event time, tuples are counted in the order of their timestamps, and those with
    /// equal timestamps in the order of their encodings.
    pub fn tumbling_count(length: u32) -> Self {
        Self::sliding_count(length, length)
    }

    /// A window of the last `length` tuples, or of as many as there are, after every `slide` tuples.
    /// The end of the input closes the next one short. Unless they tumble, a key is never forgotten.
    pub fn sliding_count(length: u32, slide: u32) -> Self {
        Self(Sliding::new(length.into(), slide.into()).map(Shape::Count))
    }
}

impl Sliding {
    fn new(length: i64, slide: i64) -> Result<Self, &'static str> {
        if length == 0 || slide == 0 {
            return Err("the length of a window, and its slide if it has one, cannot be zero");
        } else if slide > length {
            return Err(
                "the slide is longer than the window, so tuples would fall between windows",
            );
        }
        let mut pane = length;
        let mut rest = slide;
        while rest != 0 {
            (pane, rest) = (rest, pane % rest);
        }
        Ok(Self { length, slide, pane })
    }

    /// Returns the end of the first window that holds this time.
    pub(super) fn first_end(self, time: Timestamp) -> Timestamp {
        time + self.slide - (time - self.length).rem_euclid(self.slide)
    }
}

/// This names the windows' saved state, so that windows of another shape refuse it.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Time(TimeShape::Sliding(Sliding { length, slide, .. })) => {
                write!(f, "windows of {length} ms every {slide} ms")
            }
            Self::Time(TimeShape::Session { gap }) => write!(f, "sessions with a gap of {gap} ms"),
            Self::Count(Sliding { length, slide, .. }) => {
                write!(f, "windows of {length} tuples every {slide}")
            }
        }
    }
}
