//! The first message to a child: the configuration, and the task's place in the topology.

use serde_json::{Map, Number, Value as Json, json};

use crate::{Context, StreamInfo, SubscriberInfo, Value, config::keys};

/// What a Flux file says of a component, and its `Context` cannot.
#[derive(Default)]
pub(crate) struct Details {
    /// Values of the configuration, with the types that their quotes give them.
    pub(crate) conf: Map<String, Json>,
    pub(crate) groupings: Vec<GroupingFields>,
}

/// The fields that one subscription is grouped by.
#[derive(Clone)]
pub(crate) struct GroupingFields {
    pub(crate) source: String,
    pub(crate) stream: String,
    pub(crate) bolt: String,
    pub(crate) fields: Vec<String>,
}

/// Returns the handshake, but for its `pidDir`.
pub(super) fn handshake(task: &Context, details: &Details) -> Json {
    json!({"conf": conf(task, details), "context": context(task, details)})
}

fn conf(task: &Context, details: &Details) -> Json {
    // Storm always sends these, so children do not expect them to be missing.
    let mut conf = json!({
        "topology.name": task.topology_name(),
        "storm.id": task.topology_name(),
        "topology.debug": false,
        keys::WORKERS: 1,
        keys::TIMEOUT: 30,
    });
    for key in task.config().keys() {
        if let Some(typed) = details.conf.get(key).filter(|typed| !typed.is_null()) {
            conf[key] = typed.clone();
        } else if let Some(value) = task.config().value(key) {
            conf[key] = to_json(value);
        } else if conf.get(key).is_none() {
            conf[key] = Json::Null;
        }
    }
    conf
}

/// A configuration keeps numbers and flags as text. Text counts as one if JSON would spell it so.
fn to_json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Text(text) => match (text.parse::<bool>(), text.parse::<Number>()) {
            (Ok(flag), _) => flag.into(),
            (_, Ok(number)) if number.to_string() == *text => number.into(),
            _ => text.as_str().into(),
        },
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(entries) => entries.iter().map(|(key, value)| (key, to_json(value))).collect(),
    }
}

fn context(task: &Context, details: &Details) -> Json {
    let own = task.component();
    let streams = task.streams();
    let outputs = streams.iter().filter(|stream| stream.component == own && is_used(stream));
    let mut context = json!({
        "taskid": task.task_id(),
        "componentid": own,
        "task->component": {task.task_id().to_string(): own},
        "streams": Vec::from_iter(outputs.clone().map(|stream| stream.name)),
        "stream->outputfields": {},
        "stream->target->grouping": {},
        "source->stream->grouping": {},
        "source->stream->fields": {},
    });
    for stream in outputs {
        context["stream->outputfields"][stream.name] = stream.fields.into();
        for subscriber in &stream.subscribers {
            context["stream->target->grouping"][stream.name][subscriber.bolt] =
                grouping(stream, subscriber, details);
        }
    }
    for stream in &streams {
        if stream.name == "default" {
            for id in task.tasks_of(stream.component).unwrap_or_default() {
                context["task->component"][id.to_string()] = stream.component.into();
            }
        }
        for subscriber in stream.subscribers.iter().filter(|subscriber| subscriber.bolt == own) {
            context["source->stream->grouping"][stream.component][stream.name] =
                grouping(stream, subscriber, details);
        }
    }
    // Storm lists all the streams of each source, and not only those that the bolt subscribes to.
    for stream in streams.iter().filter(|stream| !stream.fields.is_empty()) {
        if context["source->stream->grouping"].get(stream.component).is_some() {
            context["source->stream->fields"][stream.component][stream.name] = stream.fields.into();
        }
    }
    context
}

/// Every component has a default stream here, but in Storm only one that declares it.
pub(super) fn is_used(stream: &StreamInfo<'_>) -> bool {
    stream.name != "default" || !stream.fields.is_empty() || !stream.subscribers.is_empty()
}

fn grouping(stream: &StreamInfo<'_>, subscriber: &SubscriberInfo<'_>, details: &Details) -> Json {
    let named = details.groupings.iter().find(|named| {
        (&*named.source, &*named.stream, &*named.bolt)
            == (stream.component, stream.name, subscriber.bolt)
    });
    match (subscriber.grouping, named) {
        ("fields", Some(named)) => json!({"type": "FIELDS", "fields": named.fields}),
        ("global", _) => json!({"type": "FIELDS", "fields": []}),
        ("shuffle" | "load-aware", _) => json!({"type": "SHUFFLE"}),
        ("local-or-shuffle", _) => json!({"type": "LOCAL_OR_SHUFFLE"}),
        ("all", _) => json!({"type": "ALL"}),
        ("none", _) => json!({"type": "NONE"}),
        ("direct", _) => json!({"type": "DIRECT"}),
        // The grouping is Rust code, and the fields that it reads are not known.
        _ => json!({"type": "CUSTOM_OBJECT"}),
    }
}

#[test]
fn text_is_a_number_or_a_flag_only_if_nothing_is_lost() {
    let texts = ["7", "-0.5", "true", "007", "1.10", "1e3", "yes", "99999999999999999999999"];
    let expected = json!([7, -0.5, true, "007", "1.10", "1e3", "yes", "99999999999999999999999"]);
    assert_eq!(to_json(&texts.into()), expected);
}
