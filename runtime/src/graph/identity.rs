//! What the processes of one run must agree on.

use super::shape::Graph;
use crate::routing::Key;

/// The version of all that hosts send each other: tuples, keys, acks and the supervisors' messages.
const FORMAT: u32 = 2;

impl Graph {
    /// Returns the name, the user's version, a hash of the shape and the tuple types, and the
    /// runtime's format. The text is the same for every build of one topology.
    pub(crate) fn identity(&self) -> String {
        // Every part is hashed with its length, so no two shapes give the hash the same input.
        let mut shape = String::new();
        let mut add = |part: &str| shape.push_str(&format!("{}:{part}", part.len()));
        for component in &self.components {
            add(&component.name);
            for count in [component.executors, component.tasks] {
                add(&count.map(|count| count.to_string()).unwrap_or_default());
            }
            if let Some(disorder) = component.time.disorder {
                add(&format!("disorder {disorder}"));
            }
            add(&component.outputs.len().to_string());
            for output in &component.outputs {
                add(output.name);
                add(&output.schema);
            }
            add(&component.inputs.len().to_string());
            for input in &component.inputs {
                add(&format!("{} {} {}", input.source, input.stream, input.grouping_name));
            }
        }
        let Self { name, version, .. } = self;
        let shape = Key::of(shape).bits();
        format!("{name} version \"{version}\" shape {shape:016x} format {FORMAT}")
    }
}

#[cfg(test)]
mod tests {
    use std::{any::TypeId, collections::BTreeSet};

    use super::{
        super::shape::{Component, Input, OnFailure, OutputStream},
        *,
    };
    use crate::Config;

    fn identity(change: fn(&mut Graph)) -> String {
        let component = |name: &str, inputs: Vec<Input>| Component {
            name: name.into(),
            is_spout: inputs.is_empty(),
            executors: None,
            tasks: Some(2),
            overrides: Config::new(),
            on_failure: OnFailure::EndRun,
            replaceable: false,
            may_be_slow: false,
            time: Default::default(),
            outputs: vec![OutputStream {
                name: "default",
                tuple: TypeId::of::<u64>(),
                schema: "u64".into(),
                fields: Vec::new(),
            }],
            inputs,
        };
        let input = Input { source: 0, stream: 0, grouping_name: "shuffle" };
        let components = vec![component("a\u{202e}\"", Vec::new()), component("b", vec![input])];
        let mut graph = Graph { name: "t".into(), version: "1".into(), components };
        change(&mut graph);
        graph.identity()
    }

    #[test]
    fn the_identity_of_a_topology_never_changes_within_a_format() {
        assert_eq!(identity(|_| {}), "t version \"1\" shape b7fe88fe4832f234 format 2");
    }

    #[test]
    fn topologies_that_differ_have_different_identities() {
        let changes: [fn(&mut Graph); 11] = [
            |_| {},
            |graph| graph.name.push('2'),
            |graph| graph.version.push('2'),
            |graph| graph.components[1].name = "c".into(),
            |graph| graph.components[1].executors = Some(2),
            |graph| graph.components[1].tasks = None,
            |graph| graph.components[1].time.disorder = Some(5),
            |graph| graph.components[0].outputs[0].name = "side",
            |graph| graph.components[0].outputs[0].schema = "i64".into(),
            |graph| graph.components[1].inputs[0].stream = 1,
            |graph| graph.components[1].inputs[0].grouping_name = "global",
        ];
        assert_eq!(BTreeSet::from(changes.map(identity)).len(), changes.len());
    }
}
