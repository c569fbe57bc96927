//! Loads a Flux file with its includes and the command line's keys, and runs it.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use super::{
    assembly,
    definition::{Definition, GroupingKind, Settings, Subscription},
    document::{self, Include},
    fields::Result,
    properties, snapshot,
    substitution::Substitution,
};
use crate::{
    Config, ConfigError, RunError, Topology,
    config::{encoding, keys, tree},
    limits, plan,
    protocol::launch::LaunchArgs,
    serve_if_worker, shell,
    status::Status,
};

/// Where Storm's projects keep their scripts.
const RESOURCES: &str = "resources";

/// A Flux file, and how to read it.
#[derive(Debug)]
pub struct Source {
    pub file: PathBuf,
    /// Each is `key=value`, and wins over the file's configuration.
    pub assignments: Vec<String>,
    /// The properties file that has the values of placeholders.
    pub filter: Option<PathBuf>,
    pub env_filter: bool,
}

/// A Flux topology that has been checked.
#[derive(Debug)]
pub struct Flux {
    definition: Definition,
    topology: Topology,
}

/// Reads and checks a Flux file. A worker takes what its supervisor has read.
pub fn load(source: &Source) -> Result<Flux> {
    let definition = match LaunchArgs::own() {
        None => read(source)?,
        Some(_) => {
            snapshot::inherit().map_err(|error| unreadable("the supervisor's topology", error))?
        }
    };
    let topology = assembly::build(&definition)?;
    plan::Settings::new(&topology.graph, &definition.settings.config)?;
    check_shell_settings(&definition)?;
    Ok(Flux { definition, topology })
}

/// Refuses now what a task would refuse as it is opened, so that a dry run finds it too.
fn check_shell_settings(definition: &Definition) -> Result {
    for component in &definition.components {
        let config = definition.settings.config.clone().merge(component.settings.config.clone());
        let directory = shell::Settings::new(&config)?.directory;
        if !component.program.keeps_directory && directory.is_some_and(|it| !it.is_dir()) {
            return Err(config.refuse(keys::SUBPROCESS_DIR, "there is no such directory".into()));
        }
    }
    Ok(())
}

impl Flux {
    /// Does what [`Topology::run`] does.
    pub fn run(&self) -> std::result::Result<Status, RunError> {
        serve_if_worker(&[&self.topology]);
        let published = snapshot::publish(&self.definition);
        let _file = published.map_err(RunError::while_trying_to("pass the topology to workers"))?;
        tracing::info!(
            "starting {:?}; Ctrl-C drains it, and a second one aborts it",
            self.topology.name()
        );
        self.topology.run(self.definition.settings.config.clone())
    }

    /// Returns lines that say what would be run.
    pub fn describe(&self) -> Vec<String> {
        let keys = |config: &Config| {
            let line = |key| Some(format!("  {key}: {}", config.value(key)?));
            Vec::from_iter(config.keys().filter_map(line))
        };
        let mut lines = vec![format!("topology {}", self.topology.name())];
        lines.extend(keys(&self.definition.settings.config));
        for component in &self.definition.components {
            let role = if component.is_spout { "spout" } else { "bolt" };
            let (executors, tasks) = (component.executors, component.tasks);
            lines.push(format!("{role} {}", component.id));
            lines.push(format!("  command: {:?}", component.program.command));
            lines.push(format!("  executors: {executors}, tasks: {}", tasks.unwrap_or(executors)));
            lines.extend(keys(&component.settings.config));
            let inputs = self.definition.subscriptions.iter().filter(|it| it.to == component.id);
            for Subscription { from, stream, grouping, .. } in inputs {
                lines.push(format!("  input: {stream} of {from}, {}", describe_grouping(grouping)));
            }
            for (stream, fields) in &component.streams {
                lines.push(format!("  output: {stream} {fields:?}"));
            }
        }
        lines
    }
}

fn describe_grouping(grouping: &GroupingKind) -> String {
    match grouping {
        GroupingKind::Fields(fields) => format!("fields {fields:?}"),
        GroupingKind::LocalOrShuffle => "local-or-shuffle".to_owned(),
        other => format!("{other:?}").to_lowercase(),
    }
}

