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

/// How often the waiting thread looks whether the spout has closed.
const TURN: Duration = Duration::from_millis(100);

/// Emits each batch as one tuple tree. A thread borrows the batch from the channel meanwhile.
pub struct Inbound {
    batches: Inlet<String>,
    /// Tells that thread of each ack, and hangs up to end it.
    borrower: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Inbound {
    pub fn new(channel: Channel<[u8]>, task: &Context) -> Result<Self> {
        let receiver = channel.receiver()?;
        let ((mut feeder, feed), (ack, acks)) = (spouts::feed(1), mpsc::channel());
        let batches = feed.open(task)?;
        let thread = thread::spawn(move || {
            if let Err(error) = borrow(receiver, &mut feeder, &acks) {
                feeder.fail(error);
            }
        });
        Ok(Self { batches, borrower: Some((ack, thread)) })
    }
}

fn borrow(
    mut receiver: Receiver<[u8]>,
    feeder: &mut Feeder<String>,
    acks: &mpsc::Receiver<()>,
) -> Result {
    while acks.try_recv() != Err(TryRecvError::Disconnected) {
        match receiver.recv_timeout(TURN) {
            Ok(batch) => {
                let lines = String::from_utf8_lossy(&batch).into_owned();
                // Dropping it releases it. Without an ack it must stay, for a successor.
                if feeder.send(lines).is_err() || acks.recv().is_err() {
                    batch.keep();
                    break;
                }
            }
            Err(RecvError::TimedOut) => {}
            Err(news @ RecvError::Gone { .. }) => tracing::info!("{news}"),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn emit(batch: String, out: &mut SpoutOutput<Inbound>) {
    out.track(batch.clone(), |out| batch.split_terminator('\n').for_each(|line| out.emit(line)));
}

impl Spout for Inbound {
    type Out = str;
    /// The batch itself, for a replay.
    type Id = String;

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        self.batches.poll(|batch| emit(batch, out))
    }

    fn ack(&mut self, _: String, _: &mut SpoutOutput<Self>) -> Result {
        Ok(self.borrower.iter().try_for_each(|(ack, _)| ack.send(()))?)
    }

    fn fail(&mut self, batch: String, _: Failure, out: &mut SpoutOutput<Self>) -> Result {
        emit(batch, out);
        Ok(())
    }

    fn close(&mut self) -> Result {
        let Some((ack, thread)) = self.borrower.take() else { return Ok(()) };
        drop(ack);
        Ok(thread.join().map_err(|_| "its thread panicked")?)
    }
}
