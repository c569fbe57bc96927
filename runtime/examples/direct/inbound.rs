//! The spout that reads from the channel.

use std::{
    sync::mpsc::{self, TryRecvError},
    thread::{self, JoinHandle},
    time::Duration,
};

use eyewall_runtime::{
    Context, Failure, Next, Result, Spout, SpoutOutput,
    spouts::{self, Feeder, Inlet},
};
use eyewall_shm::{Channel, Receiver, RecvError};

/// How often the receiving thread checks whether the spout has closed.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Emits each batch as one tuple tree. A thread holds the batch in the channel until it is acked.
pub struct Inbound {
    batches: Inlet<String>,
    /// Tells the thread of each ack. Dropping it ends the thread.
    acks: Option<mpsc::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Inbound {
    pub fn new(channel: Channel<[u8]>, task: &Context) -> Result<Self> {
        let receiver = channel.receiver()?;
        let (mut feeder, feed) = spouts::feed(1);
        let (ack, acks) = mpsc::channel();
        let batches = feed.open(task)?;
        let thread = thread::spawn(move || {
            if let Err(error) = receive_batches(receiver, &mut feeder, &acks) {
                feeder.fail(error);
            }
        });
        Ok(Self { batches, acks: Some(ack), thread: Some(thread) })
    }
}

fn receive_batches(
    mut receiver: Receiver<[u8]>,
    feeder: &mut Feeder<String>,
    acks: &mpsc::Receiver<()>,
) -> Result {
    while acks.try_recv() != Err(TryRecvError::Disconnected) {
        match receiver.recv_timeout(POLL_INTERVAL) {
            Ok(batch) => {
                let lines = String::from_utf8_lossy(&batch).into_owned();
                // Dropping the batch releases it. Without an ack it must stay for the next receiver.
                if feeder.send(lines).is_err() || acks.recv().is_err() {
                    batch.keep();
                    break;
                }
            }
            Err(RecvError::TimedOut) => {}
            Err(gone @ RecvError::Gone { .. }) => tracing::info!("{gone}"),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn emit(batch: String, out: &mut SpoutOutput<Inbound>) {
    out.track(batch.clone(), |out| {
        for line in batch.split_terminator('\n') {
            out.emit(line);
        }
    });
}

impl Spout for Inbound {
    type Out = str;
    /// The batch itself, for a replay.
    type Id = String;

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        self.batches.poll(|batch| emit(batch, out))
    }

    fn ack(&mut self, _: String, _: &mut SpoutOutput<Self>) -> Result {
        if let Some(acks) = &self.acks {
            acks.send(())?;
        }
        Ok(())
    }

    fn fail(&mut self, batch: String, _: Failure, out: &mut SpoutOutput<Self>) -> Result {
        emit(batch, out);
        Ok(())
    }

    fn close(&mut self) -> Result {
        self.acks = None;
        if let Some(thread) = self.thread.take() {
            thread.join().map_err(|_| "its thread panicked")?;
        }
        Ok(())
    }
}
