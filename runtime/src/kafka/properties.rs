//! librdkafka's properties: the user's, our defaults, and those that a guarantee rests on.

use eyewall_runtime::Context;
use rdkafka::{ClientConfig, config::RDKafkaLogLevel, error::KafkaError};

/// Why a Kafka spout or bolt could not be opened. A broker that is down is no reason.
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
    #[error("{topic:?} is no name for a topic, which has 1 to 249 of a-z, A-Z, 0-9, . _ and -")]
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
            // Without the value, which may be a password.
            KafkaError::ClientConfig(_, cause, ..) => Self::client(cause),
            error => Self::client(error),
        }
    }
}

/// What a kind of client needs of its properties. Where one has several names, all are listed.
pub(super) struct Rules {
    required: &'static [&'static [&'static str]],
    defaults: &'static [(&'static [&'static str], &'static str)],
    /// A property, its value as librdkafka gives it back, and what would go wrong.
    forbidden: &'static [(&'static str, &'static str, &'static str)],
}

const BROKERS: &[&str] = &["bootstrap.servers", "metadata.broker.list"];
/// How soon a topic that was missing is found.
const REFRESH: (&[&str], &str) = (&["topic.metadata.refresh.interval.ms"], "10000");

pub(super) const CONSUMER: Rules = Rules {
    required: &[BROKERS, &["group.id"]],
    defaults: &[
        REFRESH,
        (&["auto.offset.reset"], "earliest"),
        (&["enable.auto.offset.store"], "false"),
    ],
    forbidden: &[
        ("enable.auto.offset.store", "true", "offsets would be committed before they are acked"),
        ("enable.auto.commit", "false", "the offsets that are acked would never be committed"),
    ],
};

pub(super) const PRODUCER: Rules = Rules {
    required: &[BROKERS],
    defaults: &[
        REFRESH,
        (&["message.timeout.ms", "delivery.timeout.ms"], "0"),
        // librdkafka turns it into microseconds in an `int`, which overflows past 35 minutes.
        (&["topic.metadata.propagation.max.ms"], "1800000"),
    ],
    forbidden: &[
        ("request.required.acks", "0", "the broker would confirm nothing"),
        ("delivery.report.only.error", "true", "no tuple would be acked"),
    ],
};

impl Rules {
    pub(super) fn apply(
        &self,
        properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        task: &Context,
    ) -> Result<ClientConfig, OpenError> {
        let mut config = ClientConfig::new();
        // It is for the subscriber to filter, and for the `debug` property to ask for more.
        config.set_log_level(RDKafkaLogLevel::Debug);
        config.set("client.id", format!("eyewall-{}-{}", task.component(), task.task_index()));
        config.extend(properties.into_iter().map(|(name, value)| (name.into(), value.into())));

        let lacks = |config: &ClientConfig, names: &[&str]| {
            names.iter().all(|name| config.get(name).is_none_or(|value| value.trim().is_empty()))
        };
        if let Some(names) = self.required.iter().find(|names| lacks(&config, names)) {
            return Err(OpenError::Missing { property: names[0] });
        }
        for &(names, value) in self.defaults {
            if lacks(&config, names) {
                config.set(names[0], value);
            }
        }
        let parsed = config.create_native_config().map_err(OpenError::kafka)?;
        for &(property, value, reason) in self.forbidden {
            if parsed.get(property).map_err(OpenError::kafka)? == value {
                return Err(OpenError::Forbidden { property, value, reason });
            }
        }
        Ok(config)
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
