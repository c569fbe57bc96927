//! A topology that is being declared. The builder and its declarers share it.

use std::{any::TypeId, sync::Arc};

use crate::{
    BuildError, Tuple,
    executor::ComponentCode,
    graph::{Graph, OutputStream},
};

pub(super) struct Draft {
    /// This is `None` once `build` has taken it.
    pub(super) graph: Option<Graph>,
    pub(super) code: Vec<ComponentCode>,
    pub(super) identity: Arc<()>,
    /// The first mistake made while declaring.
    pub(super) error: Option<BuildError>,
}

impl Draft {
    pub(super) fn graph(&mut self) -> &mut Graph {
        self.graph.as_mut().expect("a component cannot be changed once its topology is built")
    }
}

impl OutputStream {
    pub(super) fn new<T: Tuple + ?Sized>(name: &'static str) -> Self {
        Self { name, tuple: TypeId::of::<T>(), schema: T::schema(), fields: Vec::new() }
    }
}
