//! A spout of the records of Kafka topics.

use std::{
    fmt,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use eyewall_runtime::{
    Context, Failure, Next, Port, Result, Spout, SpoutOutput,
    spouts::{self, GivenUp, Inlet, Replay},
};
use rdkafka::ClientConfig;

use super::{
    OpenError, Record,
    checkpointed::CheckpointedSource,
    client::CLOSE_TIMEOUT,
    consumer::ConsumerThread,
    logger::Logger,
    offsets::Fetched,
    properties::{check_topic, checkpointed_config, consumer_config},
};

/// How many records the consumer thread may queue for the spout, besides what librdkafka prefetches.
const RECORDS_AHEAD: usize = 256;

/// Emits each record of some topics at least once. Its tasks share the partitions out through a
/// consumer group, which they stay in while the topology is backed up or deactivated.
///
/// An offset is committed once its record and all before it in the partition are acked. A record
/// that fails is [replayed](Replay), without end unless there are
/// [dead letters](Self::dead_letters). When a partition is taken away, its records that are not yet
/// acked are left to its next owner.
///
/// Without checkpoints all its state is in Kafka, so declare it [replaceable](eyewall_runtime::Declarer::replaceable).
///
/// ```no_run
/// use eyewall_runtime::{Port, Topology, kafka::{KafkaSpout, Record}};
///
/// const DEAD: Port<Record> = Port::new("dead-letters");
///
/// let mut topology = Topology::builder("billing");
/// let orders = topology.spout("orders", |task| {
///     let properties = [("bootstrap.servers", "localhost:9092"), ("group.id", "billing")];
///     KafkaSpout::open(properties, ["orders"], task).map(|spout| spout.dead_letters(DEAD, 5))
/// });
/// let orders = orders.executors(2).replaceable();
/// let (records, given_up) = (orders.stream(), orders.port(DEAD));
/// ```
///
/// # Exactly once
///
/// With `topology.guarantee: exactly-once`, its offsets are part of every checkpoint, and any number
/// of tasks can read on from them. The tasks share the partitions out by a fixed rule and do not join
/// the group. The offsets of each complete checkpoint are committed to the group, but are read back
/// only for a topic that the checkpoint does not know. No single record is replayed, so
/// [`dead_letters`](Self::dead_letters) and [`backoff`](Self::backoff) have no effect.
///
/// If a partition no longer has the offset to read next, the task fails, whatever
/// `auto.offset.reset` says.
pub struct KafkaSpout(Source);

enum Source {
    Group(GroupSource),
    Checkpointed(CheckpointedSource),
}

/// Reads as a member of the consumer group, in a run without checkpoints.
struct GroupSource {
    fetched: Inlet<Fetched>,
    /// The records that were emitted on the default stream and are not yet acked.
    records: Replay<Fetched>,
    /// The same for the dead letters.
    letters: Replay<Fetched>,
    /// The position that the next record or dead letter gets in its `Replay`.
    number: u64,
    letters_port: Option<Port<Record<'static>>>,
    logger: Arc<Logger>,
    /// The consumer thread runs until this is dropped.
    open: Option<Arc<()>>,
    /// Disconnects when the consumer thread has left the group.
    left: Receiver<()>,
}

/// The message id of a record that a [`KafkaSpout`] has emitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordId {
    number: u64,
    is_letter: bool,
}

impl KafkaSpout {
    /// Subscribes to `topics`, where a name that starts with `^` is a regular expression. It does
    /// not wait for a broker: one that is down, or a missing topic, is logged and tried again.
    ///
    /// `bootstrap.servers` and `group.id` are required. Three defaults differ from librdkafka's:
    /// `auto.offset.reset` is `earliest`, `fetch.queue.backoff.ms` is 10, and
    /// `topic.metadata.refresh.interval.ms` is 10 s.
    ///
    /// # Errors
    ///
    /// If a property is missing, unknown or wrong, or a topic's name is. `enable.auto.commit` must
    /// stay on, `enable.auto.offset.store` must stay off, and `auto.commit.interval.ms` cannot be 0,
    /// except in a run with checkpoints. That ignores these three, and refuses a regular expression.
    pub fn open(
        properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        topics: impl IntoIterator<Item: AsRef<str>>,
        task: &Context,
    ) -> Result<Self, OpenError> {
        let topics: Vec<_> = topics.into_iter().collect();
        let topics: Vec<&str> = topics.iter().map(AsRef::as_ref).collect();
        let source = if task.is_exactly_once() {
            let config = checkpointed_config(properties, task)?;
            check_topics(&topics)?;
            Source::Checkpointed(CheckpointedSource::open(&config, &topics, task)?)
        } else {
            let config = consumer_config(properties, task)?;
            check_topics(&topics)?;
            Source::Group(GroupSource::open(&config, &topics, task)?)
        };
        Ok(Self(source))
    }

