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

use super::{
    OpenError, Record,
    consumer::ConsumerThread,
    logger::Logger,
    offsets::Fetched,
    properties::{check_topic, consumer_config},
};

/// How many records the consumer thread may queue for the spout, besides what librdkafka prefetches.
const RECORDS_AHEAD: usize = 256;
/// How long `close` waits for the last commit.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// Emits each record of some topics at least once. Its tasks share the partitions out through a
/// consumer group, which they stay in while the topology is backed up or deactivated.
///
/// An offset is committed once its record and all before it in the partition are acked. A record
/// that fails is [replayed](Replay), without end unless there are
/// [dead letters](Self::dead_letters). When a partition is taken away, its records that are not yet
/// acked are left to its next owner.
///
/// All its state is in Kafka, so declare it [replaceable](eyewall_runtime::Declarer::replaceable).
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
pub struct KafkaSpout {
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
    /// stay on, `enable.auto.offset.store` must stay off, and `auto.commit.interval.ms` cannot be 0.
    pub fn open(
        properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        topics: impl IntoIterator<Item: AsRef<str>>,
        task: &Context,
    ) -> Result<Self, OpenError> {
        let config = consumer_config(properties, task)?;
        let topics: Vec<_> = topics.into_iter().collect();
        let topics: Vec<&str> = topics.iter().map(AsRef::as_ref).collect();
        if topics.is_empty() {
            return Err(OpenError::client("there is no topic to subscribe to"));
        }
        for topic in &topics {
            let is_pattern = topic.starts_with('^') && !topic.contains('\0');
            if !is_pattern {
                check_topic(topic)?;
            }
        }

        let logger = Arc::new(Logger::new(task));
        let open = Arc::new(());
        let consumer =
            ConsumerThread::join(&config, &topics, logger.clone(), Arc::downgrade(&open))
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

    /// Gives a record up when it has failed `attempts` times, and emits it on `port`, which must be
    /// [declared](eyewall_runtime::Declarer::port). It is tracked there too, and replayed without
    /// end: its offset is committed only when the dead letter is acked.
    #[must_use]
    pub fn dead_letters(self, port: Port<Record<'static>>, attempts: u32) -> Self {
        Self { records: self.records.attempts(attempts), letters_port: Some(port), ..self }
    }

    /// Sets the wait before a record's first replay, which doubles with each failure up to
    /// `longest`. The defaults are 10 ms and 5 s.
    #[must_use]
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        let records = self.records.backoff(first, longest);
        let letters = self.letters.backoff(first, longest);
        Self { records, letters, ..self }
    }

    fn replay(&mut self, is_letter: bool) -> &mut Replay<Fetched> {
        if is_letter { &mut self.letters } else { &mut self.records }
    }

    /// Emits a record or a dead letter for the first time.
    fn add(&mut self, fetched: Fetched, is_letter: bool, out: &mut SpoutOutput<Self>) {
        let id = RecordId { number: self.number, is_letter };
        let port = self.letters_port;
        self.number += 1;
        emit(id, self.replay(is_letter).add(id.number, fetched), port, out);
    }

    /// Emits one replay that is due, or drops it if its partition was revoked. Returns false if
    /// none is due.
    fn replay_due(&mut self, is_letter: bool, out: &mut SpoutOutput<Self>) -> bool {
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

impl Spout for KafkaSpout {
    type Out = Record<'static>;
    type Id = RecordId;

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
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

    fn ack(&mut self, id: RecordId, _: &mut SpoutOutput<Self>) -> Result {
        if let Some(fetched) = self.replay(id.is_letter).ack(id.number) {
            fetched.ack();
        }
        Ok(())
    }

    fn fail(&mut self, id: RecordId, why: Failure, out: &mut SpoutOutput<Self>) -> Result {
        if let Err(GivenUp { message, attempts, .. }) =
            self.replay(id.is_letter).fail(id.number, why)
            && !message.is_revoked()
        {
            let reason = format_args!("after {attempts} attempts; the last time {why}");
            self.logger.warn("given up", format_args!("gave up on {message} {reason}"));
            self.add(message, true, out);
        }
        Ok(())
    }

    fn close(&mut self) -> Result {
        self.open = None;
        if self.left.recv_timeout(CLOSE_TIMEOUT) == Err(RecvTimeoutError::Timeout) {
            let outcome = "the broker has not taken the last commit, so records may be read again";
            self.logger.warn("close", outcome);
        }
        Ok(())
    }
}

impl fmt::Debug for KafkaSpout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unresolved = self.records.unresolved() + self.letters.unresolved();
        f.debug_struct("KafkaSpout").field("unresolved", &unresolved).finish_non_exhaustive()
    }
}
