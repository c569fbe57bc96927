//! The messages that a child sends.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    framing::{ProtocolError, quote},
    tuple::count_values,
};
use crate::TaskId;

#[derive(Debug)]
pub(crate) enum Message<'a> {
    /// The answer to the handshake.
    Pid(i32),
    Log {
        text: String,
        level: Option<u8>,
    },
    Error(String),
    Metric {
        name: Cow<'a, str>,
        value: Option<&'a RawValue>,
    },
    /// A command that this version of the protocol does not have.
    Unknown(Cow<'a, str>),
    Action(Action<'a>),
}

/// A message that means one thing to a spout and another to a bolt.
#[derive(Debug)]
pub(crate) enum Action<'a> {
    Emit(Emission<'a>),
    Ack(&'a RawValue),
    Fail(&'a RawValue),
    Sync,
}

#[derive(Debug)]
pub(crate) struct Emission<'a> {
    /// A JSON array.
    pub(crate) values: &'a str,
    pub(crate) value_count: usize,
    pub(super) stream: Cow<'a, str>,
    pub(super) direct: Option<TaskId>,
    /// True if the child waits to be told the tasks that the tuple went to.
    pub(super) needs_task_ids: bool,
    /// A spout's id for the message.
    pub(super) id: Option<&'a RawValue>,
    anchors: Option<&'a RawValue>,
}

impl Emission<'_> {
    /// Returns the JSON of each anchor. An id that a bolt was given has no comma or bracket in it, so
    /// this splits those correctly, and turns any other into pieces that are no ids either.
    pub(crate) fn anchors(&self) -> impl Iterator<Item = &str> {
        let json = self.anchors.map_or("", RawValue::get);
        let list = json.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(json);
        // `storm.js` sends `[null]` for a tuple with no anchor.
        list.split(',').map(str::trim).filter(|id| !matches!(*id, "" | "null"))
    }
}

/// The fields of all messages. A null counts as absent.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Fields<'a> {
    command: Option<Text<'a>>,
    pid: Option<i32>,
    id: Option<&'a RawValue>,
    tuple: Option<&'a RawValue>,
    stream: Option<Text<'a>>,
    task: Option<TaskId>,
    need_task_ids: Option<bool>,
    anchors: Option<&'a RawValue>,
    msg: Option<&'a RawValue>,
    level: Option<&'a RawValue>,
    name: Option<Text<'a>>,
    params: Option<&'a RawValue>,
}

/// A `Cow` in an `Option` would always be copied.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Message<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, ProtocolError> {
        let parse = || {
            let json = str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?;
            Self::from_fields(serde_json::from_str(json).map_err(|error| error.to_string())?)
        };
        parse().map_err(|cause| ProtocolError::Malformed { quote: quote(bytes), cause })
    }

    fn from_fields(fields: Fields<'a>) -> Result<Self, String> {
        let Some(Text(command)) = fields.command else {
            return Ok(Self::Pid(fields.pid.ok_or("it has no `command`")?));
        };
        let missing = |field: &str| format!("it has no `{field}`");
        Ok(match &*command {
            "emit" => {
                let values = fields.tuple.ok_or_else(|| missing("tuple"))?.get();
                // As in Storm, task 0 is no task.
                let direct = fields.task.filter(|&task| task != 0);
                Self::Action(Action::Emit(Emission {
                    values,
                    value_count: count_values(values).ok_or("its `tuple` is not an array")?,
                    stream: fields.stream.map_or("default".into(), |Text(stream)| stream),
                    direct,
                    needs_task_ids: direct.is_none() && fields.need_task_ids.unwrap_or(true),
                    id: fields.id,
                    anchors: fields.anchors,
                }))
            }
            "ack" => Self::Action(Action::Ack(fields.id.ok_or_else(|| missing("id"))?)),
            "fail" => Self::Action(Action::Fail(fields.id.ok_or_else(|| missing("id"))?)),
            "sync" => Self::Action(Action::Sync),
            "log" => {
                let level = fields.level.and_then(|level| level.get().parse().ok());
                Self::Log { text: text_of(fields.msg), level }
            }
            "error" => Self::Error(text_of(fields.msg)),
            "metrics" => {
                let Text(name) = fields.name.ok_or_else(|| missing("name"))?;
                Self::Metric { name, value: fields.params }
            }
            _ => Self::Unknown(command),
        })
    }
}

/// Returns a string's text, and the JSON of any other value.
fn text_of(value: Option<&RawValue>) -> String {
    let json = value.map_or("", RawValue::get);
    serde_json::from_str::<String>(json).as_deref().unwrap_or(json).trim_end().to_owned()
}
