//! Combines the user's librdkafka properties with the connectors' defaults, and refuses those that
//! would break a guarantee.

use std::time::Duration;

use eyewall_runtime::Context;
use rdkafka::{ClientConfig, config::RDKafkaLogLevel, error::KafkaError};

/// Why a Kafka spout or bolt could not be opened. A broker that is down does not cause this.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// A required property is not set.
    #[error("the Kafka property {property} must be set")]
    Missing {
        /// The property's name.
        property: &'static str,
    },
    /// A property has a value that would break a guarantee.
    #[error("the Kafka property {property} cannot be {value}: {reason}")]
    Forbidden {
        /// The property's name.
        property: &'static str,
        /// Its value.
        value: &'static str,
        /// What would go wrong.
        reason: &'static str,
    },
    /// No broker would have a topic of this name.
    #[error("{topic:?} is not a valid topic name: use 1 to 249 of a-z, A-Z, 0-9, . _ and -")]
    Topic {
        /// The name.
        topic: String,
    },
    /// librdkafka refused a property, or could not start.
    #[error("cannot make a Kafka client: {cause}")]
    Client {
        /// What went wrong.
        cause: String,
    },
}

impl OpenError {
    pub(super) fn client(cause: impl ToString) -> Self {
        Self::Client { cause: cause.to_string() }
    }

    pub(super) fn kafka(error: KafkaError) -> Self {
        match error {
            // The property's value is left out, since it may be a password.
            KafkaError::ClientConfig(_, cause, ..) => Self::client(cause),
            error => Self::client(error),
        }
    }
}

/// The names of one property: its usual name first, and then its aliases.
type Names = &'static [&'static str];

const BROKERS: Names = &["bootstrap.servers", "metadata.broker.list"];
const OFFSET_RESET: Names = &["auto.offset.reset", "topic.auto.offset.reset"];

/// Takes the user's properties, and applies the rules that hold for a spout in any run.
fn spout_properties(
    properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    task: &Context,
) -> Result<Properties, OpenError> {
    let mut properties = Properties::new(properties, task)?;
    properties.require(&["group.id"])?;
    properties.set_default(OFFSET_RESET, "earliest");
    // Once its prefetch queue is full, librdkafka stops fetching for this long. A fast spout empties
    // that queue in a fraction of librdkafka's default of a second, and then sits idle.
    properties.set_default(&["fetch.queue.backoff.ms"], "10");
    Ok(properties)
}

/// Returns the configuration of a spout's consumer in a run without checkpoints.
pub(super) fn consumer_config(
    properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    task: &Context,
) -> Result<ClientConfig, OpenError> {
    let mut properties = spout_properties(properties, task)?;
    properties.set_default(&["enable.auto.offset.store"], "false");
    properties.forbid(
        "enable.auto.offset.store",
        "true",
        "offsets would be committed before they are acked",
    )?;
    properties.forbid(
        "enable.auto.commit",
        "false",
        "the offsets that are acked would never be committed",
    )?;
    properties.forbid(
        "auto.commit.interval.ms",
        "0",
        "offsets would not be committed while the spout runs",
    )?;
    Ok(properties.0)
}

/// The values of `auto.offset.reset`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OffsetReset {
    Earliest,
    Latest,
    Error,
}

/// A spout's configuration in a run with checkpoints, where it applies some properties itself.
pub(super) struct CheckpointedConfig {
    pub(super) client: ClientConfig,
    pub(super) reset: OffsetReset,
    /// `topic.metadata.refresh.interval.ms`, unless that turns refreshing off.
    pub(super) refresh_interval: Option<Duration>,
}

pub(super) fn checkpointed_config(
    properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    task: &Context,
) -> Result<CheckpointedConfig, OpenError> {
    let properties = spout_properties(properties, task)?;
    // librdkafka gives each value back under its oldest name.
    let reset = match properties.effective(OFFSET_RESET[0])?.as_str() {
        "smallest" => OffsetReset::Earliest,
        "largest" => OffsetReset::Latest,
        _ => OffsetReset::Error,
    };
    let refresh_millis = properties.effective("topic.metadata.refresh.interval.ms")?.parse().ok();
    let refresh_interval = refresh_millis.filter(|&millis| millis > 0).map(Duration::from_millis);

    let mut client = properties.0;
    // librdkafka must neither skip records nor commit offsets that no checkpoint holds.
    client.remove(OFFSET_RESET[1]).set(OFFSET_RESET[0], "error");
    client.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    Ok(CheckpointedConfig { client, reset, refresh_interval })
}

