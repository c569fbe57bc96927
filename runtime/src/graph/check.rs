//! The rules that a topology's graph must keep.

use std::collections::HashSet;

use super::shape::{Component, Graph, OnFailure};
use crate::{TimeDomain, ids::ComponentId, limits, routing::DIRECT};

/// Why a topology cannot be built.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// A name is empty, too long, or has control characters.
    #[error(
        "{name:?} cannot be a name: use 1 to {} bytes and no control characters",
        limits::NAME_BYTES
    )]
    BadName {
        /// The name that was given.
        name: String,
    },
    /// There is no spout.
    #[error("the topology has no spout")]
    NoSpout,
    /// Two components have one name.
    #[error("two components are named {component:?}")]
    DuplicateComponent {
        /// The component's name.
        component: String,
    },
    /// Two ports of a component have one name but not one type, or one is named `"default"`.
    #[error("{component:?} declares the stream {stream:?} twice")]
    DuplicateStream {
        /// The component's name.
        component: String,
        /// The stream's name.
        stream: String,
    },
    /// A bolt subscribes to nothing.
    #[error("the bolt {bolt:?} has no input: subscribe it to a stream")]
    NoInput {
        /// The bolt's name.
        bolt: String,
    },
    /// A bolt subscribes to a stream of another topology.
    #[error("the bolt {bolt:?} subscribes to {component:?}, which belongs to another topology")]
    ForeignStream {
        /// The bolt's name.
        bolt: String,
        /// The component that emits the stream.
        component: String,
    },
    /// Tuples could come back to a component.
    #[error("the topology has a cycle, which could deadlock: {}", .components.join(" -> "))]
    Cycle {
        /// The components of the cycle, with the first repeated at the end.
        components: Vec<String>,
    },
    /// A component has no tasks or no executors.
    #[error("{component:?} has zero tasks or executors")]
    ZeroTasks {
        /// The component's name.
        component: String,
    },
    /// Some executors of a component would have no task.
    #[error("{component:?} has {executors} executors but only {tasks} tasks to run on them")]
    MoreExecutorsThanTasks {
        /// The component's name.
        component: String,
        /// How many executors it has.
        executors: usize,
        /// How many tasks it has.
        tasks: usize,
    },
    /// A stream has both direct and other subscribers.
    #[error("the stream {stream:?} of {component:?} has both direct and other subscribers")]
    MixedDirect {
        /// The component's name.
        component: String,
        /// The stream's name.
        stream: String,
    },
    /// A component has [`OnFailure::Rebuild`], but is not [replaceable](crate::Declarer::replaceable).
    #[error(
        "{component:?} is to be rebuilt after a failure, which would lose what it holds in memory; \
         declare it `replaceable` if that does no harm"
    )]
    NotReplaceable {
        /// The component's name.
        component: String,
    },
    /// The topology is past one of the [`limits`].
    #[error("{name:?} has {count} {what}; the limit is {limit}")]
    TooMany {
        /// The topology or the component.
        name: String,
        /// What there are too many of.
        what: &'static str,
        /// How many there would be.
        count: usize,
        /// How many there may be.
        limit: usize,
    },
    /// A component cannot work as it was declared. Its windows or timestamps are wrong, or it was
    /// [refused](crate::Declarer::refuse).
    #[error("{component:?} cannot work as it was declared: {cause}")]
    #[non_exhaustive]
    Refused {
        /// The component's name.
        component: String,
        /// What is wrong with it.
        cause: String,
    },
}

impl Component {
    /// Returns the numbers of executors and of tasks, before any configuration is applied.
    pub(crate) fn declared_counts(&self) -> (usize, usize) {
        let executors = self.executors.unwrap_or(1);
        (executors, self.tasks.unwrap_or(executors))
    }
}

pub(crate) fn check(graph: &Graph) -> Result<(), BuildError> {
    check_name(&graph.name)?;
    check_count(&graph.name, "components", graph.components.len(), limits::COMPONENTS)?;
    let mut names = HashSet::new();
    for (id, component) in graph.components.iter().enumerate() {
        if !names.insert(&component.name) {
            return Err(BuildError::DuplicateComponent { component: component.name.to_string() });
        }
        check_component(component)?;
        check_direct(graph, id)?;
    }
    let mut acyclic = vec![false; graph.components.len()];
    for id in 0..graph.components.len() {
        check_cycles(graph, id, &mut Vec::new(), &mut acyclic)?;
    }
    if !graph.components.iter().any(|component| component.is_spout) {
        return Err(BuildError::NoSpout);
    }
    check_watermarks(graph)?;
    let tasks = graph.components.iter().map(|component| component.declared_counts().1).sum();
    check_count(&graph.name, "tasks", tasks, limits::TASKS)
}

