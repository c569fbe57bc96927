//! A configuration's keys and values, and how they are set and found.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{ConfigError, Value, value};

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
    pub(super) place: Option<String>,
}

impl Config {
    /// No keys: every default applies.
    pub fn new() -> Self {
        Self::default()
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

    /// Returns the keys that are set, in order. Those nested in a map are not listed.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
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
