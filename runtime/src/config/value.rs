//! One value of a configuration.

use std::{fmt, path::Path, str::FromStr};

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

impl Value {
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

text!(&str, String, bool, u16, u32, u64, usize, i32, i64, f64);

impl From<&Path> for Value {
    fn from(path: &Path) -> Self {
        Self::Text(path.display().to_string())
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
