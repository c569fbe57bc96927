//! The description of a topology's streams that tasks can ask for.

use super::shape::Graph;

/// One output of one component, from [`Context::streams`](crate::Context::streams).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamInfo<'a> {
    /// The component that emits it.
    pub component: &'a str,
    /// A port's name, or `"default"`.
    pub name: &'static str,
    /// The [names of its fields](crate::Declarer::output_fields), if they were declared.
    pub fields: &'a [String],
    /// The bolts that subscribe to it.
    pub subscribers: Vec<SubscriberInfo<'a>>,
}

/// One bolt's subscription to a [stream](StreamInfo).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubscriberInfo<'a> {
    /// The bolt's name.
    pub bolt: &'a str,
    /// The [grouping](crate::Grouping), such as `fields` or `local-or-shuffle`.
    pub grouping: &'static str,
}

impl Graph {
    pub(crate) fn streams(&self) -> Vec<StreamInfo<'_>> {
        let mut streams = Vec::new();
        let mut first_stream_of = Vec::new();
        for component in &self.components {
            first_stream_of.push(streams.len());
            streams.extend(component.outputs.iter().map(|output| StreamInfo {
                component: &component.name,
                name: output.name,
                fields: &output.fields,
                subscribers: Vec::new(),
            }));
        }
        for bolt in &self.components {
            for input in &bolt.inputs {
                let subscriber = SubscriberInfo { bolt: &bolt.name, grouping: input.grouping_name };
                streams[first_stream_of[input.source] + input.stream].subscribers.push(subscriber);
            }
        }
        streams
    }
}
