//! Reads a configuration from a file, from YAML text or from a `key=value` argument.

use std::{fs::File, io::Read, path::Path};

use super::{Config, ConfigError, encoding, yaml};
use crate::limits;

impl Config {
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
}
