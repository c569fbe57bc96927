//! What a window bolt makes of its tuples: an aggregate, or the tuples themselves.

use eyewall_runtime::{Output, Result, Tuple};

use super::{pane::Merge, shape::Window};

type EmitFn<K, A, U> = dyn Fn(&K, Window, &A, &mut Output<U>) -> Result + Send + Sync;

/// The functions on a window's contents `A`. Only `add` is called for each tuple, so only it keeps
/// its own type.
pub(super) struct Functions<K: ?Sized, A, U: Tuple + ?Sized, Add> {
    pub(super) add: Add,
    pub(super) merge: Box<Merge<A>>,
    pub(super) emit: Box<EmitFn<K, A, U>>,
    /// The schemas of the tuples that the contents hold in their encoding, if they hold any.
    pub(super) kept_schemas: Option<String>,
}
