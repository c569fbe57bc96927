//! Turns a child's `emit` into a tuple on one of its component's streams.

use std::ops::Range;

use super::{
    framing::{END, quote},
    handshake::is_used,
    message::Emission,
    tuple::{JsonTuple, join_names},
};
use crate::{Context, Emit, Port, Result, StreamInfo, TaskId, routing::DIRECT};

pub(super) type JsonPort = Port<JsonTuple<'static>>;

struct OutputStream {
    name: &'static str,
    /// This is `None` for the default stream.
    port: Option<JsonPort>,
    fields: Vec<String>,
    /// The fields, as a tuple holds them.
    names: String,
    /// The tasks that subscribe to it directly.
    direct_tasks: Vec<Range<TaskId>>,
}

impl OutputStream {
    fn new(name: &'static str, fields: &[String], direct_tasks: Vec<Range<TaskId>>) -> Self {
        let port = (name != "default").then(|| Port::new(name));
        Self { name, port, fields: fields.to_vec(), names: join_names(fields), direct_tasks }
    }
}

pub(super) struct Outputs {
    streams: Vec<OutputStream>,
    /// This is false in a test's context, which has no streams and takes an emit to any task.
    knows_subscribers: bool,
    /// Holds the targets of one tuple. It is kept for its allocation.
    tasks: Vec<TaskId>,
}

/// An emit that has been checked against its stream.
pub(super) struct Checked<'a> {
    stream: &'a OutputStream,
    emission: &'a Emission<'a>,
    tasks: &'a mut Vec<TaskId>,
}

impl Outputs {
    pub(super) fn new(task: &Context) -> Self {
        let is_own = |stream: &StreamInfo<'_>| stream.component == task.component();
        let own = task.streams().into_iter().filter(is_own).filter(is_used);
        let mut streams = Vec::from_iter(own.map(|stream| {
            let direct = stream.subscribers.iter().filter(|it| it.grouping == DIRECT);
            let tasks = direct.filter_map(|subscriber| task.tasks_of(subscriber.bolt));
            OutputStream::new(stream.name, stream.fields, tasks.collect())
        }));
        // The last bolt of a topology may emit, although nothing is declared and nobody listens.
        if streams.is_empty() {
            streams.push(OutputStream::new("default", &[], Vec::new()));
        }
        Self { streams, knows_subscribers: !task.streams().is_empty(), tasks: Vec::new() }
    }

    pub(super) fn check<'a>(&'a mut self, emission: &'a Emission<'a>) -> Result<Checked<'a>> {
        let name = &emission.stream;
        let Some(stream) = self.streams.iter().find(|stream| stream.name == name) else {
            let names = Vec::from_iter(self.streams.iter().map(|stream| stream.name));
            let refusal =
                format!("its child emitted on the stream {name:?}, but has only {names:?}");
            return Err(refusal.into());
        };
        if !stream.fields.is_empty() && stream.fields.len() != emission.value_count {
            let (values, fields) = (quote(emission.values.as_bytes()), &stream.fields);
            return Err(format!(
                "its child emitted {values} on the stream {name:?}, whose fields are {fields:?}"
            )
            .into());
        }
        if let Some(task) = emission.direct
            && !stream.direct_tasks.iter().any(|tasks| tasks.contains(&task))
            && self.knows_subscribers
        {
            let tasks = Vec::from_iter(stream.direct_tasks.iter().cloned().flatten());
            return Err(format!(
                "its child emitted to task {task} on the stream {name:?}, whose direct subscribers \
                 are the tasks {tasks:?}"
            )
            .into());
        }
        Ok(Checked { stream, emission, tasks: &mut self.tasks })
    }
}

impl Checked<'_> {
    pub(super) fn port(&self) -> Option<JsonPort> {
        self.stream.port
    }

    /// Emits the tuple, and answers with the tasks that it went to if the child waits for them.
    pub(super) fn emit(self, emit: Emit<'_, JsonTuple<'static>>, outbox: &mut Vec<u8>) {
        let Self { stream, emission, tasks } = self;
        let tuple = JsonTuple { names: (*stream.names).into(), values: emission.values.into() };
        match emission.direct {
            Some(task) => emit.direct(task).emit(tuple),
            None if emission.needs_task_ids => {
                tasks.clear();
                emit.emit_and_list(tuple, tasks);
                serde_json::to_writer(&mut *outbox, tasks).expect("numbers can be written");
                outbox.extend_from_slice(END);
            }
            None => emit.emit(tuple),
        }
    }
}
