//! Reads YAML into a configuration, within its limits.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{Config, ConfigError, Entry, Value, keys};
use crate::limits;

/// Reads a whole file. `name` is for errors.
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

    let mut reader = Reader::new(name, text);
    let mut config = Config::new();
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(config),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            Event::Scalar(text, ScalarStyle::Plain, ..) if is_null(&text) => {}
            Event::MappingStart(..) if config.entries.is_empty() => {
                for (key, line, value) in reader.entries(1)? {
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
pub(super) fn argument(name: &str, text: &str) -> Result<Value, ConfigError> {
    if !text.starts_with(['[', '{', '"', '\'']) {
        return Ok(if is_null(text) { Value::Null } else { text.into() });
    }
    let mut reader = Reader::new(name, text);
    let mut value = Value::Null;
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(value),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => value = reader.value(event, 1)?,
        }
    }
}

fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

impl Config {
    /// Adds a key from a file. Our keys may be written nested, as `topology: {workers: 2}`.
    fn add(&mut self, key: String, value: Value, place: &str) -> Result<(), ConfigError> {
        match value {
            Value::Map(entries) if keys::has_children(&key) => entries
                .into_iter()
                .try_for_each(|(child, value)| self.add(format!("{key}.{child}"), value, place)),
            _ if self.entries.contains_key(&key) => {
                let cause = format!("{key:?} is set twice");
                Err(ConfigError::Syntax { place: place.to_owned(), cause })
            }
            value => {
                self.entries.insert(key, Entry { value, place: Some(place.to_owned()) });
                Ok(())
            }
        }
    }
}

struct Reader<'a> {
    name: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    line: usize,
    anchors: HashMap<usize, Value>,
    /// What anchors and aliases have cost so far.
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
                (Value::Map(entries.map(|(key, _, value)| (key, value)).collect()), anchor)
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
        let error = || self.refuse(format!("aliases expand past the limit of {limit} bytes"));
        if self.copied <= limit { Ok(()) } else { Err(error()) }
    }

    fn check_depth(&self, depth: usize) -> Result<(), ConfigError> {
        let limit = limits::CONFIG_DEPTH;
        let error = || self.refuse(format!("lists and maps nest past the limit of {limit}"));
        if depth <= limit { Ok(()) } else { Err(error()) }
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

    /// A map's keys, each with its line and value.
    fn entries(&mut self, depth: usize) -> Result<Vec<(String, usize, Value)>, ConfigError> {
        self.check_depth(depth)?;
        let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        loop {
            let key = match self.next()? {
                Event::MappingEnd => break,
                Event::Scalar(key, ..) => key.into_owned(),
                _ => return Err(self.refuse("a key must be plain text")),
            };
            let line = self.line;
            if !seen.insert(key.clone()) {
                return Err(self.refuse(format!("{key:?} is set twice")));
            }
            let event = self.next()?;
            match self.value(event, depth)? {
                Value::Map(base) if key == "<<" => {
                    merged.extend(base.into_iter().map(|(key, value)| (key, line, value)));
                }
                _ if key == "<<" => return Err(self.refuse("`<<` can merge one map only")),
                value => entries.push((key, line, value)),
            }
        }
        entries.extend(merged.into_iter().filter(|(key, ..)| !seen.contains(key)));
        Ok(entries)
    }
}
