//! What every reliable spout needs: replays with back-off, giving up, and a safe position.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
    time::{Duration, Instant},
};

use crate::{Failure, Next};

/// The most messages that may wait for their replay before the spout should stop reading.
const MAX_WAITING: usize = 16_384;

/// Keeps a spout's messages until they are acked, and says when to replay those that fail.
///
/// Each message has a position, such as an offset in a log, which serves as its message id.
/// Positions must rise, and may have gaps.
///
/// ```
/// use eyewall_runtime::{spouts::Replay, *};
///
/// struct Orders {
///     log: Vec<String>,
///     next: u64,
///     replay: Replay<String>,
/// }
///
/// impl Spout for Orders {
///     type Out = str;
///     type Id = u64;
///
///     fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
///         if let Some((position, order)) = self.replay.due() {
///             out.emit_tracked(position, order);
///         } else if self.replay.is_full() {
///             return Ok(self.replay.or(Next::Idle));
///         } else if let Some(order) = self.log.get(self.next as usize) {
///             out.emit_tracked(self.next, self.replay.add(self.next, order.clone()));
///             self.next += 1;
///         } else {
///             return Ok(self.replay.or(Next::Finished));
///         }
///         Ok(Next::Emitted)
///     }
///
///     fn ack(&mut self, position: u64, _: &mut SpoutOutput<Self>) -> Result {
///         self.replay.ack(position);
///         Ok(())
///     }
///
///     fn fail(&mut self, position: u64, why: Failure, _: &mut SpoutOutput<Self>) -> Result {
///         Ok(self.replay.fail(position, why)?)
///     }
///
///     fn save(&self) -> Result<Option<Vec<u8>>> {
///         Ok(Some(self.replay.resume_at(self.next).to_le_bytes().into()))
///     }
///
///     fn restore(&mut self, state: &[u8]) -> Result {
///         self.next = u64::from_le_bytes(state.try_into()?);
///         Ok(())
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Replay<M> {
    /// Sorted by position. The first entry is always unresolved.
    entries: VecDeque<Entry<M>>,
    unresolved: usize,
    /// When each failed message is due for its replay, and its position.
    waiting: BinaryHeap<Reverse<(Instant, u64)>>,
    /// One past the last position.
    end: Option<u64>,
    attempts: u32,
    first_backoff: Duration,
    longest_backoff: Duration,
}

#[derive(Debug)]
struct Entry<M> {
    position: u64,
    /// `None` once it is resolved.
    message: Option<M>,
    failures: u32,
}

/// A message that has failed too often. It counts as resolved, and is the caller's to deal with.
#[derive(Debug, thiserror::Error)]
#[error("gave up on the message at {position} after {attempts} attempts; the last time {why}")]
#[non_exhaustive]
pub struct GivenUp<M> {
    /// Its position.
    pub position: u64,
    /// The message.
    pub message: M,
    /// How often it failed.
    pub attempts: u32,
    /// Why it failed last.
    pub why: Failure,
}

impl<M> Default for Replay<M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M> Replay<M> {
    /// Tries each message 10 times, with a back-off that doubles from 10 ms up to 5 s.
    pub fn new() -> Self {
        Self {
            entries: VecDeque::new(),
            unresolved: 0,
            waiting: BinaryHeap::new(),
            end: None,
            attempts: 10,
            first_backoff: Duration::from_millis(10),
            longest_backoff: Duration::from_secs(5),
        }
    }

