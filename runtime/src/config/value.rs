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

/// Returns each way to split a dotted `key` into an outer key and a key nested in it, starting with
/// the longest outer key: `a.b.c`, then `c` in `a.b`, then `b.c` in `a`.
pub(super) fn splits(key: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let at_dots = key.rmatch_indices('.').map(|(dot, _)| (&key[..dot], Some(&key[dot + 1..])));
    [(key, None)].into_iter().chain(at_dots)
}

impl Value {
    /// Returns the value nested under the dotted `key`, or this value itself if there is no key.
    pub(super) fn find(&self, key: Option<&str>) -> Option<&Self> {
        let Some(key) = key else { return Some(self) };
        let Self::Map(entries) = self else { return None };
        splits(key).find_map(|(outer, inner)| {
            entries.iter().find(|(name, _)| name == outer)?.1.find(inner)
        })
    }

    /// Parses the text as written, and failing that as YAML means it: `10_000`, `0x400`, `yes`.
    pub(super) fn parse<T: FromStr<Err: fmt::Display>>(&self) -> Result<T, String> {
        let Self::Text(text) = self else { return Err("it must be a single value".into()) };
        text.parse().or_else(|error| {
            normalize(text).parse().map_err(|_| format!("that cannot be used: {error}"))
        })
    }

    /// Whether two values are the same, but for the spelling of their numbers and flags.
    pub(super) fn is_equivalent(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(_), Self::Text(_)) => {
                self == other || self.parses_like::<f64>(other) || self.parses_like::<bool>(other)
            }
            (Self::List(ours), Self::List(theirs)) => {
                ours.len() == theirs.len()
                    && ours.iter().zip(theirs).all(|(a, b)| a.is_equivalent(b))
            }
            _ => self == other,
        }
    }

    fn parses_like<T: FromStr<Err: fmt::Display> + PartialEq>(&self, other: &Self) -> bool {
        self.parse::<T>().is_ok_and(|parsed| other.parse() == Ok(parsed))
    }

    /// Returns the items of a list. A single value counts as a list of one.
    pub(super) fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            single => std::slice::from_ref(single),
        }
    }
}

/// Rewrites YAML's spellings of flags and numbers as those that Rust's parsers read.
fn normalize(text: &str) -> String {
    let plain = text.trim().to_ascii_lowercase().replace('_', "");
    let (sign, unsigned) = plain.split_at(usize::from(plain.starts_with(['+', '-'])));
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        if let Some(digits) = unsigned.strip_prefix(prefix)
            && let Ok(number) = u128::from_str_radix(digits, radix)
        {
            return format!("{sign}{number}");
        }
    }
    match plain.as_str() {
        "yes" | "on" => "true".into(),
        "no" | "off" => "false".into(),
        _ => plain,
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
