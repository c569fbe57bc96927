//! The errors of a configuration.

use std::fmt;

use serde::{Deserialize, Serialize};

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
    /// A file or an argument is malformed, or past one of the [`limits`](crate::limits).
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
