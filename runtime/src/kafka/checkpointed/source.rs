//! The task's side: what it emits, and its part in checkpoints.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    thread,
    time::Duration,
};

use eyewall_runtime::{Context, Next, Result};
use rdkafka::{
    consumer::{BaseConsumer, Consumer},
    types::RDKafkaErrorCode,
};

use super::{
    super::{
        OpenError, Record,
        client::{CLOSE_TIMEOUT, ErrorContext, with_record},
        logger::Logger,
        properties::CheckpointedConfig,
    },
    position::{Offsets, Position, from_list, to_list},
    requests::RequestThread,
    subscription::Subscription,
};

/// How often an idle task polls. librdkafka wakes it only when its queue was empty, and an event
/// such as a report of statistics ends a poll although more is queued.
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The time-out of a request that only serves to explain an error.
const DIAGNOSIS_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct CheckpointedSource {
    consumer: Arc<BaseConsumer<ErrorContext>>,
    subscription: Subscription,
    /// Where the task began to read each partition. The consumer knows how far it has come since.
    starts: Position,
    is_restored: bool,
    /// The number and the offsets of the last checkpoint, until that is complete.
    prepared: Option<(u64, Offsets)>,
    /// This waits here until the offsets have been restored.
    unstarted: Option<RequestThread>,
    found: Receiver<Result<Position>>,
    completed: Arc<Mutex<Offsets>>,
    /// The thread runs until this is dropped.
    wake_thread: Option<SyncSender<()>>,
    /// Disconnects when the thread has made its last commit.
    thread_ended: Option<Receiver<()>>,
}

impl CheckpointedSource {
    pub(in super::super) fn open(
        config: &CheckpointedConfig,
        topics: &[&str],
        task: &Context,
    ) -> Result<Self, OpenError> {
        let subscription = Subscription::new(topics, task)?;
        let context = ErrorContext::new(Arc::new(Logger::new(task)), task.waker());
        let mut consumer: BaseConsumer<_> =
            config.client.create_with_context(context).map_err(OpenError::kafka)?;
        let waker = task.waker();
        consumer.set_nonempty_callback(move || waker.wake_by_ref());

        let consumer = Arc::new(consumer);
        let completed = Arc::<Mutex<Offsets>>::default();
        let (found_sender, found) = mpsc::sync_channel(topics.len());
        let (wake_thread, woken) = mpsc::sync_channel(1);
        let thread = RequestThread {
            consumer: consumer.clone(),
            subscription: subscription.clone(),
            reset: config.reset,
            refresh_interval: config.refresh_interval,
            found: found_sender,
            task: task.waker(),
            completed: completed.clone(),
            woken,
        };
        Ok(Self {
            consumer,
            subscription,
            starts: Position::default(),
            is_restored: false,
            prepared: None,
            unstarted: Some(thread),
            found,
            completed,
            wake_thread: Some(wake_thread),
            thread_ended: None,
        })
    }

    /// Takes this task's share of what one task has saved.
    pub(crate) fn restore(&mut self, state: &[u8]) -> Result {
        let Position { mut looked_up, mut offsets } = Position::decode(state)?;
        offsets.retain(|(topic, partition), _| self.subscription.owns(topic, *partition));
        self.starts.offsets.extend(offsets);
        // A partition that no old task knew is a new one only if all of them had looked.
        let others =
            if self.is_restored { &self.starts.looked_up } else { &self.subscription.topics };
        looked_up.retain(|topic| others.contains(topic));
        self.starts.looked_up = looked_up;
        self.is_restored = true;
        Ok(())
    }

    fn start(&mut self, requests: RequestThread) -> Result {
        self.assign(&self.starts.offsets)?;
        // The last run may have ended before it could commit these.
        self.commit(self.starts.offsets.clone());
        let known = self.starts.clone();
        let (ending, thread_ended) = mpsc::channel();
        thread::Builder::new().name("eyewall-kafka".into()).spawn(move || {
            requests.run(known);
            drop(ending);
        })?;
        self.thread_ended = Some(thread_ended);
        Ok(())
    }

