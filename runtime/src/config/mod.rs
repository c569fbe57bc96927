//! Configuration from code, from a `storm.yaml` and from `key=value` arguments.

mod continuation;
pub(crate) mod encoding;
mod hosts;
pub(crate) mod keys;
mod typed;
mod value;
mod yaml;

use std::{collections::BTreeMap, fmt, fs::File, io::Read, path::Path, str::FromStr};

pub(crate) use hosts::Hosts;
use serde::{Deserialize, Serialize};
pub(crate) use typed::listening_address;
pub use value::Value;

use crate::limits;

/// Keys and their values, as in Storm. Whatever is set later wins.
///
/// The runtime checks its own keys when a topology starts. Any other key is the user's, for
/// components to read through their [`Context`](crate::Context).
///
/// ```
/// use eyewall_runtime::Config;
///
/// let config = Config::new()
///     .set("topology.workers", 2)
///     .merge(Config::from_yaml("topology.workers: 3\nalerts.threshold: 0.5")?)
///     .assign("topology.workers=4")?;
/// assert_eq!(config.get("topology.workers")?, Some(4));
/// assert_eq!(config.get("alerts.threshold")?, Some(0.5));
/// # Ok::<(), eyewall_runtime::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Config {
    pub(crate) entries: BTreeMap<String, Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) value: Value,
    /// The file and line that it came from, or the component that set it for itself.
    place: Option<String>,
}

/// What is wrong with a configuration, and where.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A file cannot be read.
    #[error("cannot read {path}: {cause}")]
    Unreadable {
        /// The file.
        path: String,
        /// What went wrong.
        cause: String,
    },
    /// A file or an argument is malformed, or past one of the [`limits`].
    #[error("{place}: {cause}")]
    Syntax {
        /// The file and line, or the argument.
        place: String,
        /// What went wrong.
        cause: String,
    },
    /// A key cannot have this value.
    #[error("{}{key} is {value}, but {requirement}", Place(.place))]
    Value {
        /// The file and line, or the component, that set it.
        place: Option<String>,
        /// The key.
        key: String,
        /// Its value, as text.
        value: String,
        /// What it would have to be.
        requirement: String,
    },
    /// A key looks like a misspelling of one of the runtime's.
    #[error("{}there is no key {key:?}; did you mean {meant}?", Place(.place))]
    NearMiss {
        /// The file and line, or the component, that set it.
        place: Option<String>,
        /// The key.
        key: String,
        /// The key that it is close to.
        meant: String,
    },
}

struct Place<'a>(&'a Option<String>);

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(place) => write!(f, "{place}: "),
            None => Ok(()),
        }
    }
}

impl Config {
    /// No keys: every default applies.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a YAML file, in UTF-8 or, with a byte order mark, UTF-16.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is not a map of keys to values, or is past one of the [`limits`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let name = path.as_ref().display().to_string();
        Self::read_file(name, File::open(&path))
    }

    pub(crate) fn read_file(
        name: String,
        file: std::io::Result<impl Read>,
    ) -> Result<Self, ConfigError> {
        match file.and_then(|file| encoding::read_to_utf8(file, limits::CONFIG_BYTES)) {
            Ok(bytes) => yaml::document(&name, &bytes),
            Err(error) => Err(ConfigError::Unreadable { path: name, cause: error.to_string() }),
        }
    }

    /// Reads YAML text.
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load).
    pub fn from_yaml(yaml: &str) -> Result<Self, ConfigError> {
        yaml::document("configuration", yaml.trim_start_matches('\u{feff}').as_bytes())
    }

    /// Sets one key. [`Value::Null`] brings its default back.
    #[must_use]
    pub fn set(self, key: &str, value: impl Into<Value>) -> Self {
        self.set_at(None, key, value.into())
    }

    /// Like `set`, and records where the key was set, for error messages.
    pub(crate) fn set_at(self, place: Option<String>, key: &str, value: Value) -> Self {
        self.merge(Self { entries: [(key.to_owned(), Entry { value, place })].into() })
    }

    /// Sets one key from `key=value`, as given to `-c`. The value is text, unless it is `null`,
    /// empty, quoted, or a YAML list or map in brackets.
    ///
    /// # Errors
    ///
    /// If there is no key before an `=`, or a quote or bracket is not closed.
    pub fn assign(self, assignment: &str) -> Result<Self, ConfigError> {
        let place = format!("{assignment:?}");
        let Some((key, value)) = assignment.split_once('=').filter(|(k, _)| !k.trim().is_empty())
        else {
            return Err(ConfigError::Syntax { place, cause: "expected key=value".into() });
        };
        Ok(self.set(key.trim(), yaml::argument(&place, key.trim(), value.trim())?))
    }

    /// Sets every key that `later` has.
    #[must_use]
    pub fn merge(mut self, later: Self) -> Self {
        self.entries.retain(|key, _| later.find(key).is_none());
        self.entries.extend(later.entries);
        self
    }

    /// The value of `key` as it was written. `None` if it is missing or null. The key `a.b` is also
    /// found as `b` in the map `a`.
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.find(key).map(|(_, value)| value).filter(|value| **value != Value::Null)
    }

    /// Returns the entry that holds `key`, which may be nested in it, and the key's value.
    pub(crate) fn find(&self, key: &str) -> Option<(&Entry, &Value)> {
        value::splits(key).find_map(|(outer, inner)| {
            let entry = self.entries.get(outer)?;
            Some((entry, entry.value.find(inner)?))
        })
    }

    /// The value of `key`, parsed. `None` if it is missing or null.
    ///
    /// # Errors
    ///
    /// If it cannot be parsed as a `T`. The error names the key and where it was set.
    pub fn get<T: FromStr<Err: fmt::Display>>(&self, key: &str) -> Result<Option<T>, ConfigError> {
        self.read(key, Value::parse)
    }

    /// Converts the value of `key`. If `convert` refuses it, its error says what the value must be.
    pub(crate) fn read<T>(
        &self,
        key: &str,
        convert: impl FnOnce(&Value) -> Result<T, String>,
    ) -> Result<Option<T>, ConfigError> {
        self.value(key)
            .map(convert)
            .transpose()
            .map_err(|requirement| self.refuse(key, requirement))
    }

    pub(crate) fn refuse(&self, key: &str, requirement: String) -> ConfigError {
        let place = self.find(key).and_then(|(entry, _)| entry.place.clone());
        let value = self.value(key).unwrap_or(&Value::Null).to_string();
        ConfigError::Value { place, key: key.to_owned(), value, requirement }
    }
}