    /// How often a message may fail before it is given up. A worker's death does not count.
    #[must_use]
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// Sets the wait before the first replay, which doubles with each failure up to `longest`.
    #[must_use]
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        let longest_backoff = longest.min(Duration::from_secs(u32::MAX.into()));
        Self { first_backoff: first, longest_backoff, ..self }
    }

    /// Keeps a new message, and returns a reference to it for its first emit.
    ///
    /// # Panics
    ///
    /// If `position` is not past all earlier ones, or is `u64::MAX`.
    #[inline]
    pub fn add(&mut self, position: u64, message: M) -> &M {
        assert!(
            self.end <= Some(position) && position < u64::MAX,
            "position {position} does not rise"
        );
        self.end = Some(position + 1);
        self.unresolved += 1;
        self.entries
            .push_back_mut(Entry { position, message: None, failures: 0 })
            .message
            .insert(message)
    }

    /// Resolves a message and returns it, or returns `None` if it was already resolved.
    #[inline]
    pub fn ack(&mut self, position: u64) -> Option<M> {
        let message = self.entry(position)?.message.take()?;
        self.unresolved -= 1;
        while self.entries.pop_front_if(|entry| entry.message.is_none()).is_some() {}
        // One slow message must not pin the entries of all that came after it.
        if self.entries.len() > 4 * self.unresolved + MAX_WAITING {
            self.entries.retain(|entry| entry.message.is_some());
        }
        Some(message)
    }

    /// Schedules a message's replay.
    ///
    /// # Errors
    ///
    /// If that was its last attempt.
    pub fn fail(&mut self, position: u64, why: Failure) -> Result<(), GivenUp<M>> {
        let Some(entry) = self.entry(position).filter(|entry| entry.message.is_some()) else {
            return Ok(());
        };
        let mut backoff = Duration::ZERO;
        if why != Failure::WorkerDied {
            entry.failures = entry.failures.saturating_add(1);
            let attempts = entry.failures;
            if attempts >= self.attempts {
                return match self.ack(position) {
                    Some(message) => Err(GivenUp { position, message, attempts, why }),
                    None => Ok(()),
                };
            }
            backoff = self.first_backoff.saturating_mul(2u32.saturating_pow(attempts - 1));
        }
        self.waiting.push(Reverse((Instant::now() + backoff.min(self.longest_backoff), position)));
        Ok(())
    }

    /// Returns a message whose back-off is over. Emit it again, with its position as its id.
    #[inline]
    pub fn due(&mut self) -> Option<(u64, &M)> {
        while self.waiting.peek().is_some_and(|Reverse((at, _))| *at <= Instant::now()) {
            let Reverse((_, position)) = self.waiting.pop()?;
            if let Some(index) = self.index(position).filter(|&i| self.entries[i].message.is_some())
            {
                return Some((position, self.entries[index].message.as_ref()?));
            }
        }
        None
    }

    /// Returns what `next` should return when it has nothing new. That is `otherwise`, unless the spout
    /// must be called sooner for a replay.
    pub fn or(&self, otherwise: Next) -> Next {
        let Some(Reverse((at, _))) = self.waiting.peek() else { return otherwise };
        let left = at.saturating_duration_since(Instant::now());
        match otherwise {
            Next::Emitted => Next::Emitted,
            Next::IdleFor(delay) => Next::IdleFor(delay.min(left)),
            Next::Idle | Next::Finished => Next::IdleFor(left),
        }
    }

    /// Whether so many messages await their replay (16,384) that no new one should be read.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.waiting.len() >= MAX_WAITING
    }

    /// How many messages are neither acked nor given up.
    pub fn unresolved(&self) -> usize {
        self.unresolved
    }

    /// The position to resume from: that of the first message that is neither acked nor given up.
    /// If there is none it is `next`, the position of the next message that the spout would read.
    pub fn resume_at(&self, next: u64) -> u64 {
        self.entries.front().map_or(next, |entry| entry.position)
    }

    /// Returns the messages that are neither acked nor given up, in the order of their positions.
    pub(super) fn messages(&self) -> impl Iterator<Item = &M> {
        self.entries.iter().filter_map(|entry| entry.message.as_ref())
    }

    #[inline]
    fn index(&self, position: u64) -> Option<usize> {
        // The guess is right whenever the positions have no gaps.
        let guess = position.checked_sub(self.entries.front()?.position)? as usize;
        if self.entries.get(guess).is_some_and(|entry| entry.position == position) {
            return Some(guess);
        }
        self.entries.binary_search_by_key(&position, |entry| entry.position).ok()
    }

    #[inline]
    fn entry(&mut self, position: u64) -> Option<&mut Entry<M>> {
        self.index(position).map(|index| &mut self.entries[index])
    }
}
