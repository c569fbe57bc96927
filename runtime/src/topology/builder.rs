//! Collects a topology's components.

use std::{cell::RefCell, fmt, rc::Rc, sync::Arc};

use super::{
    built::Topology,
    declarer::{BoltDeclarer, Declarer, SpoutDeclarer},
    draft::Draft,
    opened::{IntoBolt, IntoSpout, Token},
};
use crate::{
    Bolt, BuildError, Config, Context, OnFailure, Result, Tuple,
    executor::{BoltFactory, ComponentCode, ExecutorFactory, SpoutFactory},
    graph::{self, Component, Graph, OutputStream, TimeUse},
    output::Router,
};

/// Collects a topology's components; see [`Topology::builder`].
pub struct TopologyBuilder {
    draft: Rc<RefCell<Draft>>,
}

impl Topology {
    /// Starts a topology with this name.
    pub fn builder(name: impl Into<String>) -> TopologyBuilder {
        TopologyBuilder::new(name.into())
    }
}

impl TopologyBuilder {
    fn new(name: String) -> Self {
        let graph = Some(Graph { name, version: String::new(), components: Vec::new() });
        Self {
            draft: Rc::new(RefCell::new(Draft {
                graph,
                code: Vec::new(),
                identity: Arc::new(()),
                error: None,
            })),
        }
    }

    /// Sets a version that all workers must share. Change it when builds must not be mixed though
    /// their components and tuple types look alike.
    pub fn version(&mut self, version: impl Into<String>) -> &mut Self {
        self.draft.borrow_mut().graph().version = version.into();
        self
    }

    /// Adds a spout. `open` runs once for each task, on its executor's thread, and returns the
    /// spout or a `Result` of it.
    pub fn spout<S: IntoSpout>(
        &mut self,
        name: &str,
        open: impl Fn(&Context) -> S + Send + Sync + 'static,
    ) -> SpoutDeclarer<S::Spout> {
        let factory = SpoutFactory::new(move |task| open(task).into_result(Token));
        self.add(name, true, false, factory)
    }

    /// Adds a bolt. `open` runs once for each task, on its executor's thread, and returns the
    /// bolt or a `Result` of it.
    pub fn bolt<B: IntoBolt>(
        &mut self,
        name: &str,
        open: impl Fn(&Context) -> B + Send + Sync + 'static,
    ) -> BoltDeclarer<B::Bolt> {
        let factory = BoltFactory::new(move |task| open(task).into_result(Token));
        let bolt = self.add(name, false, size_of::<B::Bolt>() == 0, factory);
        bolt.edit(|component| component.may_be_slow = <B::Bolt as Bolt>::may_be_slow())
    }

    fn add<C, T: Tuple + ?Sized>(
        &mut self,
        name: &str,
        is_spout: bool,
        replaceable: bool,
        factory: impl ExecutorFactory + 'static,
    ) -> Declarer<C, T> {
        let mut draft = self.draft.borrow_mut();
        draft.code.push(ComponentCode {
            factory: Box::new(factory),
            routers: vec![Router::<T>::boxed],
            inputs: Vec::new(),
            timestamp: None,
        });
        let components = &mut draft.graph().components;
        components.push(Component {
            name: name.into(),
            is_spout,
            executors: None,
            tasks: None,
            overrides: Config::new(),
            on_failure: OnFailure::default(),
            replaceable,
            may_be_slow: false,
            time: TimeUse::default(),
            outputs: vec![OutputStream::new::<T>("default")],
            inputs: Vec::new(),
        });
        Declarer::new(self.draft.clone(), components.len() - 1)
    }

    /// Checks the graph.
    ///
    /// # Errors
    ///
    /// The first mistake that was found, with the names of the components concerned.
    pub fn build(self) -> Result<Topology, BuildError> {
        let mut draft = self.draft.borrow_mut();
        draft.error.take().map_or(Ok(()), Err)?;
        let graph = draft.graph.take().expect("only `build` takes the graph");
        graph::check(&graph)?;
        Ok(Topology { graph: Arc::new(graph), code: std::mem::take(&mut draft.code).into() })
    }
}

impl fmt::Debug for TopologyBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TopologyBuilder").finish_non_exhaustive()
    }
}
