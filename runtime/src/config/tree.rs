//! Reads YAML, within its limits, into a tree whose values know their lines.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{ConfigError, Value, continuation};
use crate::limits;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) line: usize,
    pub(crate) kind: Kind,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Null,
    /// Text with neither quotes nor a tag, which YAML may take for a number or a flag.
    Plain(String),
    Quoted(String),
    List(Vec<Node>),
    /// A key may occur twice.
    Map(Vec<MapEntry>),
}

#[derive(Clone, Debug)]
pub(crate) struct MapEntry {
    pub(crate) key: String,
    pub(crate) line: usize,
    pub(crate) value: Node,
}

impl Node {
    pub(crate) fn into_value(self) -> Value {
        match self.kind {
            Kind::Null => Value::Null,
            Kind::Plain(text) | Kind::Quoted(text) => Value::Text(text),
            Kind::List(items) => Value::List(items.into_iter().map(Self::into_value).collect()),
            Kind::Map(entries) => {
                let entries =
                    entries.into_iter().map(|entry| (entry.key, entry.value.into_value()));
                Value::Map(entries.collect())
            }
        }
    }
}

/// Checks the size and the encoding of a file. Errors refer to the file by `name`.
pub(crate) fn text<'a>(name: &str, bytes: &'a [u8]) -> Result<&'a str, ConfigError> {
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
    Ok(text)
}

/// Reads a file's one map, which may be missing.
pub(crate) fn document(name: &str, text: &str) -> Result<Vec<MapEntry>, ConfigError> {
    let text = continuation::indent(text);
    let mut reader = Reader::new(name, &text);
    let mut entries = Vec::new();
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(entries),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            Event::Scalar(text, ScalarStyle::Plain, ..) if is_null(&text) => {}
            Event::MappingStart(..) if entries.is_empty() => entries = reader.entries(1)?,
            Event::MappingStart(..) => return Err(reader.refuse("a second document begins here")),
            _ => {
                return Err(
                    reader.refuse("expected `key: value`, with a plain space after the colon")
                );
            }
        }
    }
}

/// Reads text that is one value of any kind.
pub(super) fn single_value(name: &str, text: &str) -> Result<Node, ConfigError> {
    let mut reader = Reader::new(name, text);
    let mut node = Node { line: 1, kind: Kind::Null };
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(node),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => node = reader.value(event, 1)?,
        }
    }
}

pub(super) fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

struct Reader<'a> {
    name: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    line: usize,
    anchors: HashMap<usize, Node>,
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
    fn value(&mut self, event: Event<'a>, depth: usize) -> Result<Node, ConfigError> {
        let line = self.line;
        let (kind, anchor) = match event {
            Event::Scalar(text, ScalarStyle::Plain, anchor, _) if is_null(&text) => {
                (Kind::Null, anchor)
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, None) => {
                (Kind::Plain(text.into_owned()), anchor)
            }
            Event::Scalar(text, _, anchor, _) => (Kind::Quoted(text.into_owned()), anchor),
            Event::SequenceStart(anchor, _) => (Kind::List(self.items(depth + 1)?), anchor),
            Event::MappingStart(anchor, _) => (Kind::Map(self.entries(depth + 1)?), anchor),
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).cloned();
                let node = node.ok_or_else(|| self.refuse("an alias refers to itself"))?;
                self.charge(&node, depth)?;
                return Ok(Node { line, ..node });
            }
            _ => return Err(self.refuse("expected a value")),
        };
        let node = Node { line, kind };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    /// Counts a copy that an alias makes against the limits.
    fn charge(&mut self, node: &Node, depth: usize) -> Result<(), ConfigError> {
        self.copied += 1;
        match &node.kind {
            Kind::Null => {}
            Kind::Plain(text) | Kind::Quoted(text) => self.copied += text.len(),
            Kind::List(items) => {
                self.check_depth(depth + 1)?;
                items.iter().try_for_each(|item| self.charge(item, depth + 1))?;
            }
            Kind::Map(entries) => {
                self.check_depth(depth + 1)?;
                self.copied += entries.iter().map(|entry| entry.key.len()).sum::<usize>();
                entries.iter().try_for_each(|entry| self.charge(&entry.value, depth + 1))?;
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

    fn items(&mut self, depth: usize) -> Result<Vec<Node>, ConfigError> {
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
                Node { kind: Kind::List(maps), .. } => {
                    bases.extend(maps.into_iter().map(|map| (line, map)))
                }
                map => bases.push((line, map)),
            }
        }

        // The map's own keys win over merged ones, and an earlier merged map wins over a later one.
        let mut taken: HashSet<_> = entries.iter().map(|entry| entry.key.clone()).collect();
        for (line, base) in bases {
            let Kind::Map(mut base) = base.kind else {
                self.line = line;
                return Err(self.refuse("`<<` takes a map, or a list of maps"));
            };
            base.retain(|entry| !taken.contains(&entry.key));
            taken.extend(base.iter().map(|entry| entry.key.clone()));
            entries.extend(base.into_iter().map(|entry| MapEntry { line, ..entry }));
        }
        Ok(entries)
    }
}