/// Returns the configuration of a bolt's producer.
pub(super) fn producer_config(
    properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    task: &Context,
) -> Result<ClientConfig, OpenError> {
    let mut properties = Properties::new(properties, task)?;
    if properties.0.get("transactional.id").is_some() {
        let reason = "the bolt begins no transaction, so every send would fail";
        return Err(OpenError::Forbidden { property: "transactional.id", value: "set", reason });
    }
    properties.set_default(&["message.timeout.ms", "delivery.timeout.ms"], "0");
    // librdkafka turns this into microseconds in an `int`, which overflows past 35 minutes.
    properties.set_default(&["topic.metadata.propagation.max.ms"], "1800000");
    if properties.allow_idempotence()? {
        properties.set_default(&["enable.idempotence"], "true");
    }

    properties.forbid("request.required.acks", "0", "the broker would confirm nothing")?;
    properties.forbid("delivery.report.only.error", "true", "no tuple would be acked")?;
    Ok(properties.0)
}

struct Properties(ClientConfig);

impl Properties {
    /// Takes the user's properties, and applies the rules that spouts and bolts share.
    fn new(
        properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        task: &Context,
    ) -> Result<Self, OpenError> {
        let mut config = ClientConfig::new();
        // Every line is passed on, and the program's `tracing` subscriber filters them. librdkafka
        // writes debug lines only if the `debug` property asks for them.
        config.set_log_level(RDKafkaLogLevel::Debug);
        config.set("client.id", format!("eyewall-{}-{}", task.component(), task.task_index()));
        config.extend(properties.into_iter().map(|(name, value)| (name.into(), value.into())));

        let mut properties = Self(config);
        properties.require(BROKERS)?;
        // This decides how soon a topic that was missing is found.
        properties.set_default(&["topic.metadata.refresh.interval.ms"], "10000");
        Ok(properties)
    }

    fn is_set(&self, names: Names) -> bool {
        names.iter().filter_map(|name| self.0.get(name)).any(|value| !value.trim().is_empty())
    }

    fn require(&self, names: Names) -> Result<(), OpenError> {
        if self.is_set(names) { Ok(()) } else { Err(OpenError::Missing { property: names[0] }) }
    }

    fn set_default(&mut self, names: Names, value: &str) {
        if !self.is_set(names) {
            self.0.set(names[0], value);
        }
    }

    /// Returns a property's value as librdkafka understands it, whichever alias or spelling set it.
    fn effective(&self, property: &str) -> Result<String, OpenError> {
        let parsed = self.0.create_native_config().map_err(OpenError::kafka)?;
        parsed.get(property).map_err(OpenError::kafka)
    }

    fn forbid(
        &self,
        property: &'static str,
        value: &'static str,
        reason: &'static str,
    ) -> Result<(), OpenError> {
        if self.effective(property)? == value {
            return Err(OpenError::Forbidden { property, value, reason });
        }
        Ok(())
    }

    /// Whether librdkafka would accept `enable.idempotence` along with the user's properties.
    fn allow_idempotence(&self) -> Result<bool, OpenError> {
        const IN_FLIGHT: Names = &["max.in.flight.requests.per.connection", "max.in.flight"];

        // This is a topic's property, and cannot be read back until some topic property is set.
        // The caller has set `message.timeout.ms`, which is one.
        let acks_from_all = self.effective("request.required.acks")? == "-1";
        let few_in_flight = !self.is_set(IN_FLIGHT)
            || self.effective(IN_FLIGHT[0])?.parse().is_ok_and(|count: u32| count <= 5);
        Ok(acks_from_all
            && few_in_flight
            && self.effective("message.send.max.retries")? != "0"
            && self.effective("queuing.strategy")? == "fifo"
            && self.effective("queue.buffering.backpressure.threshold")? == "1")
    }
}

/// Refuses a name that no broker would ever have, rather than wait for it.
pub(super) fn check_topic(topic: &str) -> Result<(), OpenError> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..=249).contains(&topic.len()) && topic.chars().all(is_allowed) {
        return Ok(());
    }
    Err(OpenError::Topic { topic: topic.to_owned() })
}
