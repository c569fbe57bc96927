//! One value of a configuration.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Serialize};

/// One value of a configuration. Numbers and flags are kept as text until they are read, so quotes
/// around them make no difference.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Value {
    /// No value: the default applies.
    Null,
    /// A string, number or flag.
    Text(String),
    /// A list.
    List(Vec<Value>),
    /// A map, in the order in which it was written.
    Map(Vec<(String, Value)>),
}

/// Each way to read `key` as an outer key and the key inside that, the longest outer one first.
pub(super) fn splits(key: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let at_dots = key.rmatch_indices('.').map(|(dot, _)| (&key[..dot], Some(&key[dot + 1..])));
    [(key, None)].into_iter().chain(at_dots)
}

impl Value {
    /// Itself, or what it has under the dotted `key`.
    pub(super) fn find(&self, key: Option<&str>) -> Option<&Self> {
        let Some(key) = key else { return Some(self) };
        let Self::Map(entries) = self else { return None };
        splits(key).find_map(|(outer, inner)| {
            entries.iter().find(|(name, _)| name == outer)?.1.find(inner)
        })
    }

    /// Parses it as written, and failing that as YAML means it: `10_000`, `yes`, `Off`.
    pub(super) fn parse<T: FromStr<Err: fmt::Display>>(&self) -> Result<T, String> {
        let Self::Text(text) = self else { return Err("it must be a single value".into()) };
        text.parse().or_else(|error| {
            let plain = text.trim().to_ascii_lowercase().replace('_', "");
            let plain = match plain.as_str() {
                "yes" | "on" => "true",
                "no" | "off" => "false",
                other => other,
            };
            plain.parse().map_err(|_| format!("that cannot be used: {error}"))
        })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Text(text) if text.parse::<f64>().is_ok() => f.write_str(text),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
            Self::Map(entries) => {
                let entries: Vec<_> = entries.iter().map(|(k, v)| format!("{k:?}: {v}")).collect();
                write!(f, "{{{}}}", entries.join(", "))
            }
        }
    }
}

macro_rules! text {
    ($($from:ty),*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::Text(value.to_string())
            }
        }
    )*};
}

text!(&str, String, &String, bool, u8, u16, u32, u64, usize, i32, i64, f32, f64);

impl From<&Path> for Value {
    fn from(path: &Path) -> Self {
        Self::Text(path.display().to_string())
    }
}

impl From<PathBuf> for Value {
    fn from(path: PathBuf) -> Self {
        path.as_path().into()
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Value>, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}
