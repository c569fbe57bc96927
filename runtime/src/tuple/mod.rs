//! What can travel on a stream.
//!
//! A stream is named by its tuple type, and a bolt is lent that type's [view](Tuple::View):
//!
//! | Tuple type | View |
//! | --- | --- |
//! | `str`, `[u8]` | `&str`, `&[u8]`, in the lane |
//! | numbers, `bool`, `char`, `()`, `Duration`, `[u8; N]` | the value |
//! | `Option<A>`, `(A, B, ...)` | the same of views; write `&'static str` for a string in one |
//! | a struct or enum that derives [`Tuple`](macro@crate::Tuple), as `Name<'static>` | `Name<'_>` |
//! | [`Plain<T>`] | `&T`, in the lane |
//! | `String`, `Vec<A>` | a `String`, a `Vec` of views; these allocate |
//! | [`Serde<T>`] | `T`, deserialised |
//!
//! A struct that borrows is `Name<'static>` wherever it names a stream, as in `type Out` and in
//! `Output<Name<'static>>`. Writing `Output<Self::Out>` is shorter. To keep a tuple of any type
//! beyond a call, copy it into an [`Owned`].
//!
//! ```
//! use eyewall_runtime::{Bolt, Output, Result, Tuple};
//!
//! #[derive(Tuple)]
//! struct Reading<'a> {
//!     sensor: &'a str,
//!     celsius: f64,
//! }
//!
//! struct TooHot;
//!
//! impl Bolt for TooHot {
//!     type In = Reading<'static>;
//!     type Out = str;
//!
//!     fn execute(&mut self, reading: Reading<'_>, out: &mut Output<str>) -> Result {
//!         if reading.celsius > 90.0 {
//!             out.emit(reading.sensor);
//!         }
//!         Ok(())
//!     }
//! }
//! ```

mod allocated;
mod compound;
#[doc(hidden)]
pub mod fields;
mod owned;
mod plain;
mod private;
mod scalar;
mod serde;
mod type_name;

pub(crate) use type_name::short_name;

use std::borrow::Cow;

pub(crate) use self::private::Private;
pub use self::{owned::Owned, plain::Plain, serde::Serde};

/// A type that names what a stream carries, and says how it lies in a lane.
///
/// Derive it for a struct or an enum whose fields are tuple types, or see the [module](self) for
/// the rest. An encoding of your own must read what it writes, or the task that reads it fails.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel on a stream",
    note = "derive `Tuple` for a type of your own, or name the stream `Serde<T>` for any serde type"
)]
pub trait Tuple: 'static {
    /// What is emitted, and what a bolt receives. It may borrow from the lane.
    type View<'a>;

    /// The size of every value, if they all have the same.
    const SIZE: Option<usize> = None;
    /// The alignment that `read` and `write` need of their bytes: 1, 2, 4 or 8.
    const ALIGN: usize = 1;

    /// Describes the encoding. Workers whose schemas differ refuse each other.
    fn schema() -> String;

    /// The number of bytes that `value` takes.
    fn size(value: &Self::View<'_>) -> usize;

    /// Writes `value` into exactly [`size`](Self::size) bytes.
    ///
    /// # Errors
    ///
    /// If the value has no encoding. That fails the task that emitted it.
    ///
    /// # Panics
    ///
    /// It may, if `bytes` has another length.
    fn write(value: &Self::View<'_>, bytes: &mut [u8]) -> Result<(), TupleError>;

    /// Reads a value from exactly its bytes.
    ///
    /// # Errors
    ///
    /// If they are no value of this type. They may come from another process, so check them.
    fn read(bytes: &[u8]) -> Result<Self::View<'_>, TupleError>;

    /// Private to this crate. It is set for text, so that a pack is checked for UTF-8 only once.
    #[doc(hidden)]
    const __FROM_TEXT: Option<for<'a> fn(&'a str, Private) -> Self::View<'a>> = None;

    /// Private to this crate. Returns the value's encoding, if the value is just those bytes.
    #[doc(hidden)]
    #[inline(always)]
    fn __as_bytes<'v>(_: &'v Self::View<'_>, _: Private) -> Option<&'v [u8]> {
        None
    }
}

/// A tuple could not be written or read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed tuple: {0}")]
pub struct TupleError(Box<Cow<'static, str>>);

impl TupleError {
    /// An error with this cause.
    #[cold]
    pub fn new(cause: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(cause.into()))
    }

    #[cold]
    fn length() -> Self {
        Self::new("it has the wrong length for its type")
    }
}
