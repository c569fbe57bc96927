//! Typed names for streams.

use std::{fmt, marker::PhantomData, sync::Arc};

use crate::ids::ComponentId;

/// One output of one component, for bolts to subscribe to.
///
/// Wiring a bolt to a stream of another type does not compile:
///
/// ```compile_fail,E0308
/// # use eyewall_runtime::{spouts::Lines, *};
/// struct Sum;
/// impl Bolt for Sum {
///     type In = u64;
///     type Out = ();
///     fn execute(&mut self, _: u64, _: &mut Output<()>) -> Result { Ok(()) }
/// }
/// let mut topology = Topology::builder("sum");
/// let lines = topology.spout("lines", Lines::stdin).stream();
/// topology.bolt("sum", |_| Sum).shuffle(&lines);
/// ```
pub struct Stream<T: ?Sized> {
    /// Identifies the builder that made the stream, by its address.
    pub(super) builder: Arc<()>,
    pub(super) component: ComponentId,
    pub(super) component_name: Arc<str>,
    pub(super) index: usize,
    pub(super) tuple: PhantomData<fn(&T)>,
}

impl<T: ?Sized> Clone for Stream<T> {
    fn clone(&self) -> Self {
        let (builder, component_name) = (self.builder.clone(), self.component_name.clone());
        Self { builder, component_name, ..*self }
    }
}

impl<T: ?Sized> fmt::Debug for Stream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("component", &self.component_name).finish_non_exhaustive()
    }
}