    /// Gives a record up when it has failed `attempts` times, and emits it on `port`, which must be
    /// [declared](eyewall_runtime::Declarer::port). It is tracked there too, and replayed without
    /// end: its offset is committed only when the dead letter is acked.
    #[must_use]
    pub fn dead_letters(self, port: Port<Record<'static>>, attempts: u32) -> Self {
        let Source::Group(mut group) = self.0 else { return self };
        group.records = group.records.attempts(attempts);
        group.letters_port = Some(port);
        Self(Source::Group(group))
    }

    /// Sets the wait before a record's first replay, which doubles with each failure up to
    /// `longest`. The defaults are 10 ms and 5 s.
    #[must_use]
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        let Source::Group(mut group) = self.0 else { return self };
        group.records = group.records.backoff(first, longest);
        group.letters = group.letters.backoff(first, longest);
        Self(Source::Group(group))
    }
}

fn check_topics(topics: &[&str]) -> Result<(), OpenError> {
    if topics.is_empty() {
        return Err(OpenError::client("there is no topic to subscribe to"));
    }
    for topic in topics {
        let is_pattern = topic.starts_with('^') && !topic.contains('\0');
        if !is_pattern {
            check_topic(topic)?;
        }
    }
    Ok(())
}

impl Spout for KafkaSpout {
    type Out = Record<'static>;
    type Id = RecordId;

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        match &mut self.0 {
            Source::Group(group) => group.next(out),
            Source::Checkpointed(source) => source.next(|record| out.emit(record)),
        }
    }

    fn ack(&mut self, id: RecordId, _: &mut SpoutOutput<Self>) -> Result {
        if let Source::Group(group) = &mut self.0 {
            group.ack(id);
        }
        Ok(())
    }

    fn fail(&mut self, id: RecordId, why: Failure, out: &mut SpoutOutput<Self>) -> Result {
        if let Source::Group(group) = &mut self.0 {
            group.fail(id, why, out);
        }
        Ok(())
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(match &self.0 {
            Source::Group(_) => None,
            Source::Checkpointed(source) => Some(source.save()?),
        })
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        match &mut self.0 {
            Source::Group(_) => {
                Err("a Kafka spout takes saved state only in a run with checkpoints".into())
            }
            Source::Checkpointed(source) => source.restore(state),
        }
    }

    fn can_rescale(&self) -> bool {
        true
    }

    fn prepare_checkpoint(&mut self, checkpoint: u64) -> Result {
        if let Source::Checkpointed(source) = &mut self.0 {
            source.prepare_checkpoint(checkpoint)?;
        }
        Ok(())
    }

    fn commit_checkpoint(&mut self, checkpoint: u64) -> Result {
        if let Source::Checkpointed(source) = &mut self.0 {
            source.commit_checkpoint(checkpoint);
        }
        Ok(())
    }

    fn close(&mut self) -> Result {
        match &mut self.0 {
            Source::Group(group) => group.close(),
            Source::Checkpointed(source) => source.close(),
        }
        Ok(())
    }
}

impl fmt::Debug for KafkaSpout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unresolved = match &self.0 {
            Source::Group(group) => group.records.unresolved() + group.letters.unresolved(),
            Source::Checkpointed(_) => 0,
        };
        f.debug_struct("KafkaSpout").field("unresolved", &unresolved).finish_non_exhaustive()
    }
}