    fn assign(&self, offsets: &Offsets) -> Result {
        if !offsets.is_empty() {
            self.consumer.incremental_assign(&to_list(offsets)?)?;
            self.consumer.context().logger.info(format_args!("reads {}", describe(offsets)));
        }
        Ok(())
    }

    /// Passes the next record to `emit`, if there is one.
    pub(crate) fn next(&mut self, emit: impl FnOnce(Record<'_>)) -> Result<Next> {
        if let Some(requests) = self.unstarted.take() {
            self.start(requests)?;
        }
        while let Ok(found) = self.found.try_recv() {
            let found = found?;
            self.assign(&found.offsets)?;
            self.starts.add(found);
        }

        let context = self.consumer.context();
        match self.consumer.poll(Duration::ZERO) {
            None => return Ok(Next::IdleFor(IDLE_POLL_INTERVAL)),
            Some(Ok(message)) => with_record(&message, &context.logger, |record| emit(*record)),
            Some(Err(error))
                if error.rdkafka_error_code() == Some(RDKafkaErrorCode::AutoOffsetReset) =>
            {
                return Err(self.explain_missing_offset()?.into());
            }
            // The context has logged it. Unless it is permanent, librdkafka tries again.
            Some(Err(_)) => {
                if let Some(error) = context.permanent_error(self.consumer.client()) {
                    return Err(error.into());
                }
            }
        }
        Ok(Next::Emitted)
    }

    /// Finds the partition that does not have the offset to read next, since librdkafka's error does
    /// not name it.
    fn explain_missing_offset(&self) -> Result<String> {
        let offsets = self.position()?.offsets;
        for ((topic, partition), offset) in &offsets {
            let range = self.consumer.fetch_watermarks(topic, *partition, DIAGNOSIS_TIMEOUT);
            let Ok((earliest, latest)) = range else { break };
            if !(earliest..=latest).contains(offset) {
                return Ok(format!(
                    "it has to read {topic} [{partition}] from offset {offset}, but the broker has \
                     only {earliest} to {latest}; to go on without the missing records, move the \
                     group's offset in that partition, give the spout a new name, and list its old \
                     one in topology.state.discard"
                ));
            }
        }
        Ok(format!("it has to read {}, and the broker lacks one of these", describe(&offsets)))
    }

    /// Returns what is to be emitted next. The consumer's position is past the markers of
    /// transactions too, so their expiry is not taken for a loss of records.
    fn position(&self) -> Result<Position> {
        let mut position = self.starts.clone();
        position.offsets.extend(from_list(&self.consumer.position()?)?);
        Ok(position)
    }

    pub(crate) fn save(&self) -> Result<Vec<u8>> {
        self.position()?.encode()
    }

    pub(crate) fn prepare_checkpoint(&mut self, checkpoint: u64) -> Result {
        self.prepared = Some((checkpoint, self.position()?.offsets));
        Ok(())
    }

    pub(crate) fn commit_checkpoint(&mut self, checkpoint: u64) {
        if let Some((_, offsets)) = self.prepared.take_if(|(number, _)| *number <= checkpoint) {
            self.commit(offsets);
        }
    }

    /// Has the thread commit these to the group, in place of any that it has not come to.
    fn commit(&self, offsets: Offsets) {
        *self.completed.lock().unwrap_or_else(PoisonError::into_inner) = offsets;
        if let Some(wake_thread) = &self.wake_thread {
            // If the channel is full, the thread will wake anyway.
            let _ = wake_thread.try_send(());
        }
    }

    pub(crate) fn close(&mut self) {
        self.wake_thread = None;
        // The thread must not wait for room here.
        while self.found.try_recv().is_ok() {}
        if let Some(thread_ended) = self.thread_ended.take()
            && thread_ended.recv_timeout(CLOSE_TIMEOUT) == Err(RecvTimeoutError::Timeout)
        {
            let outcome = "the broker does not answer, so the group's offsets may be behind the \
                           checkpoint's";
            self.consumer.context().logger.warn("close", outcome);
        }
    }
}

fn describe(offsets: &Offsets) -> String {
    let each = |((topic, partition), offset): (&(String, i32), &i64)| {
        format!("{topic} [{partition}] from offset {offset}")
    };
    offsets.iter().map(each).collect::<Vec<_>>().join(", ")
}
