//! The side that has the jobs.

use std::{
    collections::VecDeque,
    fmt,
    net::SocketAddr,
    time::{Duration, Instant},
};

use eyewall_ring::{Gone, Interest, lane::SendError};

use super::{
    assignments::{Assignments, Orphan},
    format::{FINISHED, MAX_ROOM},
};
use crate::{
    Error,
    session::{Builder, Multiplexer, SessionId, Step},
    settings::Pattern,
};

/// While many jobs are unfinished, a send that finds room need not look for the workers' news. For
/// each so many unfinished jobs, one more send in a row skips that look. The news is then late by a
/// small part of the time that the workers need for the jobs that they have.
const JOBS_FOR_A_SKIP: usize = 256;
const MAX_SKIPS: usize = 64;

/// Gives jobs to the [`Worker`](super::Worker)s that connect to it, in turn among those with room.
///
/// It learns what workers have done, and passes on what they left, only during its own calls. So when
/// there is nothing more to send, call [`drain`](Self::drain) or [`close`](Self::close). A worker that
/// dies keeps its jobs until its [session has expired](Builder::session_timeout). The [module](super)
/// has an example.
#[derive(Debug)]
pub struct Distributor {
    sessions: Multiplexer,
    /// Each worker is at the index of its session.
    workers: Vec<Option<WorkerState>>,
    /// The indices of the workers that have fewer jobs than room, in the order of their turns.
    with_room: VecDeque<usize>,
    /// These go out before any new job is taken, which bounds them.
    orphans: VecDeque<Orphan>,
    unfinished: usize,
    /// How many more sends may go without a look for news.
    skips_left: usize,
}

#[derive(Debug)]
struct WorkerState {
    session: SessionId,
    /// This is 0 until the worker has said what it is.
    room: usize,
    jobs: Assignments,
}

impl Distributor {
    /// Listens on `address`, as [`Listener::bind`](crate::session::Listener::bind) does.
    ///
    /// # Errors
    ///
    /// Those of that function.
    pub fn bind(address: impl fmt::Display) -> Result<Self, Error> {
        Self::bind_with(address, Builder::new())
    }

    /// Like [`bind`](Self::bind), with settings.
    ///
    /// # Errors
    ///
    /// Those of [`bind`](Self::bind).
    pub fn bind_with(address: impl fmt::Display, settings: Builder) -> Result<Self, Error> {
        let interest = Interest::DATA | Interest::SPACE;
        Ok(Self {
            sessions: Multiplexer::bind(address, settings.pattern(Pattern::Work), interest)?,
            workers: Vec::new(),
            with_room: VecDeque::new(),
            orphans: VecDeque::new(),
            unfinished: 0,
            skips_left: 0,
        })
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.sessions.listener.local_addr()
    }

    /// How many jobs were sent and are not known to be finished.
    pub fn unfinished(&self) -> usize {
        self.unfinished
    }

    /// Gives `job` to a worker, if one has room now.
    ///
    /// # Errors
    ///
    /// [`SendError::Full`], and those of [`send`](Self::send).
    #[inline]
    pub fn try_send(&mut self, job: &[u8]) -> Result<(), SendError> {
        self.poll_send(job).unwrap_or(Err(SendError::Full))
    }

    /// Gives `job` to a worker, waiting until one has room.
    ///
    /// # Errors
    ///
    /// [`SendError::TooLarge`] for more than half of the [capacity](Builder::capacity) less 8 bytes,
    /// and [`SendError::Gone`] if the kernel has failed the engine.
    #[inline]
    pub fn send(&mut self, job: &[u8]) -> Result<(), SendError> {
        self.send_timeout(job, Duration::MAX)
    }

