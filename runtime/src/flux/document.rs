//! Reads the text of one Flux file.

use super::{
    components::{self, field_names, name, refuse_java},
    definition::{Component, Definition, GroupingKind, Place, Settings, Subscription},
    fields::{Field, Result, suggest},
};
use crate::config::tree::{self, Kind, Node};

const KEYS: &[&str] = &[
    "name",
    "config",
    "includes",
    "spouts",
    "bolts",
    "streams",
    "components",
    "workerHooks",
    "topologySource",
];
const GROUPINGS: &[&str] =
    &["SHUFFLE", "FIELDS", "ALL", "GLOBAL", "DIRECT", "LOCAL_OR_SHUFFLE", "NONE"];

pub(super) struct Include {
    pub(super) place: Place,
    pub(super) file: String,
    /// True if Storm would look for it on the class path.
    pub(super) is_resource: bool,
    pub(super) overrides: bool,
}

/// Returns what the file itself says, and the files that it includes.
pub(super) fn read(file: &str, text: &str) -> Result<(Definition, Vec<Include>)> {
    let node = Node { line: 1, kind: Kind::Map(tree::document(file, text)?) };
    let root = Field { file, key: "", node: &node };
    let record = root.record("a Flux file", KEYS)?;

    let mut components = Vec::<Component>::new();
    for (key, is_spout) in [("spouts", true), ("bolts", false)] {
        for item in record.items(key)? {
            let component = components::read(item, is_spout)?;
            if let Some(Component { id, place, .. }) =
                components.iter().find(|it| it.id == component.id)
            {
                return Err(item.refuse(format!("the id {id:?} is taken, at {}", place.0)));
            }
            components.push(component);
        }
    }
    if let Some(source) = record.get("topologySource") {
        return Err(refuse_java("the topology's source", source));
    }
    for (key, what) in [("components", "this component"), ("workerHooks", "this hook")] {
        if let Some(&first) = record.items(key)?.first() {
            return Err(refuse_java(what, first));
        }
    }

    let settings = match record.get("config") {
        Some(config) => config.settings(config.entries()?)?,
        None => Settings::default(),
    };
    let definition = Definition {
        name: record.get("name").map(name).transpose()?,
        place: record.get("name").unwrap_or(root).place(),
        settings,
        components,
        subscriptions: record
            .items("streams")?
            .into_iter()
            .map(subscription)
            .collect::<Result<_>>()?,
    };
    Ok((definition, record.items("includes")?.into_iter().map(include).collect::<Result<_>>()?))
}

fn include(field: Field<'_>) -> Result<Include> {
    let record = field.record("an include", &["file", "resource", "override"])?;
    let flag = |key| record.get(key).map_or(Ok(false), |flag| flag.flag());
    Ok(Include {
        place: record.require("file")?.place(),
        file: record.require("file")?.text()?.to_owned(),
        is_resource: flag("resource")?,
        overrides: flag("override")?,
    })
}

fn subscription(field: Field<'_>) -> Result<Subscription> {
    let record = field.record("a stream", &["from", "to", "grouping", "name"])?;
    let grouping = record.require("grouping")?;
    let grouping = grouping.record("a grouping", &["type", "streamId", "args", "customClass"])?;
    let kind = grouping.require("type")?;
    Ok(Subscription {
        place: field.place(),
        from: record.require("from")?.text()?.to_owned(),
        to: record.require("to")?.text()?.to_owned(),
        stream: grouping.get("streamId").map_or(Ok("default".into()), name)?,
        grouping: match kind.text()?.to_ascii_uppercase().as_str() {
            "SHUFFLE" => GroupingKind::Shuffle,
            "FIELDS" => match field_names(grouping.require("args")?)? {
                // That is how Storm itself writes a global grouping.
                fields if fields.is_empty() => GroupingKind::Global,
                fields => GroupingKind::Fields(fields),
            },
            "ALL" => GroupingKind::All,
            "GLOBAL" => GroupingKind::Global,
            "DIRECT" => GroupingKind::Direct,
            "LOCAL_OR_SHUFFLE" => GroupingKind::LocalOrShuffle,
            "NONE" => GroupingKind::None,
            "CUSTOM" => return Err(refuse_java("this grouping", grouping.require("customClass")?)),
            _ => {
                let (wrong, advice) = (kind.text()?, suggest(kind.text()?, GROUPINGS));
                return Err(kind.refuse(format!("there is no grouping {wrong:?}; {advice}")));
            }
        },
    })
}
