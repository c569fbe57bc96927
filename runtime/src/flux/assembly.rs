//! Checks a definition's streams, and builds its topology.

use std::{collections::HashMap, ffi::OsString, process::Command};

use super::{
    definition::{Component, Definition, GroupingKind, Place, Program, Subscription},
    fields::{Result, suggest},
};
use crate::{
    BuildError, Declarer, Grouping, Port, Stream, Topology,
    config::keys,
    plan,
    shell::{Details, GroupingFields, JsonTuple, ShellBolt, ShellSpout},
};

type Json = JsonTuple<'static>;
/// The streams of all components, by component and name.
type Streams<'a> = HashMap<(&'a str, &'a str), Stream<Json>>;

pub(super) fn build(definition: &Definition) -> Result<Topology> {
    let missing_name = || definition.place.refuse("a Flux file needs `name`");
    let mut topology = Topology::builder(definition.name.clone().ok_or_else(missing_name)?);
    check_streams(definition)?;
    check_guarantee(definition)?;

    let mut streams = Streams::new();
    let mut bolts = Vec::new();
    for component in &definition.components {
        let (program, details) = (component.program.clone(), details(definition, component));
        if component.is_spout {
            let spout = topology.spout(&component.id, move |task| {
                ShellSpout::with_details(program.command(), &details, task)
            });
            declare(spout.own_threads(), component, &mut streams);
        } else {
            let bolt = topology.bolt(&component.id, move |task| {
                ShellBolt::with_details(program.command(), &details, task)
            });
            bolts.push((&component.id, declare(bolt, component, &mut streams)));
        }
    }
    for (id, mut bolt) in bolts {
        for input in definition.subscriptions.iter().filter(|input| input.to == *id) {
            let stream = &streams[&(&*input.from, &*input.stream)];
            bolt = bolt.subscribe(stream, grouping(&input.grouping));
        }
    }
    topology.build().map_err(|error| place_of(&error, definition).refuse(error.to_string()))
}

fn check_streams(definition: &Definition) -> Result {
    let Definition { components, subscriptions, .. } = definition;
    for (index, Subscription { place, from, to, stream, grouping }) in
        subscriptions.iter().enumerate()
    {
        let find = |id: &str| {
            components.iter().find(|component| component.id == id).ok_or_else(|| {
                let ids = Vec::from_iter(components.iter().map(|component| &*component.id));
                place.refuse(format!("there is no spout or bolt {id:?}; {}", suggest(id, &ids)))
            })
        };
        let source = find(from)?;
        if find(to)?.is_spout {
            return Err(place.refuse(format!("{to:?} is a spout, so no stream can go to it")));
        }
        let fields = source.streams.get(stream);
        if fields.is_none() && (stream != "default" || !source.streams.is_empty()) {
            let advice =
                suggest(stream, &Vec::from_iter(source.streams.keys().map(String::as_str)));
            return Err(place.refuse(format!("{from:?} declares no stream {stream:?}; {advice}")));
        }
        let fields = Vec::from_iter(fields.into_iter().flatten().map(String::as_str));
        if let GroupingKind::Fields(keys) = grouping
            && let Some(key) = keys.iter().find(|key| !fields.contains(&key.as_str()))
        {
            let advice = suggest(key, &fields);
            let cause = format!("the stream {stream:?} of {from:?} has no field {key:?}; {advice}");
            return Err(place.refuse(cause));
        }
        let is_same = |it: &&Subscription| (&it.from, &it.to, &it.stream) == (from, to, stream);
        if let Some(first) = subscriptions[..index].iter().find(is_same) {
            return Err(place.refuse(format!(
                "{to:?} would get each tuple twice, since it subscribes to the same stream at {}",
                first.place.0
            )));
        }
    }
    let is_reached = |bolt: &Component| subscriptions.iter().any(|input| input.to == bolt.id);
    match components.iter().find(|component| !component.is_spout && !is_reached(component)) {
        Some(Component { place, id, .. }) => Err(place.refuse(format!(
            "no stream reaches the bolt {id:?}; add one with `to: {id}`, or remove the bolt"
        ))),
        None => Ok(()),
    }
}