fn read(source: &Source) -> Result<Definition> {
    let properties = source.filter.as_deref().map(read_properties).transpose()?;
    let substitution = Substitution { properties, uses_environment: source.env_filter };
    let (mut definition, includes) = read_document(&source.file, &substitution)?;
    let directory = directory_of(&source.file);
    for include in includes {
        let path = find(&include, &directory)?;
        if path.canonicalize().is_ok_and(|path| source.file.canonicalize().ok() == Some(path)) {
            return Err(include.place.refuse("the file includes itself"));
        }
        let (included, nested) = read_document(&path, &substitution)?;
        if let Some(Include { place, file, .. }) = nested.first() {
            tracing::warn!("{}: ignoring {file:?}, since includes go one level deep", place.0);
        }
        definition.include(included, include.overrides);
    }

    let resources = Some(directory.join(RESOURCES)).filter(|resources| resources.is_dir());
    let defaults = Config::new().set(keys::SUBPROCESS_DIR, resources.unwrap_or(directory));
    let mut assigned = Settings::default();
    for assignment in &source.assignments {
        assigned.config = assigned.config.assign(assignment)?;
        // As in a file, quotes make a number text for the children.
        let (key, value) = assignment.split_once('=').unwrap_or_default();
        let key = key.trim();
        assigned.json.remove(key);
        if value.trim_start().starts_with(['"', '\'']) {
            assigned.json.insert(key.to_owned(), assigned.config.get::<String>(key)?.into());
        }
    }
    let defaults = Settings { config: defaults, ..Settings::default() };
    definition.settings = defaults.merge(definition.settings).merge(assigned);
    Ok(definition)
}

/// Returns the directory that a file is in, or the working directory if the file is a pipe.
fn directory_of(file: &Path) -> PathBuf {
    let is_device = |parent: &&Path| {
        ["/dev", "/dev/fd"].map(Path::new).contains(parent) || parent.starts_with("/proc")
    };
    let parent = file.parent().filter(|parent| !is_device(parent) && *parent != Path::new(""));
    parent.unwrap_or(Path::new(".")).to_owned()
}

/// Storm looks for a file in the working directory, and for a resource among the project's. Either
/// may also lie beside the file that includes it.
fn find(include: &Include, directory: &Path) -> Result<PathBuf> {
    let candidates = if include.is_resource {
        let file = include.file.trim_start_matches('/');
        [directory.join(file), directory.join(RESOURCES).join(file), file.into()].to_vec()
    } else {
        [PathBuf::from(&include.file), directory.join(&include.file)].to_vec()
    };
    candidates.into_iter().find(|path| path.exists()).ok_or_else(|| {
        let file = &include.file;
        include
            .place
            .refuse(format!("cannot find {file:?} in the working directory or beside this file"))
    })
}

fn read_document(path: &Path, substitution: &Substitution) -> Result<(Definition, Vec<Include>)> {
    let name = path.display().to_string();
    let text = substitution.apply(&name, tree::text(&name, &read_bytes(path)?)?)?;
    document::read(&name, tree::text(&name, text.as_bytes())?)
}

fn read_properties(path: &Path) -> Result<std::collections::HashMap<String, String>> {
    let name = path.display().to_string();
    let mut bytes = read_bytes(path)?;
    // Latin-1 is the format's own encoding, though most editors now save UTF-8.
    if bytes.len() <= limits::CONFIG_BYTES && str::from_utf8(&bytes).is_err() {
        bytes = String::from_iter(bytes.into_iter().map(char::from)).into();
    }
    properties::parse(&name, tree::text(&name, &bytes)?)
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let bytes =
        File::open(path).and_then(|file| encoding::read_to_utf8(file, limits::CONFIG_BYTES));
    bytes.map_err(|error| unreadable(&path.display().to_string(), error))
}

fn unreadable(path: &str, error: std::io::Error) -> ConfigError {
    ConfigError::Unreadable { path: path.to_owned(), cause: error.to_string() }
}
