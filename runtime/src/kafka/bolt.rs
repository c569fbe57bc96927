//! A bolt that writes its tuples to a Kafka topic.

use std::{
    collections::VecDeque,
    fmt,
    time::{Duration, Instant},
};

use eyewall_runtime::{Bolt, Context, Drain, Flush, Held, Output, Result, Tuple};
use rdkafka::error::KafkaResult;
use slab::Slab;

use super::{
    Draft, OpenError,
    producer::ProducerThread,
    properties::{check_topic, producer_config},
};

/// How often the time-outs of tuples that are waiting for the broker are reset.
const TIMEOUT_RESET_INTERVAL: Duration = Duration::from_millis(500);

type Fill<T> = Box<dyn FnMut(<T as Tuple>::View<'_>, &mut Draft) -> Result + Send>;

/// Writes a record to one topic for each tuple, and acks the tuple when the broker has confirmed
/// that record. A drain waits for all of them.
///
/// While the broker is down or the topic is missing, records wait and their tuples do not time out.
/// When librdkafka's queue is full, the bolt takes no more input. A record that is refused for good
/// fails its tuple; if that is untracked, so that nobody could replay it, it fails the task.
///
/// If its tuples are tracked, declare it [replaceable](eyewall_runtime::Declarer::replaceable).
///
/// With `topology.guarantee: exactly-once` it stays **at least once**. Each checkpoint waits until
/// the broker has confirmed every record before it, so none is lost, but a recovery writes those
/// since the last checkpoint again. A record that is refused for good fails the task.
///
/// ```no_run
/// use eyewall_runtime::{Topology, kafka::KafkaBolt, spouts::Lines};
///
/// let mut topology = Topology::builder("ship-logs");
/// let lines = topology.spout("lines", |task| Lines::stdin(task).map(|lines| lines.tracked(true)));
/// let logs = topology.bolt("logs", |task| {
///     let properties = [("bootstrap.servers", "localhost:9092"), ("compression.type", "lz4")];
///     KafkaBolt::<str>::open(properties, "logs", task, |line, draft| {
///         draft.value(line).header("source", "stdin");
///         Ok(())
///     })
/// });
/// logs.replaceable().shuffle(&lines.stream());
/// ```
pub struct KafkaBolt<T: Tuple + ?Sized> {
    producer: ProducerThread,
    fill: Fill<T>,
    draft: Draft,
    /// The tuples whose records are not yet confirmed. A delivery report names its tuple's slot.
    held: Slab<Held>,
    /// Records that librdkafka's queue had no room for, each with its tuple's slot in `held`. Input
    /// is paused until all of them are queued.
    refused: VecDeque<(usize, Draft)>,
    timeouts_reset_at: Instant,
    takes_checkpoints: bool,
}

impl<T: Tuple + ?Sized> KafkaBolt<T> {
    /// Opens a bolt that calls `fill` to make a record from each tuple. An error from `fill` fails
    /// the task. This does not wait for a broker: if the broker is down or the topic is missing,
    /// the bolt logs that and keeps trying.
    ///
    /// `bootstrap.servers` is required. Four defaults differ from librdkafka's:
    ///
    /// - `enable.idempotence` is on, so that retries do not reorder records, unless another
    ///   property rules it out, as `acks=1` does.
    /// - `message.timeout.ms` is 0, for no limit.
    /// - `topic.metadata.propagation.max.ms`, the wait for a missing topic, is 30 minutes.
    /// - `topic.metadata.refresh.interval.ms` is 10 s.
    ///
    /// To send a key to the same partition as Java's clients do, set `partitioner` to
    /// `murmur2_random`.
    ///
    /// # Errors
    ///
    /// If a property is missing, unknown or wrong, or the topic's name is. `acks` cannot be 0,
    /// `delivery.report.only.error` must stay off, and `transactional.id` cannot be set.
    pub fn open(
        properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        topic: &str,
        task: &Context,
        fill: impl FnMut(T::View<'_>, &mut Draft) -> Result + Send + 'static,
    ) -> Result<Self, OpenError> {
        check_topic(topic)?;
        let config = producer_config(properties, task)?;
        Ok(Self {
            producer: ProducerThread::start(&config, topic, task)?,
            fill: Box::new(fill),
            draft: Draft::default(),
            held: Slab::new(),
            refused: VecDeque::new(),
            timeouts_reset_at: Instant::now(),
            takes_checkpoints: task.is_exactly_once(),
        })
    }

    /// Queues a record, or fails its tuple if librdkafka refuses the record. Returns false if the
    /// record has to wait for room in the queue.
    fn send(&mut self, slot: usize, draft: &Draft, out: &mut Output<()>) -> Result<bool> {
        match self.producer.send(draft, slot) {
            Ok(queued) => Ok(queued),
            Err(error) => {
                self.handle_report(slot, Err(error), out)?;
                Ok(true)
            }
        }
    }

    /// Acks or fails the tuple in `slot`, according to what became of its record.
    fn handle_report(
        &mut self,
        slot: usize,
        outcome: KafkaResult<()>,
        out: &mut Output<()>,
    ) -> Result {
        let tuple = self.held.remove(slot);
        let Err(error) = outcome else {
            tuple.ack(out);
            return Ok(());
        };
        if let Some(cause) = self.producer.fatal_error() {
            return Err(format!("its Kafka producer cannot go on: {cause}").into());
        }
        let failure = format!("a record for {} was not written: {error}", self.producer.topic());
        if self.takes_checkpoints {
            return Err(failure.into());
        }
        if !tuple.is_tracked() {
            return Err(format!("{failure}; its tuple is untracked, so it would be lost").into());
        }
        self.producer.logger().warn("not written", failure);
        tuple.fail(out);
        Ok(())
    }
}

impl<T: Tuple + ?Sized> Bolt for KafkaBolt<T> {
    type In = T;
    type Out = ();

    fn execute(&mut self, input: T::View<'_>, out: &mut Output<()>) -> Result {
        let mut draft = std::mem::take(&mut self.draft);
        draft.clear();
        (self.fill)(input, &mut draft)?;
        let slot = self.held.insert(out.keep());
        if self.refused.is_empty() && self.send(slot, &draft, out)? {
            self.draft = draft;
        } else {
            self.refused.push_back((slot, draft));
            out.pause_input();
        }
        Ok(())
    }

    fn wake(&mut self, out: &mut Output<()>) -> Result {
        for (slot, outcome) in self.producer.take_reports() {
            self.handle_report(slot, outcome, out)?;
        }
        if self.timeouts_reset_at.elapsed() >= TIMEOUT_RESET_INTERVAL {
            // If these tuples timed out, their replays would only queue up behind them.
            for (_, tuple) in &self.held {
                tuple.reset_timeout(out);
            }
            self.timeouts_reset_at = Instant::now();
        }
        while let Some((slot, draft)) = self.refused.pop_front() {
            if !self.send(slot, &draft, out)? {
                self.refused.push_front((slot, draft));
                return Ok(());
            }
        }
        out.resume_input();
        Ok(())
    }

    fn flush(&mut self, why: Drain, out: &mut Output<()>) -> Result<Flush> {
        self.wake(out)?;
        // Every record is already on its way, so a flush cannot help a spout that is stalled.
        Ok(if self.held.is_empty() || why == Drain::Stalled { Flush::Done } else { Flush::Pending })
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        // Nothing is left after a flush. An empty state says so, and suits any number of tasks.
        Ok(self.takes_checkpoints.then(Vec::new))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        if state.is_empty() { Ok(()) } else { Err("the saved state is not a Kafka bolt's".into()) }
    }
}

impl<T: Tuple + ?Sized> fmt::Debug for KafkaBolt<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaBolt")
            .field("topic", &self.producer.topic())
            .field("unconfirmed", &self.held.len())
            .finish_non_exhaustive()
    }
}
