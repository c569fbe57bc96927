//! The thread that keeps a spout task in its consumer group, and feeds it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    task::Waker,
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
    message::BorrowedMessage,
    types::RDKafkaErrorCode,
};

use super::{
    client::{ErrorContext, with_record},
    logger::Logger,
    offsets::{Fetched, PartitionAssignment},
};

/// The longest that one poll blocks, and how often acked offsets are passed on to librdkafka.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long the feed may be full before fetching is paused. Pausing throws away what librdkafka has
/// prefetched, so it is put off. It cannot be avoided: a consumer that does not poll is expelled
/// from its group, and a poll without a pause would return records that there is no room for.
const PAUSE_AFTER: Duration = Duration::from_secs(1);

pub(super) struct ConsumerThread {
    consumer: BaseConsumer<GroupContext>,
    /// Cannot be upgraded once the spout is closed or dropped, which ends the thread.
    spout: Weak<()>,
    /// Records that the feed had no room for. There is at most one, plus one for each assignment
    /// that arrived while fetching was paused.
    waiting: VecDeque<Fetched>,
    /// The partitions to resume. They can differ from the current assignment, because a partition
    /// that is revoked and assigned again is still paused.
    paused: BTreeSet<(String, i32)>,
    offsets_stored_at: Instant,
}

impl ConsumerThread {
    pub(super) fn join(
        config: &ClientConfig,
        topics: &[&str],
        logger: Arc<Logger>,
        spout: Weak<()>,
    ) -> KafkaResult<Self> {
        let errors = ErrorContext::new(logger, Waker::noop().clone());
        let context = GroupContext { errors, assignments: Mutex::default() };
        let consumer: BaseConsumer<_> = config.create_with_context(context)?;
        consumer.subscribe(topics)?;
        Ok(Self {
            consumer,
            spout,
            waiting: VecDeque::new(),
            paused: BTreeSet::new(),
            offsets_stored_at: Instant::now(),
        })
    }

    fn is_spout_open(&self) -> bool {
        self.spout.strong_count() > 0
    }

    /// Feeds the spout until the spout is closed. Dropping the consumer then commits the offsets and
    /// leaves the group.
    pub(super) fn run(mut self, mut feeder: Feeder<Fetched>) {
        while self.is_spout_open() {
            if let Err(error) =
                self.poll(POLL_INTERVAL).and_then(|()| self.forward_records(&mut feeder))
            {
                feeder.fail(error);
                return;
            }
        }
    }

    /// Handles the group's events, and adds at most one record to `waiting`.
    fn poll(&mut self, timeout: Duration) -> Result {
        let group = self.consumer.context();
        match self.consumer.poll(timeout) {
            Some(Ok(message)) => self.waiting.push_back(group.track(&message)?),
            Some(Err(_))
                if let Some(error) = group.errors.permanent_error(self.consumer.client()) =>
            {
                return Err(error.into());
            }
            // `GroupContext::error` has logged it, and librdkafka tries again.
            Some(Err(_)) | None => {}
        }
        if self.offsets_stored_at.elapsed() >= POLL_INTERVAL {
            group.store_offsets(&self.consumer);
            self.offsets_stored_at = Instant::now();
        }
        Ok(())
    }

    /// Passes the waiting records to the spout, and stays in the group however long that takes.
    fn forward_records(&mut self, feeder: &mut Feeder<Fetched>) -> Result {
        let mut until_pause = PAUSE_AFTER;
        let mut is_fetching = true;
        while self.is_spout_open()
            && let Some(record) = self.waiting.pop_front()
        {
            let Err(SendError::TimedOut(refused)) = feeder.send_timeout(record, POLL_INTERVAL)
            else {
                continue;
            };
            self.waiting.push_front(refused);
            self.waiting.retain(|record| !record.is_revoked());
            until_pause = until_pause.saturating_sub(POLL_INTERVAL);
            if until_pause.is_zero() {
                if is_fetching {
                    self.pause()?;
                }
                // A record that arrives despite the pause is from a newly assigned partition, which
                // the next pass pauses too.
                let before = self.waiting.len();
                self.poll(POLL_INTERVAL / 10)?;
                is_fetching = self.waiting.len() > before;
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

/// Receives librdkafka's callbacks, which it makes from within a poll.
struct GroupContext {
    errors: ErrorContext,
    assignments: Mutex<Assignments>,
}

/// The assigned partitions, by topic and partition number.
type Assignments = BTreeMap<String, BTreeMap<i32, PartitionAssignment>>;

impl GroupContext {
    fn assignments(&self) -> MutexGuard<'_, Assignments> {
        self.assignments.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Copies a message, and tracks its offset until it is acked.
    fn track(&self, message: &BorrowedMessage<'_>) -> Result<Fetched> {
        let topic = message.topic();
        let partition = message.partition();
        let mut assignments = self.assignments();
        let partitions = match assignments.get_mut(topic) {
            Some(partitions) => partitions,
            None => assignments.entry(topic.to_owned()).or_default(),
        };
        let assignment = partitions.entry(partition).or_default();
        Ok(with_record(message, &self.errors.logger, |record| assignment.add(record))?)
    }

    /// Stores the acked offsets. librdkafka commits them at intervals, and when a partition is revoked.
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
            self.errors.logger.warn("store", error);
        }
    }
}

impl ClientContext for GroupContext {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.errors.log(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.errors.error(error, reason);
    }
}

impl ConsumerContext for GroupContext {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        match rebalance {
            Rebalance::Assign(partitions) => {
                self.errors.logger.info(format_args!("was assigned {}", names(partitions)));
            }
            Rebalance::Revoke(partitions) => {
                self.errors.logger.info(format_args!("gives up {}", names(partitions)));
                self.store_offsets(consumer);
                let mut assignments = self.assignments();
                for lost in partitions.elements() {
                    if let Some(assigned) = assignments.get_mut(lost.topic()) {
                        assigned.remove(&lost.partition());
                    }
                }
            }
            Rebalance::Error(error) => {
                self.errors.logger.warn("rebalance", error);
                self.assignments().clear();
            }
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        match result {
            Ok(()) | Err(KafkaError::ConsumerCommit(RDKafkaErrorCode::NoOffset)) => {}
            Err(error) => self.errors.logger.warn("commit", error),
        }
    }
}

fn names(partitions: &TopicPartitionList) -> String {
    let partitions = partitions.elements();
    let names: Vec<_> =
        partitions.iter().map(|p| format!("{} [{}]", p.topic(), p.partition())).collect();
    if names.is_empty() { "no partition".into() } else { names.join(", ") }
}
