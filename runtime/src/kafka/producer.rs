//! A bolt task's producer, and the thread that polls it for delivery reports.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::Waker,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use eyewall_runtime::Context;
use rdkafka::{
    ClientConfig, ClientContext,
    config::RDKafkaLogLevel,
    error::{KafkaError, KafkaResult},
    message::{DeliveryResult, Header, OwnedHeaders},
    producer::{BaseProducer, BaseRecord, Producer, ProducerContext},
    types::RDKafkaErrorCode,
};

use super::{Draft, Headers, OpenError, logger::Logger};

/// The longest that one poll blocks.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long records may wait without any delivery report before the thread looks for the cause.
const DIAGNOSE_AFTER: Duration = Duration::from_secs(3);
/// The time-out of the metadata request that looks for that cause.
const METADATA_TIMEOUT: Duration = Duration::from_millis(500);

/// The slot of a record's tuple, and whether the record was written.
pub(super) type DeliveryReport = (usize, KafkaResult<()>);

pub(super) struct ProducerThread {
    producer: Arc<BaseProducer<DeliveryContext>>,
    thread: Option<JoinHandle<()>>,
}

/// Receives librdkafka's callbacks, and holds what the task and the polling thread share.
struct DeliveryContext {
    topic: String,
    logger: Logger,
    task: Waker,
    state: Mutex<DeliveryState>,
}

#[derive(Default)]
struct DeliveryState {
    reports: Vec<DeliveryReport>,
    /// Whether a report has arrived during the current poll.
    answered: bool,
    closed: bool,
}

impl ProducerThread {
    pub(super) fn start(
        config: &ClientConfig,
        topic: &str,
        task: &Context,
    ) -> Result<Self, OpenError> {
        let context = DeliveryContext {
            topic: topic.to_owned(),
            logger: Logger::new(task),
            task: task.waker(),
            state: Mutex::default(),
        };
        let producer: Arc<BaseProducer<_>> =
            Arc::new(config.create_with_context(context).map_err(OpenError::kafka)?);
        let shared = Arc::clone(&producer);
        let thread =
            thread::Builder::new().name("eyewall-kafka".into()).spawn(move || run(&shared));
        Ok(Self { producer, thread: Some(thread.map_err(OpenError::client)?) })
    }

    pub(super) fn topic(&self) -> &str {
        &self.producer.context().topic
    }

    pub(super) fn logger(&self) -> &Logger {
        &self.producer.context().logger
    }

    /// Queues a record, whose delivery report will carry `slot`. Returns false if the queue is full.
    pub(super) fn send(&self, draft: &Draft, slot: usize) -> KafkaResult<bool> {
        let headers = (!draft.headers.is_empty()).then(|| {
            let headers = Headers(&draft.headers).iter().map(|(key, value)| Header { key, value });
            headers.fold(OwnedHeaders::new(), OwnedHeaders::insert)
        });
        let record = BaseRecord {
            topic: self.topic(),
            partition: draft.partition,
            payload: draft.value.get(),
            key: draft.key.get(),
            timestamp: draft.timestamp,
            headers,
            delivery_opaque: slot,
        };
        // A record that does not fit into an empty queue will never fit, so that is an error.
        let room_may_come = self.producer.in_flight_count() > 0;
        match self.producer.send(record).map_err(|(error, _)| error) {
            Err(KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull)) if room_may_come => {
                Ok(false)
            }
            sent => sent.map(|()| true),
        }
    }

    pub(super) fn take_reports(&self) -> Vec<DeliveryReport> {
        std::mem::take(&mut self.producer.context().state().reports)
    }

    /// Returns the cause, if the producer has failed for good.
    pub(super) fn fatal_error(&self) -> Option<String> {
        self.producer.client().fatal_error().map(|(_, cause)| cause)
    }
}

impl Drop for ProducerThread {
    fn drop(&mut self) {
        self.producer.context().state().closed = true;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn run(producer: &BaseProducer<DeliveryContext>) {
    let context = producer.context();
    let mut last_progress = Instant::now();
    while !context.state().closed {
        producer.poll(POLL_INTERVAL);
        let answered = std::mem::take(&mut context.state().answered);
        let waiting = producer.in_flight_count() > 0;
        // librdkafka frees a record's place in the queue only after its report has woken the task,
        // so the task is woken again in case it found the queue still full.
        if answered || waiting {
            context.task.wake_by_ref();
        }
        if answered || !waiting {
            last_progress = Instant::now();
        } else if last_progress.elapsed() >= DIAGNOSE_AFTER {
            let topic = &context.topic;
            let cause = diagnose(producer);
            context
                .logger
                .warn("silence", format_args!("records for {topic} are waiting: {cause}"));
            last_progress = Instant::now();
        }
    }
}

/// Finds out why records are waiting. librdkafka itself logs nothing about a missing topic.
fn diagnose(producer: &BaseProducer<DeliveryContext>) -> String {
    match producer.client().fetch_metadata(Some(&producer.context().topic), METADATA_TIMEOUT) {
        Err(error) => format!("no broker answers: {error}"),
        Ok(metadata) => match metadata.topics().iter().find_map(|topic| topic.error()) {
            Some(error) => RDKafkaErrorCode::from(error).to_string(),
            None => "the broker knows the topic, but has not confirmed them".into(),
        },
    }
}

impl DeliveryContext {
    fn state(&self) -> MutexGuard<'_, DeliveryState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for DeliveryContext {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.logger.line(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.logger.error(&error, reason);
    }
}

impl ProducerContext for DeliveryContext {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, slot: usize) {
        let outcome = result.as_ref().map(drop).map_err(|(error, _)| error.clone());
        let mut state = self.state();
        state.reports.push((slot, outcome));
        state.answered = true;
        if state.reports.len() == 1 {
            self.task.wake_by_ref();
        }
    }
}
