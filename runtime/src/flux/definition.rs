//! What a Flux file says, as plain data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::{Config, ConfigError};

/// A file and a line in it, as in `topology.yaml:12`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Place(pub(super) String);

impl Place {
    pub(super) fn refuse(&self, cause: impl Into<String>) -> ConfigError {
        ConfigError::Syntax { place: self.0.clone(), cause: cause.into() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Definition {
    pub(super) name: Option<String>,
    /// Where the name is, or else the start of the file.
    pub(super) place: Place,
    pub(super) settings: Settings,
    pub(super) components: Vec<Component>,
    pub(super) subscriptions: Vec<Subscription>,
}

/// A configuration, both as the runtime reads it and as children are given it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) config: Config,
    pub(super) json: Map<String, Json>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Component {
    pub(super) place: Place,
    pub(super) id: String,
    pub(super) is_spout: bool,
    pub(super) program: Program,
    /// The fields of each stream that it declares.
    pub(super) streams: BTreeMap<String, Vec<String>>,
    pub(super) settings: Settings,
    pub(super) executors: usize,
    pub(super) tasks: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Program {
    /// The program and its arguments. It is not empty.
    pub(super) command: Vec<String>,
    pub(super) environment: BTreeMap<String, String>,
    /// True if it runs in the directory of `eyewall run`.
    pub(super) keeps_directory: bool,
}

/// What Flux calls a stream.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Subscription {
    pub(super) place: Place,
    pub(super) from: String,
    pub(super) to: String,
    pub(super) stream: String,
    pub(super) grouping: GroupingKind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum GroupingKind {
    Shuffle,
    Fields(Vec<String>),
    All,
    Global,
    Direct,
    LocalOrShuffle,
    None,
}

impl Settings {
    /// Sets every key that `later` has.
    pub(super) fn merge(mut self, later: Self) -> Self {
        self.json.retain(|key, _| later.config.find(key).is_none());
        self.json.extend(later.json);
        Self { config: self.config.merge(later.config), json: self.json }
    }
}

impl Definition {
    /// Takes the name, the keys and the components of an included file if they are new, or if it
    /// `overrides`. Its streams are always taken.
    pub(super) fn include(&mut self, included: Self, overrides: bool) {
        if included.name.is_some() && (overrides || self.name.is_none()) {
            self.name = included.name;
            self.place = included.place;
        }
        let own = std::mem::take(&mut self.settings);
        self.settings =
            if overrides { own.merge(included.settings) } else { included.settings.merge(own) };
        for component in included.components {
            match self.components.iter_mut().find(|own| own.id == component.id) {
                Some(own) if overrides => *own = component,
                Some(_) => {}
                None => self.components.push(component),
            }
        }
        self.subscriptions.extend(included.subscriptions);
    }
}