fn check_guarantee(definition: &Definition) -> Result {
    let is_exactly_once = plan::Settings::is_exactly_once(&definition.settings.config)?;
    match definition.components.iter().find(|component| component.is_spout) {
        Some(Component { place, id, .. }) if is_exactly_once => Err(place.refuse(format!(
            "the spout {id:?} cannot run exactly once, since the multi-language protocol can neither \
             rewind a child nor save its state; set {} to at-least-once",
            keys::GUARANTEE
        ))),
        _ => Ok(()),
    }
}

/// Declares all but a component's inputs, and adds its outputs to `streams`.
fn declare<'a, C>(
    mut declarer: Declarer<C, Json>,
    component: &'a Component,
    streams: &mut Streams<'a>,
) -> Declarer<C, Json> {
    // As in Storm, a child is expected to carry on after a restart. That is no promise that it has
    // no state, which is why `check_guarantee` is needed.
    declarer = declarer.replaceable().executors(component.executors);
    declarer = declarer.merge_config(component.settings.config.clone());
    if let Some(tasks) = component.tasks {
        declarer = declarer.tasks(tasks);
    }
    streams.insert((&component.id, "default"), declarer.stream());
    for (name, fields) in &component.streams {
        if name == "default" {
            declarer = declarer.output_fields(fields);
        } else {
            // A process builds one topology, which lasts as long as it does.
            let port = Port::new(name.clone().leak());
            declarer = declarer.port_fields(port, fields);
            streams.insert((&component.id, name), declarer.port(port));
        }
    }
    declarer
}

fn details(definition: &Definition, component: &Component) -> Details {
    let mut groupings = Vec::new();
    for Subscription { from, to, stream, grouping, .. } in &definition.subscriptions {
        if let GroupingKind::Fields(fields) = grouping
            && [from, to].contains(&&component.id)
        {
            groupings.push(GroupingFields {
                source: from.clone(),
                stream: stream.clone(),
                bolt: to.clone(),
                fields: fields.clone(),
            });
        }
    }
    Details { conf: definition.settings.clone().merge(component.settings.clone()).json, groupings }
}

fn grouping(kind: &GroupingKind) -> Grouping<Json> {
    match kind {
        GroupingKind::Shuffle => Grouping::shuffle(),
        GroupingKind::Fields(fields) => Grouping::json_fields(fields),
        GroupingKind::All => Grouping::all(),
        GroupingKind::Global => Grouping::global(),
        GroupingKind::Direct => Grouping::direct(),
        GroupingKind::LocalOrShuffle => Grouping::local_or_shuffle(),
        GroupingKind::None => Grouping::none(),
    }
}

fn place_of<'a>(error: &BuildError, definition: &'a Definition) -> &'a Place {
    let of_component = |id: &str| {
        definition.components.iter().find(|it| it.id == id).map(|component| &component.place)
    };
    let mut subscriptions = definition.subscriptions.iter();
    let place = match error {
        BuildError::MoreExecutorsThanTasks { component, .. }
        | BuildError::TooMany { name: component, .. } => of_component(component),
        BuildError::MixedDirect { component, stream } => subscriptions
            .rfind(|it| it.from == *component && it.stream == *stream)
            .map(|subscription| &subscription.place),
        BuildError::Cycle { components } => subscriptions
            .rfind(|it| components.windows(2).any(|pair| pair[0] == it.from && pair[1] == it.to))
            .map(|subscription| &subscription.place),
        _ => None,
    };
    place.unwrap_or(&definition.place)
}

impl Program {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(&self.environment);
        // Storm adds to the path, and replaces any other variable.
        if let (Some(added), Some(own)) = (self.environment.get("PATH"), std::env::var_os("PATH")) {
            command.env("PATH", OsString::from_iter([own, ":".into(), added.into()]));
        }
        if self.keeps_directory {
            command.current_dir(".");
        }
        command
    }
}
