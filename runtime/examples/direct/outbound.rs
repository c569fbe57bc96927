//! The bolt that writes to the channel.

use std::time::Duration;

use eyewall_runtime::{Bolt, Drain, Flush, Held, Output, Result};
use eyewall_shm::{Channel, SendError, Sender};

/// A batch takes no more lines once it is this large.
const BATCH_BYTES: usize = 64 << 10;

/// Gathers one batch while the receiver works on the previous one. It never blocks, but checks on
/// the receiver at each tick.
pub struct Outbound {
    sender: Sender<[u8]>,
    batch: String,
    /// The inputs whose lines are in `batch`.
    gathered: Vec<Held>,
    /// The inputs whose lines are in the channel.
    sent: Vec<Held>,
}

impl Outbound {
    pub fn new(channel: Channel<[u8]>) -> Result<Self> {
        Ok(Self {
            sender: channel.sender()?,
            batch: String::new(),
            gathered: Vec::new(),
            sent: Vec::new(),
        })
    }

    /// If the receiver has released the previous batch, acks its lines and sends the next one.
    fn advance(&mut self, out: &mut Output<()>) -> Result<(), SendError> {
        self.sender.drain_timeout(Duration::ZERO)?;
        for line in self.sent.drain(..) {
            line.ack(out);
        }
        if !self.gathered.is_empty() {
            self.sender.try_send(self.batch.as_bytes())?;
            self.batch.clear();
            self.sent.append(&mut self.gathered);
            out.resume_input();
        }
        Ok(())
    }
}

impl Bolt for Outbound {
    type In = str;
    type Out = ();

    fn execute(&mut self, line: &str, out: &mut Output<()>) -> Result {
        self.batch.extend([line, "\n"]);
        self.gathered.push(out.keep());
        if self.batch.len() >= BATCH_BYTES {
            out.pause_input();
        }
        Ok(())
    }

    fn tick(&mut self, out: &mut Output<()>) -> Result {
        match self.advance(out) {
            Ok(()) | Err(SendError::TimedOut | SendError::Full) => {}
            // A batch that the receiver had not released stays in the channel for the next one.
            Err(SendError::Gone(why)) => tracing::info!("the receiver is gone: {why}"),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn flush(&mut self, why: Drain, _: &mut Output<()>) -> Result<Flush> {
        let settled = self.gathered.is_empty() && self.sent.is_empty();
        Ok(if settled || why == Drain::Stalled { Flush::Done } else { Flush::Pending })
    }
}