impl GroupSource {
    fn open(config: &ClientConfig, topics: &[&str], task: &Context) -> Result<Self, OpenError> {
        let logger = Arc::new(Logger::new(task));
        let open = Arc::new(());
        let consumer = ConsumerThread::join(config, topics, logger.clone(), Arc::downgrade(&open))
            .map_err(OpenError::kafka)?;
        let (feeder, feed) = spouts::feed(RECORDS_AHEAD);
        let (leaving, left) = mpsc::channel();
        let fetched = feed.open(task).map_err(OpenError::client)?;
        let run = move || {
            consumer.run(feeder);
            drop(leaving);
        };
        thread::Builder::new()
            .name("eyewall-kafka".into())
            .spawn(run)
            .map_err(OpenError::client)?;
        Ok(Self {
            fetched,
            records: Replay::new().attempts(u32::MAX),
            letters: Replay::new().attempts(u32::MAX),
            number: 0,
            letters_port: None,
            logger,
            open: Some(open),
            left,
        })
    }

    fn replay(&mut self, is_letter: bool) -> &mut Replay<Fetched> {
        if is_letter { &mut self.letters } else { &mut self.records }
    }

    /// Emits a record or a dead letter for the first time.
    fn add(&mut self, fetched: Fetched, is_letter: bool, out: &mut SpoutOutput<KafkaSpout>) {
        let id = RecordId { number: self.number, is_letter };
        let port = self.letters_port;
        self.number += 1;
        emit(id, self.replay(is_letter).add(id.number, fetched), port, out);
    }

    /// Emits one replay that is due, or drops it if its partition was revoked. Returns false if
    /// none is due.
    fn replay_due(&mut self, is_letter: bool, out: &mut SpoutOutput<KafkaSpout>) -> bool {
        let replay = if is_letter { &mut self.letters } else { &mut self.records };
        let Some((number, fetched)) = replay.due() else { return false };
        if fetched.is_revoked() {
            replay.ack(number);
        } else {
            let what = if is_letter { "dead letter" } else { "record" };
            self.logger.warn(what, format_args!("replaying the {what} of {fetched}"));
            emit(RecordId { number, is_letter }, fetched, self.letters_port, out);
        }
        true
    }

    fn next(&mut self, out: &mut SpoutOutput<KafkaSpout>) -> Result<Next> {
        if self.replay_due(true, out) || self.replay_due(false, out) {
            return Ok(Next::Emitted);
        }
        let mut next = Next::Idle;
        let mut new = None;
        if !self.records.is_full() && !self.letters.is_full() {
            next = self.fetched.poll(|fetched| new = Some(fetched))?;
        }
        if let Some(fetched) = new.filter(|fetched| !fetched.is_revoked()) {
            self.add(fetched, false, out);
        }
        Ok(self.letters.or(self.records.or(next)))
    }

    fn ack(&mut self, id: RecordId) {
        if let Some(fetched) = self.replay(id.is_letter).ack(id.number) {
            fetched.ack();
        }
    }

    fn fail(&mut self, id: RecordId, why: Failure, out: &mut SpoutOutput<KafkaSpout>) {
        if let Err(GivenUp { message, attempts, .. }) =
            self.replay(id.is_letter).fail(id.number, why)
            && !message.is_revoked()
        {
            let reason = format_args!("after {attempts} attempts; the last time {why}");
            self.logger.warn("given up", format_args!("gave up on {message} {reason}"));
            self.add(message, true, out);
        }
    }

    fn close(&mut self) {
        self.open = None;
        if self.left.recv_timeout(CLOSE_TIMEOUT) == Err(RecvTimeoutError::Timeout) {
            let outcome = "the broker has not taken the last commit, so records may be read again";
            self.logger.warn("close", outcome);
        }
    }
}

fn emit(
    id: RecordId,
    fetched: &Fetched,
    letters: Option<Port<Record<'static>>>,
    out: &mut SpoutOutput<KafkaSpout>,
) {
    out.track(id, |out| match letters.filter(|_| id.is_letter) {
        Some(port) => out.to(port).emit(fetched.record()),
        None => out.emit(fetched.record()),
    });
}
