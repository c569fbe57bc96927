//! The side that does the jobs.

use std::{
    fmt,
    ops::Deref,
    time::{Duration, Instant},
};

use eyewall_ring::{
    Gone,
    lane::{Message, RecvError, SendError, Slot},
};

use super::format::{FINISHED, MAX_ROOM};
use crate::{
    Error,
    session::{Builder, Handle, Session},
    settings::{Pattern, require},
};

/// A worker publishes its receipts in batches of at most this part of its room. The rest of its room
/// keeps it busy meanwhile, and an unfinished batch is sent within a nap.
const BATCHES_IN_ROOM: u32 = 16;

/// Takes jobs from a [`Distributor`](super::Distributor), one after another. When it is dropped or its
/// process dies, its unfinished jobs go to other workers. The [module](super) has an example.
#[derive(Debug)]
pub struct Worker {
    session: Session,
    batch: ReceiptBatch,
}

#[derive(Debug)]
struct ReceiptBatch {
    len: u32,
    limit: u32,
}

/// A job's bytes, borrowed from the lane. If it is dropped without [`finish`](Self::finish), the same
/// worker receives it again at once, with no more [attempts](Self::earlier_attempts) counted. To pass
/// a job on to others, [close](Worker::close) the worker.
#[derive(Debug)]
#[must_use = "a job comes again until it is finished"]
pub struct Job<'a> {
    /// Both are `Some` until the job is finished or dropped.
    message: Option<Message<'a>>,
    /// The room for the news that the job is finished, so that `finish` never waits.
    receipt: Option<Slot<'a>>,
    batch: &'a mut ReceiptBatch,
}

impl Job<'_> {
    /// How many workers had this job before, and left without finishing it. If a job can crash its
    /// worker, finish it without doing it once this is high.
    pub fn earlier_attempts(&self) -> u32 {
        self.message.as_ref().map_or(0, Message::tag)
    }

    /// Tells the distributor that the job is done, which makes room for another.
    #[inline]
    pub fn finish(mut self) {
        self.message = None;
        if let Some(mut receipt) = self.receipt.take() {
            receipt.set_tag(FINISHED);
            self.batch.len += 1;
            if self.batch.len < self.batch.limit {
                receipt.commit();
            } else {
                self.batch.len = 0;
                receipt.publish();
            }
        }
    }
}

impl Deref for Job<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.message.as_deref().unwrap_or_default()
    }
}

impl AsRef<[u8]> for Job<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Job<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(message) = self.message.take() {
            message.keep();
        }
    }
}

impl Worker {
    /// Begins a session with the distributor at `address`, as [`Session::connect`] does.
    ///
    /// The worker is given at most `room` unfinished jobs, from 1 to [`MAX_ROOM`]. Choose 1 for long
    /// jobs, so that none waits behind another. Short jobs need enough to cover a round trip.
    ///
    /// # Errors
    ///
    /// Those of that function.
    pub fn connect(address: impl fmt::Display, room: u32) -> Result<Self, Error> {
        Self::connect_with(address, room, Builder::new())
    }

    /// Like [`connect`](Self::connect), with settings.
    ///
    /// # Errors
    ///
    /// Those of [`connect`](Self::connect).
    pub fn connect_with(
        address: impl fmt::Display,
        room: u32,
        settings: Builder,
    ) -> Result<Self, Error> {
        check_room(room)?;
        Ok(Self::new(Session::connect_with(address, settings.pattern(Pattern::Work))?, room))
    }

    /// Like [`connect_with`](Self::connect_with), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has been given no job.
    ///
    /// # Errors
    ///
    /// Those of [`connect`](Self::connect).
    pub async fn connect_async(
        address: impl fmt::Display,
        room: u32,
        settings: Builder,
    ) -> Result<Self, Error> {
        check_room(room)?;
        Ok(Self::new(Session::connect_async(address, settings.pattern(Pattern::Work)).await?, room))
    }

    fn new(mut session: Session, room: u32) -> Self {
        // The lane is empty, so this fails only if the session has ended, which `recv` reports.
        if let Ok(mut slot) = session.writer.try_reserve(0) {
            slot.set_tag(room);
            slot.publish();
        }
        Self { session, batch: ReceiptBatch { len: 0, limit: room / BATCHES_IN_ROOM } }
    }

    /// Tells about the session.
    pub fn handle(&self) -> &Handle {
        &self.session.handle
    }

    /// The next job, if there is one now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn try_recv(&mut self) -> Result<Job<'_>, RecvError> {
        let Session { writer, reader, .. } = &mut self.session;
        writer.check_reader().map_err(recv_error)?;
        let receipt = writer.try_reserve(0).map_err(recv_error)?;
        Ok(Job {
            message: Some(reader.try_recv()?),
            receipt: Some(receipt),
            batch: &mut self.batch,
        })
    }

    /// The next job, waiting for it.
    ///
    /// # Errors
    ///
    /// [`RecvError::Gone`] once the session has ended: with [`Gone::Closed`] if the distributor has
    /// no more jobs. The jobs that were still in the lane are not handed out, since they may have gone
    /// to another worker.
    #[inline]
    pub fn recv(&mut self) -> Result<Job<'_>, RecvError> {
        let Session { writer, reader, .. } = &mut self.session;
        writer.check_reader().map_err(recv_error)?;
        let receipt = writer.reserve(0).map_err(recv_error)?;
        Ok(Job { message: Some(reader.recv()?), receipt: Some(receipt), batch: &mut self.batch })
    }

    /// The next job, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv`](Self::recv).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Job<'_>, RecvError> {
        let started = Instant::now();
        let Session { writer, reader, .. } = &mut self.session;
        writer.check_reader().map_err(recv_error)?;
        let receipt = writer.reserve_timeout(0, timeout).map_err(recv_error)?;
        let message = reader.recv_timeout(timeout.saturating_sub(started.elapsed()))?;
        Ok(Job { message: Some(message), receipt: Some(receipt), batch: &mut self.batch })
    }

    /// The next job, from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has taken no job.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Job<'_>, RecvError> {
        let Session { writer, reader, .. } = &mut self.session;
        writer.check_reader().map_err(recv_error)?;
        let receipt = writer.reserve_async(0).await.map_err(recv_error)?;
        Ok(Job {
            message: Some(reader.recv_async().await?),
            receipt: Some(receipt),
            batch: &mut self.batch,
        })
    }

    /// Hands the unfinished jobs back, and waits until the distributor has heard of the finished ones.
    /// Call it before the process exits, or those may be done again.
    ///
    /// # Errors
    ///
    /// Those of [`Session::close`].
    pub fn close(self, timeout: Duration) -> Result<(), Error> {
        self.session.close(timeout)
    }

    /// Like [`close`](Self::close), from async code.
    ///
    /// # Cancel safety
    ///
    /// As for [`Session::close_async`].
    ///
    /// # Errors
    ///
    /// Those of [`Session::close`].
    pub async fn close_async(self, timeout: Duration) -> Result<(), Error> {
        self.session.close_async(timeout).await
    }
}

fn check_room(room: u32) -> Result<(), Error> {
    require((1..=MAX_ROOM).contains(&room), "room", room, "from 1 to 65536")
}

/// What it means for a worker that there is no room for its receipt.
fn recv_error(error: SendError) -> RecvError {
    match error {
        SendError::Full => RecvError::Empty,
        SendError::TimedOut => RecvError::TimedOut,
        SendError::Gone(gone) => RecvError::Gone(gone),
        SendError::Corrupt(corrupt) => RecvError::Corrupt(corrupt),
        _ => RecvError::Gone(Gone::Died),
    }
}
