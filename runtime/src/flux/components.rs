//! Reads one spout or bolt of a Flux file.

use std::collections::BTreeMap;

use super::{
    definition::{Component, Program, Settings},
    fields::{Field, Result, suggest},
};
use crate::{
    ConfigError,
    config::tree::{Kind, MapEntry},
    limits,
};

const SPOUT_CLASS: &str = "org.apache.storm.flux.wrappers.spouts.FluxShellSpout";
const BOLT_CLASS: &str = "org.apache.storm.flux.wrappers.bolts.FluxShellBolt";

/// The last three are for Storm's scheduler, and mean nothing here.
const KEYS: &[&str] = &[
    "id",
    "className",
    "constructorArgs",
    "configMethods",
    "parallelism",
    "numTasks",
    "properties",
    "factory",
    "factoryArgs",
    "onHeapMemoryLoad",
    "offHeapMemoryLoad",
    "cpuLoad",
];
const METHODS: &[&str] =
    &["setDefaultStream", "setNamedStream", "addComponentConfig", "setEnv", "changeChildCWD"];

/// Returns the error for something that only Java can run. `field` is its map, with a `className`.
pub(super) fn refuse_java(what: &str, field: Field<'_>) -> ConfigError {
    let class = field.entries().unwrap_or_default().iter().find(|entry| entry.key == "className");
    let class = class.map_or(field, |entry| field.child(entry));
    let name = class.text().map(|name| format!(" {name}")).unwrap_or_default();
    class.refuse(format!("{what} is the Java class{name}, and there is no JVM here"))
}

pub(super) fn read(field: Field<'_>, is_spout: bool) -> Result<Component> {
    let (role, class) = if is_spout { ("spout", SPOUT_CLASS) } else { ("bolt", BOLT_CLASS) };
    let record = field.record(if is_spout { "a spout" } else { "a bolt" }, KEYS)?;
    let id = name(record.require("id")?)?;
    let named_class = record.require("className")?;
    match named_class.text()? {
        named if named == class => {}
        named if named.contains("FluxShell") => {
            return Err(named_class.refuse(format!("the {role} {id:?} is a {named}; use {class}")));
        }
        named => {
            return Err(named_class.refuse(format!(
                "the {role} {id:?} is the Java class {named}, and there is no JVM here; only {class} \
                 can be run"
            )));
        }
    }
    let is_set = |field: &Field<'_>| !field.items().is_ok_and(|items| items.is_empty());
    for key in ["properties", "factory", "factoryArgs"] {
        if let Some(field) = record.get(key).filter(is_set) {
            return Err(field.refuse(format!("`{key}` is for Java classes; use `configMethods`")));
        }
    }

    // Flux writes -1 for a number of tasks that is not set.
    let tasks = record.get("numTasks").filter(|tasks| tasks.text().ok() != Some("-1"));
    let mut component = Component {
        place: field.place(),
        id,
        is_spout,
        program: Program::default(),
        streams: BTreeMap::new(),
        settings: Settings::default(),
        executors: record.get("parallelism").map_or(Ok(1), |count| count.count())?,
        tasks: tasks.map(|count| count.count()).transpose()?,
    };
    component.construct(record.require("constructorArgs")?)?;
    for method in record.items("configMethods")? {
        component.call(method)?;
    }
    Ok(component)
}

impl Component {
    fn construct(&mut self, arguments: Field<'_>) -> Result {
        const COMMAND: &str = "the command as a list of its own, such as [python3, split.py],";

        let items = arguments.items()?;
        let ([command] | [command, _]) = items[..] else {
            let cause = format!("expected {COMMAND} and then perhaps a list of fields");
            return Err(arguments.refuse(cause));
        };
        self.program.command = command.texts(COMMAND)?;
        if self.program.command.is_empty() {
            return Err(command.refuse("the command has no program"));
        }
        if let Some(&fields) = items.get(1) {
            self.streams.insert("default".into(), field_names(fields)?);
        }
        Ok(())
    }

    /// Does what one of the `configMethods` does to Flux's Java object.
    fn call(&mut self, method: Field<'_>) -> Result {
        let record = method.record("a method", &["name", "args"])?;
        let called = record.require("name")?;
        match (called.text()?, &record.items("args")?[..]) {
            ("setDefaultStream", &[fields]) => {
                self.streams.insert("default".into(), field_names(fields)?);
            }
            ("setNamedStream", &[stream, fields]) => {
                self.streams.insert(name(stream)?, field_names(fields)?);
            }
            ("addComponentConfig", &[key, value]) => {
                let (key, line) = (key.text()?.to_owned(), key.node.line);
                let set = method.settings(&[MapEntry { key, line, value: value.node.clone() }])?;
                self.settings = std::mem::take(&mut self.settings).merge(set);
            }
            ("setEnv", &[variables]) => {
                for entry in variables.entries()? {
                    let is_empty = matches!(entry.value.kind, Kind::Null);
                    let value = if is_empty { "" } else { variables.child(entry).text()? };
                    self.program.environment.insert(entry.key.clone(), value.to_owned());
                }
            }
            ("changeChildCWD", &[changes]) => self.program.keeps_directory = !changes.flag()?,
            (name, _) => {
                let arguments = match name {
                    "setDefaultStream" => "[[field, ...]]",
                    "setNamedStream" => "[stream, [field, ...]]",
                    "addComponentConfig" => "[key, value]",
                    "setEnv" => "[{NAME: value, ...}]",
                    "changeChildCWD" => "[true] or [false]",
                    _ => {
                        let advice = suggest(name, METHODS);
                        return Err(called.refuse(format!("there is no method {name:?}; {advice}")));
                    }
                };
                return Err(called.refuse(format!("the `args` of {name} must be {arguments}")));
            }
        }
        Ok(())
    }
}

/// Reads the name of a topology, a component, a stream or a field.
pub(super) fn name(field: Field<'_>) -> Result<String> {
    let name = field.text()?.to_owned();
    if !limits::is_name(&name) {
        return Err(field.refuse(crate::BuildError::BadName { name }.to_string()));
    }
    Ok(name)
}

pub(super) fn field_names(list: Field<'_>) -> Result<Vec<String>> {
    list.texts("a list of fields, such as [word, count],")?;
    let mut names = Vec::new();
    for item in list.items()? {
        let name = name(item)?;
        if names.contains(&name) {
            return Err(item.refuse(format!("the field {name:?} is listed twice")));
        }
        names.push(name);
    }
    Ok(names)
}
