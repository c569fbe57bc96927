//! What a spout's consumer does with errors and messages, whether or not it is a member of a group.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
    task::Waker,
    time::Duration,
};

use rdkafka::{
    ClientContext, Message,
    client::Client,
    config::RDKafkaLogLevel,
    consumer::ConsumerContext,
    error::KafkaError,
    message::{BorrowedMessage, Headers as _},
    types::RDKafkaErrorCode,
};

use super::{Headers, Record, logger::Logger};

/// How long a spout's `close` waits for the last commit.
pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// The errors that no retry can mend. librdkafka does not call them fatal, but after one it stays
/// out of the group, stops reading the partition, fetches the same batch for ever or skips it.
const PERMANENT_ERRORS: &[RDKafkaErrorCode] = &[
    RDKafkaErrorCode::AutoOffsetReset,
    RDKafkaErrorCode::BadCompression,
    RDKafkaErrorCode::BadMessage,
    RDKafkaErrorCode::InvalidGroupId,
    RDKafkaErrorCode::InvalidSessionTimeout,
    RDKafkaErrorCode::MessageSizeTooLarge,
    RDKafkaErrorCode::NotImplemented,
    RDKafkaErrorCode::UnsupportedCompressionType,
];

/// Receives a consumer's log lines and errors, which librdkafka hands over from within a poll.
pub(super) struct ErrorContext {
    pub(super) logger: Arc<Logger>,
    /// Wakes whoever polls without waiting, since a log line ends such a poll although more is queued.
    poller: Waker,
    /// The description of the first of the `PERMANENT_ERRORS` that occurred.
    permanent_error: OnceLock<String>,
}

impl ErrorContext {
    pub(super) fn new(logger: Arc<Logger>, poller: Waker) -> Self {
        Self { logger, poller, permanent_error: OnceLock::new() }
    }

    /// Returns the task's error, if the consumer has met one that it cannot recover from.
    pub(super) fn permanent_error(&self, client: &Client<impl ClientContext>) -> Option<String> {
        let cause = match client.fatal_error() {
            Some((_, cause)) => cause,
            None => self.permanent_error.get()?.clone(),
        };
        Some(format!("its Kafka consumer cannot go on: {cause}"))
    }
}

impl ClientContext for ErrorContext {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.logger.line(level, facility, line);
        self.poller.wake_by_ref();
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.logger.error(&error, reason);
        if let Some(code) = error.rdkafka_error_code()
            && PERMANENT_ERRORS.contains(&code)
        {
            self.permanent_error.get_or_init(|| format!("{code}: {reason}"));
        }
    }
}

impl ConsumerContext for ErrorContext {}

/// Calls `take` with the record that a message holds.
pub(super) fn with_record<R>(
    message: &BorrowedMessage<'_>,
    logger: &Logger,
    take: impl FnOnce(&Record<'_>) -> R,
) -> R {
    take(&Record {
        topic: message.topic(),
        partition: message.partition(),
        offset: message.offset(),
        timestamp: message.timestamp().to_millis(),
        key: message.key(),
        value: message.payload(),
        headers: Headers(&encode_headers(message, logger)),
    })
}

fn encode_headers(message: &BorrowedMessage<'_>, logger: &Logger) -> Vec<u8> {
    let mut bytes = Vec::new();
    let Some(headers) = message.headers() else { return bytes };
    for index in 0..headers.count() {
        // rdkafka panics at a name that is not UTF-8, and one record must not block a partition.
        match catch_unwind(AssertUnwindSafe(|| headers.get(index))) {
            Ok(header) => Headers::append(&mut bytes, header.key, header.value),
            Err(_) => {
                let (topic, partition) = (message.topic(), message.partition());
                let place = format!("{topic} [{partition}] at {}", message.offset());
                let fault = format!("{place}: left out a header whose name is not UTF-8");
                logger.warn("header", fault);
            }
        }
    }
    bytes
}
