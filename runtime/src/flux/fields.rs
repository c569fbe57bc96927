//! Takes typed values out of a file's tree, with errors that give the file and the line.

use serde_json::{Number, Value as Json};

use super::definition::{Place, Settings};
use crate::{
    Config, ConfigError,
    config::tree::{Kind, MapEntry, Node},
};

pub(super) type Result<T = ()> = std::result::Result<T, ConfigError>;

/// One value of a file.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub(super) file: &'a str,
    /// What errors call it: the key that it is under.
    pub(super) key: &'a str,
    pub(super) node: &'a Node,
}

/// A map whose keys are all known, and each there once.
pub(super) struct Record<'a> {
    field: Field<'a>,
    /// What errors call it, as in "a bolt".
    what: &'a str,
    entries: &'a [MapEntry],
}

impl<'a> Field<'a> {
    fn place_of(&self, line: usize) -> Place {
        Place(format!("{}:{line}", self.file))
    }

    pub(super) fn place(&self) -> Place {
        self.place_of(self.node.line)
    }

    pub(super) fn refuse(&self, cause: impl Into<String>) -> ConfigError {
        self.place().refuse(cause)
    }

    /// Returns the error for a value that is not what is `wanted`.
    fn expected(&self, wanted: &str) -> ConfigError {
        let found = match &self.node.kind {
            Kind::Null => "nothing".to_owned(),
            Kind::Plain(text) | Kind::Quoted(text) => format!("{text:?}"),
            Kind::List(_) => "a list".to_owned(),
            Kind::Map(_) => "a map".to_owned(),
        };
        self.refuse(format!("expected {wanted} in `{}`, but found {found}", self.key))
    }

    pub(super) fn text(&self) -> Result<&'a str> {
        match &self.node.kind {
            Kind::Plain(text) | Kind::Quoted(text) => Ok(text),
            _ => Err(self.expected("text")),
        }
    }

    pub(super) fn flag(&self) -> Result<bool> {
        let flag = self.text().ok().and_then(|text| scalar(text.trim()).as_bool());
        flag.ok_or_else(|| self.expected("true or false"))
    }

    pub(super) fn count(&self) -> Result<usize> {
        let number = self.text().ok().and_then(|text| text.trim().parse::<f64>().ok());
        let count = number.filter(|number| *number >= 1.0 && number.fract() == 0.0);
        count.map(|count| count as usize).ok_or_else(|| self.expected("a whole number from 1"))
    }

    pub(super) fn items(&self) -> Result<Vec<Self>> {
        match &self.node.kind {
            Kind::List(items) => Ok(items.iter().map(|node| Self { node, ..*self }).collect()),
            _ => Err(self.expected("a list")),
        }
    }

    /// Reads a list of texts. `wanted` describes it.
    pub(super) fn texts(&self, wanted: &str) -> Result<Vec<String>> {
        let items = self.items().map_err(|_| self.expected(wanted))?;
        items.iter().map(|item| item.text().map(String::from)).collect()
    }

    pub(super) fn entries(&self) -> Result<&'a [MapEntry]> {
        match &self.node.kind {
            Kind::Map(entries) => Ok(entries),
            _ => Err(self.expected("a map")),
        }
    }

    pub(super) fn child(&self, entry: &'a MapEntry) -> Self {
        Self { file: self.file, key: &entry.key, node: &entry.value }
    }

    pub(super) fn record(&self, what: &'a str, keys: &[&str]) -> Result<Record<'a>> {
        let entries = self.entries().map_err(|_| self.expected(what))?;
        for (index, MapEntry { key, line, .. }) in entries.iter().enumerate() {
            if !keys.contains(&&**key) {
                let cause = format!("{what} has no key {key:?}; {}", suggest(key, keys));
                return Err(self.place_of(*line).refuse(cause));
            }
            if let Some(first) = entries[..index].iter().find(|earlier| earlier.key == *key) {
                let cause =
                    format!("{what} has `{key}` twice; the first is on line {}", first.line);
                return Err(self.place_of(*line).refuse(cause));
            }
        }
        Ok(Record { field: *self, what, entries })
    }

    /// Reads entries of this file as a configuration.
    pub(super) fn settings(&self, entries: &[MapEntry]) -> Result<Settings> {
        let json = entries.iter().map(|entry| (entry.key.clone(), to_json(&entry.value))).collect();
        Ok(Settings { config: Config::from_entries(self.file, entries.to_vec())?, json })
    }
}

impl<'a> Record<'a> {
    /// Returns `None` if the key is missing or has no value.
    pub(super) fn get(&self, key: &str) -> Option<Field<'a>> {
        let entry = self.entries.iter().find(|entry| entry.key == key)?;
        (!matches!(entry.value.kind, Kind::Null)).then(|| self.field.child(entry))
    }

    pub(super) fn require(&self, key: &str) -> Result<Field<'a>> {
        self.get(key).ok_or_else(|| self.field.refuse(format!("{} needs `{key}`", self.what)))
    }

    /// Returns the items of a list, which may be missing.
    pub(super) fn items(&self, key: &str) -> Result<Vec<Field<'a>>> {
        self.get(key).map_or(Ok(Vec::new()), |list| list.items())
    }
}

/// Says which of the `known` words a wrong one may stand for, or else lists them.
pub(super) fn suggest(wrong: &str, known: &[&str]) -> String {
    const LISTED: usize = 12;

    let wrong = wrong.to_lowercase();
    let distance = |word: &str| strsim::osa_distance(&wrong, &word.to_lowercase());
    match known.iter().map(|word| (distance(word), word)).min() {
        Some((edits @ 0..=2, nearest)) if edits < wrong.chars().count() => {
            format!("did you mean {nearest:?}?")
        }
        None => "there are none".to_owned(),
        Some(_) if known.len() > LISTED => format!("there are {}, ...", known[..LISTED].join(", ")),
        Some(_) => format!("the choices are {}", known.join(", ")),
    }
}

fn to_json(node: &Node) -> Json {
    match &node.kind {
        Kind::Null => Json::Null,
        Kind::Plain(text) => scalar(text),
        Kind::Quoted(text) => text.as_str().into(),
        Kind::List(items) => items.iter().map(to_json).collect(),
        Kind::Map(entries) => entries.iter().map(|it| (&it.key, to_json(&it.value))).collect(),
    }
}

/// Gives text without quotes the type that Storm's YAML reader would. Digits after a leading zero
/// stay text, since Storm would read them as octal and the runtime as decimal.
fn scalar(text: &str) -> Json {
    let digits = text.strip_prefix('+').unwrap_or(text).replace('_', "");
    let is_whole = !digits.contains(['.', 'e', 'E']);
    let number = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok().map(Number::from),
        // A whole number that is too large would lose digits.
        None => digits.parse::<Number>().ok().filter(|number| !is_whole || !number.is_f64()),
    };
    match (text.to_ascii_lowercase().as_str(), number) {
        ("true" | "yes" | "on", _) => true.into(),
        ("false" | "no" | "off", _) => false.into(),
        (_, Some(number)) if !text.starts_with('_') => number.into(),
        _ => text.into(),
    }
}

#[test]
fn text_without_quotes_is_typed_as_in_storm() {
    let texts = ["1_000", "+7", "0x10", "1.50", "1e3", "Yes", "off", "007", "1.2.3", "_1", "inf"];
    let typed =
        serde_json::json!([1000, 7, 16, 1.5, 1e3, true, false, "007", "1.2.3", "_1", "inf"]);
    assert_eq!(Json::from_iter(texts.map(scalar)), typed);
}
