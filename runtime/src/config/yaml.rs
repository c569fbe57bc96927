//! Reads YAML into a configuration.

use std::collections::HashMap;

use super::{
    Config, ConfigError, Value,
    entries::Entry,
    keys,
    tree::{self, MapEntry},
};

/// Reads a whole file. Errors refer to the file by `name`.
pub(super) fn document(name: &str, bytes: &[u8]) -> Result<Config, ConfigError> {
    Config::from_entries(name, tree::document(name, tree::text(name, bytes)?)?)
}

/// Reads the value of a `key=value`.
pub(super) fn argument(name: &str, key: &str, text: &str) -> Result<Value, ConfigError> {
    if !text.starts_with(['[', '{', '"', '\'']) {
        return Ok(if tree::is_null(text) { Value::Null } else { text.into() });
    }
    let node = tree::single_value(name, text)?;
    let place = format!("{name}:{}", node.line);
    let mut value = node.into_value();
    resolve_duplicates(key, &mut value).map_err(|cause| ConfigError::Syntax { place, cause })?;
    Ok(value)
}

impl Config {
    /// Makes a configuration of a map in the file `name`.
    pub(crate) fn from_entries(name: &str, entries: Vec<MapEntry>) -> Result<Self, ConfigError> {
        let mut config = Self::new();
        for MapEntry { key, line, value } in entries {
            config.add(key, value.into_value(), &format!("{name}:{line}"))?;
        }
        Ok(config)
    }

    /// Adds a key from a file. The runtime's keys may be written nested, as `topology: {workers: 2}`.
    fn add(&mut self, key: String, mut value: Value, place: &str) -> Result<(), ConfigError> {
        if keys::has_children(&key)
            && let Value::Map(entries) = value
        {
            for (child, value) in entries {
                self.add(format!("{key}.{child}"), value, place)?;
            }
            return Ok(());
        }
        let refuse = |cause| ConfigError::Syntax { place: place.to_owned(), cause };
        resolve_duplicates(&key, &mut value).map_err(refuse)?;
        if let Some(earlier) = self.entries.get(&key) {
            check_repeat(&key, &key, &earlier.value, &value).map_err(refuse)?;
        }
        self.entries.insert(key, Entry { value, place: Some(place.to_owned()) });
        Ok(())
    }
}

/// Checks a `field` that is set twice, and is `key` itself or lies inside its value. The later value
/// wins, as in Storm, but the runtime does not guess between two values for a key of its own.
fn check_repeat(key: &str, field: &str, earlier: &Value, later: &Value) -> Result<(), String> {
    if keys::is_ours(key) && !earlier.is_equivalent(later) {
        return Err(format!("{field:?} is set twice, to {earlier} and to {later}"));
    }
    Ok(())
}

/// Leaves one entry for each field of every map within the `value` of `key`.
fn resolve_duplicates(key: &str, value: &mut Value) -> Result<(), String> {
    match value {
        Value::Null | Value::Text(_) => {}
        Value::List(items) => {
            for item in items {
                resolve_duplicates(key, item)?;
            }
        }
        Value::Map(entries) => {
            let mut positions = HashMap::new();
            for (field, mut value) in std::mem::take(entries) {
                resolve_duplicates(key, &mut value)?;
                let position = *positions.entry(field.clone()).or_insert(entries.len());
                if let Some((_, earlier)) = entries.get_mut(position) {
                    check_repeat(key, &field, earlier, &value)?;
                    *earlier = value;
                } else {
                    entries.push((field, value));
                }
            }
        }
    }
    Ok(())
}
