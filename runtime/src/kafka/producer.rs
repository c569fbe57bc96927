//! A bolt task's producer, and the thread that waits for the broker's answers.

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

/// How long the thread waits at a time.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long records may wait with no answer before the broker is asked why.
const DIAGNOSE_AFTER: Duration = Duration::from_secs(3);
/// How long that question may take.
const METADATA_TIMEOUT: Duration = Duration::from_millis(500);

/// A record's slot, and what became of it.
pub(super) type DeliveryReport = (usize, KafkaResult<()>);

pub(super) struct ProducerThread {
    producer: Arc<BaseProducer<DeliveryContext>>,
    thread: Option<JoinHandle<()>>,
}

/// What librdkafka calls back, and what the task and the thread share.
struct DeliveryContext {
    topic: String,
    logger: Logger,
    task: Waker,
    state: Mutex<DeliveryState>,
}

#[derive(Default)]
struct DeliveryState {
    reports: Vec<DeliveryReport>,
    /// Whether any has come in the thread's current turn.
    answered: bool,
    closed: bool,
}

impl ProducerThread {
    pub(super) fn start(
        config: &ClientConfig,
        topic: &str,
        task: &Context,
    ) -> Result<Self, OpenError> {
        let (topic, logger) = (topic.to_owned(), Logger::new(task));
        let context =
            DeliveryContext { topic, logger, task: task.waker(), state: Mutex::default() };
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

    /// Queues a record, whose receipt will bear `slot`. Gives `false` if there is no room now.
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
        // What does not fit into an empty queue never will.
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

    /// Why the producer can send no more, if that is so.
    pub(super) fn fatal_error(&self) -> Option<String> {
        self.producer.client().fatal_error().map(|(_, cause)| cause)
    }
}

impl Drop for ProducerThread {
    fn drop(&mut self) {
        self.producer.context().state().closed = true;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn run(producer: &BaseProducer<DeliveryContext>) {
    let (context, mut heard) = (producer.context(), Instant::now());
    while !context.state().closed {
        producer.poll(POLL_INTERVAL);
        let answered = std::mem::take(&mut context.state().answered);
        let waiting = producer.in_flight_count() > 0;
        // A record's room in the queue is free only some time after its receipt has woken the task.
        if answered || waiting {
            context.task.wake_by_ref();
        }
        if answered || !waiting {
            heard = Instant::now();
        } else if heard.elapsed() >= DIAGNOSE_AFTER {
            let (topic, cause) = (&context.topic, diagnose(producer));
            context
                .logger
                .warn("silence", format_args!("records for {topic} are waiting: {cause}"));
            heard = Instant::now();
        }
    }
}

/// Finds out what holds the records up. Of a missing topic librdkafka itself says nothing.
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