    /// Like [`send`](Self::send), but gives up after `timeout`, having sent nothing.
    ///
    /// # Errors
    ///
    /// [`SendError::TimedOut`], and those of [`send`](Self::send).
    #[inline]
    pub fn send_timeout(&mut self, job: &[u8], timeout: Duration) -> Result<(), SendError> {
        let sent = self.poll_send(job).or_else(|| {
            let deadline = Instant::now().checked_add(timeout);
            self.sessions.waiter().wait(deadline, || self.poll_send(job))
        });
        sent.unwrap_or(Err(SendError::TimedOut))
    }

    /// Like [`send`](Self::send), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has not sent the job.
    ///
    /// # Errors
    ///
    /// Those of [`send`](Self::send).
    pub async fn send_async(&mut self, job: &[u8]) -> Result<(), SendError> {
        self.sessions.waiter().wait_async(|| self.poll_send(job)).await
    }

    /// Waits until every job is finished, but no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::Unfinished`], after which the jobs are still kept, or [`Error::Stopped`].
    pub fn drain(&mut self, timeout: Duration) -> Result<(), Error> {
        let deadline = Instant::now().checked_add(timeout);
        let drained = self.sessions.waiter().wait(deadline, || self.poll_drained());
        drained.unwrap_or(Err(Error::Unfinished { jobs: self.unfinished }))
    }

    /// Like [`drain`](Self::drain), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel loses no job.
    ///
    /// # Errors
    ///
    /// Those of [`drain`](Self::drain).
    pub async fn drain_async(&mut self, timeout: Duration) -> Result<(), Error> {
        let started = Instant::now();
        self.sessions.ring_after(timeout);
        let waiter = self.sessions.waiter();
        let poll = || {
            self.poll_drained().or_else(|| {
                (started.elapsed() >= timeout)
                    .then_some(Err(Error::Unfinished { jobs: self.unfinished }))
            })
        };
        waiter.wait_async(poll).await
    }

    /// Waits until every job is finished, and then tells the workers that there will be no more.
    /// It does not wait for a worker that has no connection, and it is no error if one cannot be told.
    ///
    /// # Errors
    ///
    /// Those of [`drain`](Self::drain), and then the unfinished jobs are given up. To keep them, call
    /// `drain` first and [`into_unfinished`](Self::into_unfinished) if it fails.
    pub fn close(mut self, timeout: Duration) -> Result<(), Error> {
        let started = Instant::now();
        self.drain(timeout)?;
        ignore_absent_workers(self.sessions.close(timeout.saturating_sub(started.elapsed())))
    }

    /// Like [`close`](Self::close), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel drops the distributor, which gives up the unfinished jobs.
    ///
    /// # Errors
    ///
    /// Those of [`close`](Self::close).
    pub async fn close_async(mut self, timeout: Duration) -> Result<(), Error> {
        let started = Instant::now();
        self.drain_async(timeout).await?;
        let time_left = timeout.saturating_sub(started.elapsed());
        ignore_absent_workers(self.sessions.close_async(time_left).await)
    }

    /// Stops at once, and returns the jobs that are not known to be finished.
    pub fn into_unfinished(mut self) -> Vec<Vec<u8>> {
        // If the engine has stopped, there is no news to take in.
        let _ = self.update();
        let assigned = self.workers.into_iter().flatten().flat_map(|it| it.jobs.into_orphans());
        self.orphans.into_iter().chain(assigned).map(|orphan| orphan.bytes).collect()
    }

    #[inline]
    fn poll_send(&mut self, job: &[u8]) -> Option<Result<(), SendError>> {
        let limit = self.sessions.capacity / 2 - 8;
        if job.len() > limit {
            return Some(Err(SendError::TooLarge { len: job.len(), limit }));
        }
        if self.skips_left > 0 && self.assign(job, 0) {
            self.skips_left -= 1;
        } else {
            if let Err(gone) = self.update() {
                return Some(Err(SendError::Gone(gone)));
            }
            if !self.orphans.is_empty() || !self.assign(job, 0) {
                return None;
            }
            self.skips_left = (self.unfinished / JOBS_FOR_A_SKIP).min(MAX_SKIPS);
        }
        self.unfinished += 1;
        Some(Ok(()))
    }

