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
const TURN: Duration = Duration::from_millis(100);
/// How long records may wait with no answer before the broker is asked why.
const SILENCE: Duration = Duration::from_secs(3);
/// How long that question may take.
const INQUIRY: Duration = Duration::from_millis(500);

/// A record's ticket, and what became of it.
pub(super) type Receipt = (usize, KafkaResult<()>);

pub(super) struct Courier {
    producer: Arc<BaseProducer<Desk>>,
    thread: Option<JoinHandle<()>>,
}

/// What librdkafka calls back, and what the task and the thread share.
struct Desk {
    topic: String,
    logger: Logger,
    task: Waker,
    tray: Mutex<Tray>,
}

#[derive(Default)]
struct Tray {
    receipts: Vec<Receipt>,
    /// Whether any has come in the thread's current turn.
    answered: bool,
    closed: bool,
}

impl Courier {
    pub(super) fn start(
        config: &ClientConfig,
        topic: &str,
        task: &Context,
    ) -> Result<Self, OpenError> {
        let (topic, logger) = (topic.to_owned(), Logger::new(task));
        let desk = Desk { topic, logger, task: task.waker(), tray: Mutex::default() };
        let producer: Arc<BaseProducer<_>> =
            Arc::new(config.create_with_context(desk).map_err(OpenError::kafka)?);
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

    /// Queues a record, whose receipt will bear `ticket`. Gives `false` if there is no room now.
    pub(super) fn send(&self, draft: &Draft, ticket: usize) -> KafkaResult<bool> {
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
            delivery_opaque: ticket,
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

    pub(super) fn take_receipts(&self) -> Vec<Receipt> {
        std::mem::take(&mut self.producer.context().tray().receipts)
    }

    /// Why the producer can send no more, if that is so.
    pub(super) fn fatal_error(&self) -> Option<String> {
        self.producer.client().fatal_error().map(|(_, cause)| cause)
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        self.producer.context().tray().closed = true;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn run(producer: &BaseProducer<Desk>) {
    let (desk, mut heard) = (producer.context(), Instant::now());
    while !desk.tray().closed {
        producer.poll(TURN);
        let answered = std::mem::take(&mut desk.tray().answered);
        let waiting = producer.in_flight_count() > 0;
        // A record's room in the queue is free only some time after its receipt has woken the task.
        if answered || waiting {
            desk.task.wake_by_ref();
        }
        if answered || !waiting {
            heard = Instant::now();
        } else if heard.elapsed() >= SILENCE {
            let (topic, cause) = (&desk.topic, inquire(producer));
            desk.logger.warn("silence", format_args!("records for {topic} are waiting: {cause}"));
            heard = Instant::now();
        }
    }
}

/// Finds out what holds the records up. Of a missing topic librdkafka itself says nothing.
fn inquire(producer: &BaseProducer<Desk>) -> String {
    match producer.client().fetch_metadata(Some(&producer.context().topic), INQUIRY) {
        Err(error) => format!("no broker answers: {error}"),
        Ok(metadata) => match metadata.topics().iter().find_map(|topic| topic.error()) {
            Some(error) => RDKafkaErrorCode::from(error).to_string(),
            None => "the broker knows the topic, but has not confirmed them".into(),
        },
    }
}

impl Desk {
    fn tray(&self) -> MutexGuard<'_, Tray> {
        self.tray.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for Desk {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.logger.line(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.logger.error(&error, reason);
    }
}

impl ProducerContext for Desk {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, ticket: usize) {
        let outcome = result.as_ref().map(drop).map_err(|(error, _)| error.clone());
        let mut tray = self.tray();
        tray.receipts.push((ticket, outcome));
        tray.answered = true;
        if tray.receipts.len() == 1 {
            self.task.wake_by_ref();
        }
    }
}