fn check_name(name: &str) -> Result<(), BuildError> {
    if limits::is_name(name) { Ok(()) } else { Err(BuildError::BadName { name: name.to_owned() }) }
}

fn check_count(
    name: &str,
    what: &'static str,
    count: usize,
    limit: usize,
) -> Result<(), BuildError> {
    let error = || BuildError::TooMany { name: name.to_owned(), what, count, limit };
    if count <= limit { Ok(()) } else { Err(error()) }
}

fn check_component(component: &Component) -> Result<(), BuildError> {
    let name = component.name.to_string();
    check_name(&name)?;
    for output in &component.outputs {
        check_name(output.name)?;
        output.fields.iter().try_for_each(|field| check_name(field))?;
    }
    let (executors, tasks) = component.declared_counts();
    check_count(&name, "tasks", tasks, limits::TASKS_PER_COMPONENT)?;
    check_count(&name, "inputs", component.inputs.len(), limits::INPUTS)?;
    if executors == 0 || tasks == 0 {
        Err(BuildError::ZeroTasks { component: name })
    } else if executors > tasks {
        Err(BuildError::MoreExecutorsThanTasks { component: name, executors, tasks })
    } else if !component.is_spout && component.inputs.is_empty() {
        Err(BuildError::NoInput { bolt: name })
    } else if component.on_failure == OnFailure::Rebuild && !component.replaceable {
        Err(BuildError::NotReplaceable { component: name })
    } else {
        Ok(())
    }
}

/// Refuses windows in event time that no watermark would close, or whose rows would depend on timing.
fn check_watermarks(graph: &Graph) -> Result<(), BuildError> {
    let is_timed = graph.time_roles().is_timed;
    for bolt in graph.components.iter().filter(|it| it.time.windows == Some(TimeDomain::Event)) {
        let refuse = |cause| Err(BuildError::Refused { component: bolt.name.to_string(), cause });
        if bolt.time.disorder.is_some() {
            return refuse(
                "it passes its input's watermark on, and cannot assign `timestamps`, because the \
                 order of its results depends on timing; give a result the time `window.end - 1`"
                    .to_owned(),
            );
        }
        if let Some(input) = bolt.inputs.iter().find(|it| !graph.has_watermarks(it, &is_timed)) {
            let source = &graph.components[input.source];
            return refuse(format!(
                "the stream {:?} of {:?} has no watermarks; declare `timestamps` upstream, on a \
                 component whose default stream carries these tuples",
                source.outputs[input.stream].name, source.name
            ));
        }
    }
    Ok(())
}

fn check_direct(graph: &Graph, source: ComponentId) -> Result<(), BuildError> {
    let component = &graph.components[source];
    for (index, output) in component.outputs.iter().enumerate() {
        let inputs = graph.components.iter().flat_map(|bolt| &bolt.inputs);
        let subscribers = inputs.filter(|input| (input.source, input.stream) == (source, index));
        let kinds: HashSet<_> = subscribers.map(|input| input.grouping_name == DIRECT).collect();
        if kinds.len() > 1 {
            let component = component.name.to_string();
            let stream = output.name.to_owned();
            return Err(BuildError::MixedDirect { component, stream });
        }
    }
    Ok(())
}

/// Searches upstream from `id`, depth first. `path` holds the components that led to `id`, and
/// `acyclic` marks those that are known to lie on no cycle.
fn check_cycles(
    graph: &Graph,
    id: ComponentId,
    path: &mut Vec<ComponentId>,
    acyclic: &mut [bool],
) -> Result<(), BuildError> {
    if let Some(start) = path.iter().position(|&seen| seen == id) {
        let cycle = path[start..].iter().chain([&id]).rev();
        let components = cycle.map(|&id| graph.components[id].name.to_string()).collect();
        return Err(BuildError::Cycle { components });
    }
    if !acyclic[id] {
        path.push(id);
        for source in graph.sources(id) {
            check_cycles(graph, source, path, acyclic)?;
        }
        path.pop();
        acyclic[id] = true;
    }
    Ok(())
}
