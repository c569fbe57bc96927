//! The thread that keeps a spout task in its consumer group, and feeds it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::{Duration, Instant},
};

use eyewall_runtime::{
    Result,
    spouts::{Feeder, SendError},
};
use rdkafka::{
    ClientConfig, ClientContext, Message, Offset, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance},
    error::{KafkaError, KafkaResult},
    message::{BorrowedMessage, Headers as _},
    types::RDKafkaErrorCode,
};

use super::{
    Headers, Record,
    logger::Logger,
    offsets::{Fetched, PartitionAssignment},
};

/// How long the thread waits at a time, and how often it passes offsets on to librdkafka.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long the feed may be full before fetching is paused. A pause throws away what librdkafka has
/// fetched ahead, but without one no poll is possible, and the group expels who does not poll.
const PAUSE_AFTER: Duration = Duration::from_secs(1);

pub(super) struct ConsumerThread {
    consumer: BaseConsumer<GroupContext>,
    /// Dead once the spout is closed or dropped.
    spout: Weak<()>,
    /// Records that the feed had no room for: one, and one more for each assignment meanwhile.
    waiting: VecDeque<Fetched>,
    /// A partition stays paused through losing and regaining it, so this is not the assignment.
    paused: BTreeSet<(String, i32)>,
    stored: Instant,
}

impl ConsumerThread {
    pub(super) fn join(
        config: &ClientConfig,
        topics: &[&str],
        logger: Arc<Logger>,
        spout: Weak<()>,
    ) -> KafkaResult<Self> {
        let consumer: BaseConsumer<_> =
            config.create_with_context(GroupContext { logger, assignments: Mutex::default() })?;
        consumer.subscribe(topics)?;
        let (waiting, paused) = Default::default();
        Ok(Self { consumer, spout, waiting, paused, stored: Instant::now() })
    }

    /// Feeds the spout for as long as that lives, then commits and leaves the group.
    pub(super) fn run(mut self, mut feeder: Feeder<Fetched>) {
        while self.spout.strong_count() > 0 {
            if let Err(error) =
                self.poll(POLL_INTERVAL).and_then(|()| self.forward_records(&mut feeder))
            {
                return feeder.fail(error);
            }
        }
    }

    /// Serves the group's events, and adds at most one record to those that are waiting.
    fn poll(&mut self, timeout: Duration) -> Result {
        let group = self.consumer.context();
        match self.consumer.poll(timeout) {
            Some(Ok(message)) => self.waiting.push_back(group.track(&message)?),
            Some(Err(_)) if let Some((_, cause)) = self.consumer.client().fatal_error() => {
                return Err(format!("its Kafka consumer cannot go on: {cause}").into());
            }
            // `GroupContext::error` has logged it, and librdkafka tries again.
            Some(Err(_)) | None => {}
        }
        if self.stored.elapsed() >= POLL_INTERVAL {
            group.store_offsets(&self.consumer);
            self.stored = Instant::now();
        }
        Ok(())
    }

    /// Passes the waiting records to the spout, and stays in the group however long that takes.
    fn forward_records(&mut self, feeder: &mut Feeder<Fetched>) -> Result {
        let (mut patience, mut may_fetch) = (PAUSE_AFTER, true);
        while let Some(record) = self.waiting.pop_front().filter(|_| self.spout.strong_count() > 0)
        {
            let Err(SendError::TimedOut(refused)) = feeder.send_timeout(record, POLL_INTERVAL)
            else {
                continue;
            };
            self.waiting.push_front(refused);
            self.waiting.retain(|record| !record.is_revoked());
            patience = patience.saturating_sub(POLL_INTERVAL);
            if patience.is_zero() {
                if may_fetch {
                    self.pause()?;
                }
                // A record that comes all the same is of a partition that is newly assigned.
                let before = self.waiting.len();
                self.poll(POLL_INTERVAL / 10)?;
                may_fetch = self.waiting.len() > before;
            }
        }
        self.resume()
    }

    fn pause(&mut self) -> Result {
        let assignment = self.consumer.assignment()?;
        let partitions = assignment.elements();
        self.paused.extend(partitions.iter().map(|p| (p.topic().to_owned(), p.partition())));
        Ok(self.consumer.pause(&assignment)?)
    }

    fn resume(&mut self) -> Result {
        if !self.paused.is_empty() {
            let mut partitions = TopicPartitionList::new();
            for (topic, partition) in std::mem::take(&mut self.paused) {
                partitions.add_partition(&topic, partition);
            }
            self.consumer.resume(&partitions)?;
        }
        Ok(())
    }
}

/// What librdkafka calls back, from within a poll.
struct GroupContext {
    logger: Arc<Logger>,
    assignments: Mutex<Assignments>,
}

/// By topic and partition.
type Assignments = BTreeMap<String, BTreeMap<i32, PartitionAssignment>>;

impl GroupContext {
    fn assignments(&self) -> MutexGuard<'_, Assignments> {
        self.assignments.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn track(&self, message: &BorrowedMessage<'_>) -> Result<Fetched> {
        let (topic, partition, offset) = (message.topic(), message.partition(), message.offset());
        let mut assignments = self.assignments();
        let partitions = match assignments.get_mut(topic) {
            Some(partitions) => partitions,
            None => assignments.entry(topic.to_owned()).or_default(),
        };
        let assignment = partitions.entry(partition).or_default();
        Ok(assignment.add(&Record {
            topic,
            partition,
            offset,
            timestamp: message.timestamp().to_millis(),
            key: message.key(),
            value: message.payload(),
            headers: Headers(&self.headers(message)),
        })?)
    }

    fn headers(&self, message: &BorrowedMessage<'_>) -> Vec<u8> {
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
                    self.logger.warn("header", fault);
                }
            }
        }
        bytes
    }

    /// Tells librdkafka what it may commit. It does so at intervals, and on losing a partition.
    fn store_offsets(&self, consumer: &BaseConsumer<Self>) {
        let mut offsets = TopicPartitionList::new();
        for (topic, partitions) in &mut *self.assignments() {
            for (&partition, assignment) in partitions {
                if let Some(offset) = assignment.new_offset() {
                    let added =
                        offsets.add_partition_offset(topic, partition, Offset::Offset(offset));
                    added.expect("a record's offset is not negative");
                }
            }
        }
        if let Err(error) = consumer.store_offsets(&offsets) {
            self.logger.warn("store", error);
        }
    }
}

impl ClientContext for GroupContext {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.logger.line(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.logger.error(&error, reason);
    }
}

impl ConsumerContext for GroupContext {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        match rebalance {
            Rebalance::Assign(partitions) => {
                self.logger.info(format_args!("was assigned {}", names(partitions)));
            }
            Rebalance::Revoke(partitions) => {
                self.logger.info(format_args!("gives up {}", names(partitions)));
                self.store_offsets(consumer);
                let mut assignments = self.assignments();
                for lost in partitions.elements() {
                    assignments
                        .get_mut(lost.topic())
                        .and_then(|held| held.remove(&lost.partition()));
                }
            }
            Rebalance::Error(error) => {
                self.logger.warn("rebalance", error);
                self.assignments().clear();
            }
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        match result {
            Ok(()) | Err(KafkaError::ConsumerCommit(RDKafkaErrorCode::NoOffset)) => {}
            Err(error) => self.logger.warn("commit", error),
        }
    }
}

fn names(partitions: &TopicPartitionList) -> String {
    let partitions = partitions.elements();
    let names: Vec<_> =
        partitions.iter().map(|p| format!("{} [{}]", p.topic(), p.partition())).collect();
    if names.is_empty() { "no partition".into() } else { names.join(", ") }
}