    fn poll_drained(&mut self) -> Option<Result<(), Error>> {
        match self.update() {
            Ok(()) => (self.unfinished == 0).then_some(Ok(())),
            Err(_) => Some(Err(Error::Stopped)),
        }
    }

    /// Takes in the workers' news, and passes on the jobs that have lost their worker.
    fn update(&mut self) -> Result<(), Gone> {
        self.skips_left = 0;
        while let Some(step) = self.sessions.step() {
            match step {
                Step::Message(session) => self.read_messages(session),
                Step::Opened(session) => self.add_worker(session),
                Step::Ended(session, _) => self.remove_worker(session),
                Step::Stopped => return Err(Gone::Died),
            }
        }
        while let Some(orphan) = self.orphans.pop_front() {
            if !self.assign(&orphan.bytes, orphan.attempts) {
                self.orphans.push_front(orphan);
                break;
            }
        }
        Ok(())
    }

    /// Reads one batch of a worker's messages.
    fn read_messages(&mut self, session: SessionId) {
        let worker = self.workers[session.index].as_mut().expect("each session has a worker");
        let had_room = worker.jobs.len() < worker.room;
        let mut finished = 0;
        let is_allowed = self.sessions.take_tags(session).all(|tag| {
            if tag == FINISHED && finished < worker.jobs.len() {
                finished += 1;
            } else if worker.room == 0 && (1..=MAX_ROOM).contains(&tag) {
                worker.room = tag as usize;
            } else {
                return false;
            }
            true
        });
        worker.jobs.finish_oldest(finished);
        self.unfinished -= finished;
        if !is_allowed {
            self.sessions.expel(session, "a message that a worker may not send");
            self.remove_worker(session);
        } else if !had_room && worker.jobs.len() < worker.room {
            self.with_room.push_back(session.index);
        }
    }

    #[cold]
    fn add_worker(&mut self, session: SessionId) {
        self.sessions.set_best_effort(session);
        if self.workers.len() <= session.index {
            self.workers.resize_with(session.index + 1, || None);
        }
        self.workers[session.index] =
            Some(WorkerState { session, room: 0, jobs: Assignments::default() });
    }

    #[cold]
    fn remove_worker(&mut self, session: SessionId) {
        self.with_room.retain(|&index| index != session.index);
        if let Some(worker) = self.workers[session.index].take() {
            self.orphans.extend(worker.jobs.into_orphans());
        }
    }

    /// Gives a job to the next worker that has room for it, and returns whether there was one.
    #[inline]
    fn assign(&mut self, job: &[u8], earlier_attempts: u32) -> bool {
        let capacity = self.sessions.capacity;
        for _ in 0..self.with_room.len() {
            let Some(index) = self.with_room.pop_front() else { break };
            let worker = self.workers[index].as_mut().expect("a worker with room is present");
            let writer = &mut self.sessions.outlet(worker.session).writer;
            let mut is_assigned = false;
            if worker.jobs.bytes() + job.len() <= capacity
                && writer.check_reader().is_ok()
                && let Ok(mut slot) = writer.try_reserve(job.len())
            {
                slot.copy_from_slice(job);
                slot.set_tag(earlier_attempts);
                // A job that waits behind many others can go with a batch, which is sent within a nap.
                if self.skips_left > 0 && worker.jobs.len() >= JOBS_FOR_A_SKIP {
                    slot.commit();
                } else {
                    slot.publish();
                }
                worker.jobs.push(job, earlier_attempts);
                is_assigned = true;
            }
            if worker.jobs.len() < worker.room {
                self.with_room.push_back(index);
            }
            if is_assigned {
                return true;
            }
        }
        false
    }
}

/// Once every job is finished, a worker that does not answer the close has missed nothing.
fn ignore_absent_workers(closed: Result<(), Error>) -> Result<(), Error> {
    match closed {
        Err(Error::TimedOut { .. }) => Ok(()),
        other => other,
    }
}
