//! The thread that finds a task's partitions and where they start, and commits its offsets.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{Receiver, RecvTimeoutError, SyncSender},
    },
    task::Waker,
    time::{Duration, Instant},
};

use eyewall_runtime::{BoxError, Result};
use rdkafka::{
    TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
    error::KafkaError,
    types::RDKafkaErrorCode,
};

use super::{
    super::{client::ErrorContext, properties::OffsetReset},
    position::{Offsets, Position, from_list, to_list},
    subscription::Subscription,
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// How soon a look-up that failed is tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct RequestThread {
    pub(super) consumer: Arc<BaseConsumer<ErrorContext>>,
    pub(super) subscription: Subscription,
    pub(super) reset: OffsetReset,
    /// The time between two look-ups, or `None` if one is enough.
    pub(super) refresh_interval: Option<Duration>,
    /// Takes the starts of new partitions to the task.
    pub(super) found: SyncSender<Result<Position>>,
    pub(super) task: Waker,
    /// The offsets of the last complete checkpoint.
    pub(super) completed: Arc<Mutex<Offsets>>,
    /// Gets a message after each checkpoint, and disconnects when the task ends.
    pub(super) woken: Receiver<()>,
}

#[derive(Debug, thiserror::Error)]
enum LookUpError {
    /// This is logged, and the look-up is tried again.
    #[error(transparent)]
    Request(#[from] KafkaError),
    #[error("the group has no offset in {topic} [{partition}], and auto.offset.reset is error")]
    NoOffset { topic: String, partition: i32 },
}

impl RequestThread {
    /// Runs until the task ends, and then makes a last commit. `known` is what the task restored.
    pub(super) fn run(self, mut known: Position) {
        let mut committed = Offsets::new();
        let mut look_up_at = Some(Instant::now());
        loop {
            self.commit_completed(&mut committed);
            if look_up_at.is_some_and(|due| due <= Instant::now()) {
                look_up_at = self.look_up_all(&mut known).map(|wait| Instant::now() + wait);
            }
            let wait = look_up_at.map(|due| due.saturating_duration_since(Instant::now()));
            let woken = self.woken.recv_timeout(wait.unwrap_or(Duration::MAX));
            if woken == Err(RecvTimeoutError::Disconnected) {
                return self.commit_completed(&mut committed);
            }
        }
    }

    fn commit_completed(&self, committed: &mut Offsets) {
        let completed = self.completed.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if completed != *committed {
            match self.commit(&completed) {
                Ok(()) => *committed = completed,
                Err(error) => self.consumer.context().logger.warn("commit", error),
            }
        }
    }

    fn commit(&self, offsets: &Offsets) -> Result<(), KafkaError> {
        if offsets.is_empty() {
            return Ok(());
        }
        self.consumer.commit(&to_list(offsets)?, CommitMode::Sync)
    }

    /// Tells the task of new partitions, and returns how soon to look again.
    fn look_up_all(&self, known: &mut Position) -> Option<Duration> {
        let mut wait = self.refresh_interval;
        for topic in &self.subscription.topics {
            let found = match self.look_up(topic, known) {
                Ok(offsets) if offsets.is_empty() && known.looked_up.contains(topic) => continue,
                Ok(offsets) => {
                    let found = Position { looked_up: [topic.clone()].into(), offsets };
                    known.add(found.clone());
                    Ok(found)
                }
                Err(LookUpError::Request(error)) => {
                    let failure = format_args!("cannot find where to read {topic}: {error}");
                    self.consumer.context().logger.warn("look-up", failure);
                    wait = Some(RETRY_INTERVAL);
                    continue;
                }
                Err(error) => Err(BoxError::from(error)),
            };
            // This fails only if the task has gone.
            self.found.send(found).ok()?;
            self.task.wake_by_ref();
        }
        wait
    }

    /// Returns the start of each of the task's partitions that is not yet known.
    fn look_up(&self, topic: &str, known: &Position) -> Result<Offsets, LookUpError> {
        let metadata = self.consumer.fetch_metadata(Some(topic), REQUEST_TIMEOUT)?;
        let missing = RDKafkaErrorCode::UnknownTopicOrPartition;
        let answer = metadata.topics().first().ok_or(KafkaError::MetadataFetch(missing))?;
        match answer.error().map(RDKafkaErrorCode::from) {
            None => {}
            Some(code) if code == missing => {
                let failure = format_args!("cannot read {topic}: {code}");
                self.consumer.context().logger.warn("topic", failure);
            }
            Some(code) => return Err(KafkaError::MetadataFetch(code).into()),
        }
        let mut starts = Offsets::new();
        for partition in answer.partitions() {
            let key = (topic.to_owned(), partition.id());
            if self.subscription.owns(topic, partition.id()) && !known.offsets.contains_key(&key) {
                starts.insert(key, 0);
            }
        }
        if !known.looked_up.contains(topic) && !starts.is_empty() {
            self.choose_first_starts(&mut starts)?;
        }
        // If the task dies before a checkpoint holds these, its successor finds them in the group.
        // Otherwise it would ask for the latest offsets again, and skip the records in between.
        self.commit(&starts)?;
        Ok(starts)
    }

    /// Sets each start to the group's offset, or else to what `auto.offset.reset` says.
    fn choose_first_starts(&self, starts: &mut Offsets) -> Result<(), LookUpError> {
        let mut list = TopicPartitionList::new();
        for (topic, partition) in starts.keys() {
            list.add_partition(topic, *partition);
        }
        let committed = from_list(&self.consumer.committed_offsets(list, REQUEST_TIMEOUT)?)?;
        for (key @ &(ref topic, partition), start) in starts {
            let range = || self.consumer.fetch_watermarks(topic, partition, REQUEST_TIMEOUT);
            *start = match (committed.get(key), self.reset) {
                (Some(&offset), _) => offset,
                (None, OffsetReset::Earliest) => range()?.0,
                (None, OffsetReset::Latest) => range()?.1,
                (None, OffsetReset::Error) => {
                    return Err(LookUpError::NoOffset { topic: topic.clone(), partition });
                }
            };
        }
        Ok(())
    }
}
