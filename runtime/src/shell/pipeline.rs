//! Decides how many tuples a bolt's child is given ahead.
//!
//! Tuples go in batches. Each ends with a heartbeat, whose `sync` says that the child has been through
//! the batch, whether or not it acks. A batch is sized to take the child some milliseconds. So a fast
//! child always has work, and a slow one has only a few tuples that could time out in its queue.

use std::{
    collections::VecDeque,
    io::Write,
    time::{Duration, Instant},
};

use super::{framing::END, outbox::Outbox};

/// The child works on one batch while the answer to the other is on its way.
const BATCHES_AHEAD: usize = 2;
const MAX_BATCH_TUPLES: usize = 4096;
const MAX_BATCH_BYTES: usize = 256 << 10;
/// A full batch that takes less than this is doubled, and one that takes four times as long shrinks.
const BATCH_TIME: Duration = Duration::from_millis(8);

struct Batch {
    /// How many of its tuples a drain must wait for.
    tuples: usize,
    first_id: Option<u64>,
    /// Where its heartbeat begins in the child's input.
    heartbeat_at: u64,
    is_tick: bool,
    sent_at: Instant,
}

pub(super) struct Pipeline {
    /// The messages of the next batch.
    queued: Vec<u8>,
    queued_tuples: usize,
    first_queued_id: Option<u64>,
    batch_tuples: usize,
    /// The batches that have been sent and not answered, oldest first.
    sent: VecDeque<Batch>,
    answered_at: Instant,
}

impl Pipeline {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            queued: Vec::new(),
            queued_tuples: 0,
            first_queued_id: None,
            batch_tuples: 1,
            sent: VecDeque::new(),
            answered_at: now,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.queued_tuples >= self.batch_tuples || self.queued.len() >= MAX_BATCH_BYTES
    }

    pub(super) fn awaits_answer(&self) -> bool {
        !self.sent.is_empty()
    }

    pub(super) fn awaits_tick(&self) -> bool {
        self.sent.iter().any(|batch| batch.is_tick)
    }

    /// Returns how many tuples the child has yet to go through.
    pub(super) fn backlog(&self) -> usize {
        self.queued_tuples + self.sent.iter().map(|batch| batch.tuples).sum::<usize>()
    }

    /// Returns the id of the first tuple that the child has yet to go through.
    pub(super) fn oldest_id(&self) -> Option<u64> {
        self.sent.iter().find_map(|batch| batch.first_id).or(self.first_queued_id)
    }

    pub(super) fn idle_for(&self, now: Instant) -> Duration {
        if self.awaits_answer() { Duration::ZERO } else { now - self.answered_at }
    }

    /// Adds a tuple to the next batch. `source` is the JSON of its `comp` and `stream`.
    pub(super) fn push(&mut self, id: u64, source: &str, task: i64, values: &str) {
        write_tuple(&mut self.queued, id, source, task, values);
        self.queued_tuples += 1;
        self.first_queued_id.get_or_insert(id);
    }

    pub(super) fn has_queued_tuples(&self) -> bool {
        self.queued_tuples > 0
    }

    pub(super) fn can_send_batch(&self) -> bool {
        self.has_queued_tuples() && self.sent.len() < BATCHES_AHEAD
    }

    /// Moves the next batch to the outbox, even if it is empty. `id` is that of its heartbeat.
    pub(super) fn send_batch(&mut self, id: u64, now: Instant, outbox: &mut Outbox) {
        outbox.bytes.append(&mut self.queued);
        self.sent.push_back(Batch {
            tuples: std::mem::take(&mut self.queued_tuples),
            first_id: self.first_queued_id.take(),
            heartbeat_at: outbox.position(),
            is_tick: false,
            sent_at: now,
        });
        write_heartbeat(&mut outbox.bytes, id);
    }

    /// Puts a tick and a heartbeat in the outbox, ahead of the next batch.
    pub(super) fn send_tick(&mut self, tick: Tick, now: Instant, outbox: &mut Outbox) {
        let values = format!("[{}]", tick.period.as_secs_f64());
        write_tuple(
            &mut outbox.bytes,
            tick.id,
            r#""comp":"__system","stream":"__tick""#,
            -1,
            &values,
        );
        self.sent.push_back(Batch {
            tuples: tick.is_awaited.into(),
            first_id: None,
            heartbeat_at: outbox.position(),
            is_tick: true,
            sent_at: now,
        });
        write_heartbeat(&mut outbox.bytes, tick.heartbeat_id);
    }

    /// A child may also send a `sync` unasked, as pystorm does after each exception. So one counts
    /// only if the oldest heartbeat is among the `total_read` bytes that the child has read. A batch
    /// can then end early only once it has left the pipe, and no tuples pile up there.
    pub(super) fn handle_sync(&mut self, total_read: u64, now: Instant) {
        if self.sent.front().is_none_or(|batch| batch.heartbeat_at >= total_read) {
            return;
        }
        let Some(batch) = self.sent.pop_front() else { return };
        let taken = now.saturating_duration_since(batch.sent_at.max(self.answered_at));
        self.answered_at = now;
        if batch.is_tick || batch.tuples == 0 {
            return;
        }
        if taken > 4 * BATCH_TIME {
            let fitting = batch.tuples as f64 * (2 * BATCH_TIME).div_duration_f64(taken);
            self.batch_tuples = (fitting as usize).clamp(1, self.batch_tuples);
        } else if taken < BATCH_TIME && batch.tuples >= self.batch_tuples {
            self.batch_tuples = MAX_BATCH_TUPLES.min(2 * self.batch_tuples);
        }
    }
}

pub(super) struct Tick {
    pub(super) id: u64,
    pub(super) heartbeat_id: u64,
    pub(super) period: Duration,
    /// True if a drain waits for the child to get through it.
    pub(super) is_awaited: bool,
}

fn write_heartbeat(messages: &mut Vec<u8>, id: u64) {
    write_tuple(messages, id, r#""comp":null,"stream":"__heartbeat""#, -1, "[]");
}

fn write_tuple(messages: &mut Vec<u8>, id: u64, source: &str, task: i64, values: &str) {
    // Writing to memory cannot fail.
    let _ = write!(messages, r#"{{"id":"{id}",{source},"task":{task},"tuple":{values}}}"#);
    messages.extend_from_slice(END);
}

#[test]
fn a_fast_child_is_given_thousands_of_tuples_ahead_and_a_slow_one_three() {
    let mut now = Instant::now();
    let mut pipeline = Pipeline::new(now);
    let mut backlog_at = |time_for_a_tuple: Duration| {
        for _ in 0..40 {
            now += time_for_a_tuple * pipeline.sent.front().map_or(0, |batch| batch.tuples as u32);
            pipeline.handle_sync(u64::MAX, now);
            while !pipeline.is_full() || pipeline.can_send_batch() {
                match pipeline.is_full() {
                    true => pipeline.send_batch(0, now, &mut Outbox::default()),
                    false => pipeline.push(0, "", 1, "[]"),
                }
            }
        }
        pipeline.backlog()
    };
    assert_eq!(backlog_at(Duration::from_micros(10)), 3 * 1024);
    assert_eq!(backlog_at(Duration::from_secs(1)), 3);
}
