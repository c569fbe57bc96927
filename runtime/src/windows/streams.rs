//! The streams of late tuples that the declarer of a window bolt offers.

use eyewall_runtime::{Port, Stream, Tuple};

use super::{
    bolt::WindowBolt,
    keyed::WindowKey,
    late::{LATE_INPUT, LATE_RIGHT_INPUT},
    stored::Stored,
};
use crate::Declarer;

/// Keeps other crates from implementing the traits below.
pub trait Sealed {}

/// A window bolt over one stream, as its [`Declarer`] knows it. It is sealed.
pub trait Windowed: Sealed {
    /// What that stream carries.
    type In: Tuple + ?Sized;
}

/// A bolt that joins two streams in windows, as its [`Declarer`] knows it. It is sealed.
pub trait Joined: Sealed {
    /// What the left stream carries.
    type Left: Tuple + ?Sized;
    /// What the right stream carries.
    type Right: Tuple + ?Sized;
}

impl<T, K, A, U, Add> Sealed for WindowBolt<T, K, A, U, Add>
where
    T: Tuple + ?Sized,
    K: WindowKey + ?Sized,
    U: Tuple + ?Sized,
{
}

impl<T, K, A, U, Add> Windowed for WindowBolt<T, K, A, U, Add>
where
    T: Tuple + ?Sized,
    K: WindowKey + ?Sized,
    U: Tuple + ?Sized,
{
    type In = T;
}

impl<L, R, K, U, Add> Joined for WindowBolt<L, K, (Stored<L>, Stored<R>), U, Add>
where
    L: Tuple + ?Sized,
    R: Tuple + ?Sized,
    K: WindowKey + ?Sized,
    U: Tuple + ?Sized,
{
    type Left = L;
    type Right = R;
}

impl<W: Windowed, U: Tuple + ?Sized> Declarer<W, U> {
    /// Returns the stream of the tuples that came after one of their windows had closed.
    ///
    /// Most late tuples never get this far, and are on the [`late`](Self::late) stream of the
    /// component that assigned their timestamps. These come from a source that had been idle, or
    /// from a bolt that delayed them without holding the watermark back. If no bolt subscribes, such
    /// a tuple fails the task, unless `topology.watermark.idle.secs` is set.
    pub fn late_input(&self) -> Stream<W::In> {
        self.port(Port::new(LATE_INPUT))
    }
}

impl<J: Joined, U: Tuple + ?Sized> Declarer<J, U> {
    /// Like a window's [`late_input`](Declarer::late_input), for the left side.
    pub fn late_left_input(&self) -> Stream<J::Left> {
        self.port(Port::new(LATE_INPUT))
    }

    /// Like a window's [`late_input`](Declarer::late_input), for the right side.
    pub fn late_right_input(&self) -> Stream<J::Right> {
        self.port(Port::new(LATE_RIGHT_INPUT))
    }
}
