//! Reads YAML into a configuration, within its limits.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{Config, ConfigError, Value, continuation, entries::Entry, keys};
use crate::limits;

/// Reads a whole file. Errors refer to the file by `name`.
pub(super) fn document(name: &str, bytes: &[u8]) -> Result<Config, ConfigError> {
    if bytes.len() > limits::CONFIG_BYTES {
        let cause = format!("it is over the limit of {} bytes", limits::CONFIG_BYTES);
        return Err(ConfigError::Unreadable { path: name.to_owned(), cause });
    }
    let refuse_at = |offset: usize, cause: &str| {
        let line = bytes[..offset].iter().filter(|&&byte| byte == b'\n').count() + 1;
        ConfigError::Syntax { place: format!("{name}:{line}"), cause: cause.to_owned() }
    };
    let text = str::from_utf8(bytes)
        .map_err(|error| refuse_at(error.valid_up_to(), "this is not UTF-8; save it as that"))?;
    if let Some(offset) = text.find('\0') {
        // The parser would take it for the end of the file.
        return Err(refuse_at(offset, "there is a NUL byte; save the file as UTF-8"));
    }

    let text = continuation::indent(text);
    let mut reader = Reader::new(name, &text);
    let mut config = Config::new();
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(config),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            Event::Scalar(text, ScalarStyle::Plain, ..) if is_null(&text) => {}
            Event::MappingStart(..) if config.entries.is_empty() => {
                for MapEntry { key, line, value } in reader.entries(1)? {
                    config.add(key, value, &format!("{name}:{line}"))?;
                }
            }
            Event::MappingStart(..) => return Err(reader.refuse("a second document begins here")),
            _ => {
                return Err(
                    reader.refuse("expected `key: value`, with a plain space after the colon")
                );
            }
        }
    }
}

/// Reads the value of a `key=value`.
pub(super) fn argument(name: &str, key: &str, text: &str) -> Result<Value, ConfigError> {
    if !text.starts_with(['[', '{', '"', '\'']) {
        return Ok(if is_null(text) { Value::Null } else { text.into() });
    }
    let mut reader = Reader::new(name, text);
    let mut value = Value::Null;
    loop {
        match reader.next()? {
            Event::StreamEnd => {
                resolve_duplicates(key, &mut value).map_err(|cause| reader.refuse(cause))?;
                return Ok(value);
            }
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => value = reader.value(event, 1)?,
        }
    }
}

fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

impl Config {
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

struct MapEntry {
    key: String,
    line: usize,
    value: Value,
}

struct Reader<'a> {
    name: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    line: usize,
    anchors: HashMap<usize, Value>,
    /// How much aliases have expanded to so far: one for each value, plus the bytes of its text.
    copied: usize,
}

impl<'a> Reader<'a> {
    fn new(name: &'a str, text: &'a str) -> Self {
        Self {
            name,
            parser: Parser::new_from_str(text),
            line: 1,
            anchors: HashMap::new(),
            copied: 0,
        }
    }

    fn refuse(&self, cause: impl Into<String>) -> ConfigError {
        ConfigError::Syntax { place: format!("{}:{}", self.name, self.line), cause: cause.into() }
    }

    fn next(&mut self) -> Result<Event<'a>, ConfigError> {
        match self.parser.next() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                self.line = error.marker().line();
                Err(self.refuse(error.info()))
            }
            None => Ok(Event::StreamEnd),
        }
    }

    /// Reads the value that begins with `event`, inside `depth` lists and maps.
    fn value(&mut self, event: Event<'a>, depth: usize) -> Result<Value, ConfigError> {
        let (value, anchor) = match event {
            Event::Scalar(text, ScalarStyle::Plain, anchor, _) if is_null(&text) => {
                (Value::Null, anchor)
            }
            Event::Scalar(text, _, anchor, _) => (Value::Text(text.into_owned()), anchor),
            Event::SequenceStart(anchor, _) => (Value::List(self.items(depth + 1)?), anchor),
            Event::MappingStart(anchor, _) => {
                let entries = self.entries(depth + 1)?.into_iter();
                (Value::Map(entries.map(|entry| (entry.key, entry.value)).collect()), anchor)
            }
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor).cloned();
                let value = value.ok_or_else(|| self.refuse("an alias refers to itself"))?;
                self.charge(&value, depth)?;
                return Ok(value);
            }
            _ => return Err(self.refuse("expected a value")),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    /// Counts a copy that an alias makes against the limits.
    fn charge(&mut self, value: &Value, depth: usize) -> Result<(), ConfigError> {
        self.copied += 1;
        match value {
            Value::Null => {}
            Value::Text(text) => self.copied += text.len(),
            Value::List(items) => {
                self.check_depth(depth + 1)?;
                items.iter().try_for_each(|item| self.charge(item, depth + 1))?;
            }
            Value::Map(entries) => {
                self.check_depth(depth + 1)?;
                self.copied += entries.iter().map(|(key, _)| key.len()).sum::<usize>();
                entries.iter().try_for_each(|(_, value)| self.charge(value, depth + 1))?;
            }
        }
        let limit = limits::CONFIG_ALIAS_BYTES;
        if self.copied > limit {
            return Err(self.refuse(format!("aliases expand past the limit of {limit} bytes")));
        }
        Ok(())
    }

    fn check_depth(&self, depth: usize) -> Result<(), ConfigError> {
        let limit = limits::CONFIG_DEPTH;
        if depth > limit {
            return Err(self.refuse(format!("lists and maps nest past the limit of {limit}")));
        }
        Ok(())
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Value>, ConfigError> {
        self.check_depth(depth)?;
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items),
                event => items.push(self.value(event, depth)?),
            }
        }
    }

    /// Reads the entries of a map, including those that `<<` merges in. A key may occur twice.
    fn entries(&mut self, depth: usize) -> Result<Vec<MapEntry>, ConfigError> {
        self.check_depth(depth)?;
        let mut entries = Vec::new();
        let mut bases = Vec::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => break,
                Event::Scalar(key, ..) => key.into_owned(),
                _ => return Err(self.refuse("a key must be plain text")),
            };
            let line = self.line;
            let event = self.next()?;
            match self.value(event, depth)? {
                value if key != "<<" => entries.push(MapEntry { key, line, value }),
                Value::List(maps) => bases.extend(maps.into_iter().map(|map| (line, map))),
                map => bases.push((line, map)),
            }
        }

        // The map's own keys win over merged ones, and an earlier merged map wins over a later one.
        let mut taken: HashSet<_> = entries.iter().map(|entry| entry.key.clone()).collect();
        for (line, base) in bases {
            let Value::Map(mut base) = base else {
                self.line = line;
                return Err(self.refuse("`<<` takes a map, or a list of maps"));
            };
            base.retain(|(key, _)| !taken.contains(key));
            taken.extend(base.iter().map(|(key, _)| key.clone()));
            entries.extend(base.into_iter().map(|(key, value)| MapEntry { key, line, value }));
        }
        Ok(entries)
    }
}
