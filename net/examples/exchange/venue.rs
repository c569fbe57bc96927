//! The exchange itself: a gateway, and a diamond of stages behind it.

use std::{
    io::{BufWriter, Read, Seek, Write},
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
};

use eyewall_net::{
    Doorbell, Interest, Wait,
    lane::RecvError,
    request::{Deferred, Server},
};
use eyewall_ring::disruptor::Builder;
use zerocopy::{FromBytes, IntoBytes};

use crate::{
    book::Book,
    messages::{Fill, Order, Receipt, Result},
};

/// The most orders that are between the gateway and their reply. Neither the ring nor the channel of
/// replies can then be full, so the gateway and the matcher never wait for each other.
const IN_FLIGHT: usize = 1024;

/// What the exchange has kept of a day.
pub struct Records {
    pub journal: Vec<Order>,
    pub resting: Vec<Order>,
}

#[derive(Default)]
struct Event {
    order: Order,
    request: Option<Deferred>,
    /// The risk stage sets this while the journal reads the order. Every access is relaxed, since the
    /// ring orders the matcher after both.
    is_approved: AtomicBool,
}

/// Serves orders until `day` returns.
pub fn run(
    mut server: Server,
    mut ticker: eyewall_shm::Sender<Fill>,
    day: impl FnOnce() -> Result,
) -> Result<Records> {
    let mut graph = Builder::new(2 * IN_FLIGHT).single_producer(Event::default)?;
    let journal = graph.consumer(&[])?;
    let risk = graph.consumer(&[])?;
    let mut matcher = graph.consumer(&[journal.stage(), risk.stage()])?;
    let (mut producer, mut ring) = graph.start()?;

    let mut file = tempfile::tempfile()?;
    let mut disk = BufWriter::new(file.try_clone()?);
    ring.spawn("journal", journal, move |event, _, end_of_batch| {
        disk.write_all(event.order.as_bytes())?;
        if end_of_batch {
            disk.flush()?;
        }
        Ok(())
    })?;
    ring.spawn("risk", risk, |event, _, _| {
        event.is_approved.store(event.order.is_within_limits(), Ordering::Relaxed);
        Ok(())
    })?;

    let doorbell = server.doorbell().clone();
    let is_closed = AtomicBool::new(false);
    let (reply_sender, replies) = mpsc::sync_channel(IN_FLIGHT);
    let resting = thread::scope(|scope| {
        let gateway = scope.spawn(|| {
            serve(&mut server, &doorbell, replies, &is_closed, move |order, request| {
                let mut event = producer.reserve()?;
                event.order = order;
                event.request = Some(request);
                event.publish();
                Ok(())
            })
        });
        let gateway_doorbell = doorbell.clone();
        let matching = scope.spawn(move || {
            let mut book = Book::default();
            let mut fills = Vec::new();
            while let Ok(batch) = matcher.recv() {
                for event in batch.iter() {
                    let receipt = if event.is_approved.load(Ordering::Relaxed) {
                        book.submit(event.order, &mut fills)
                    } else {
                        Receipt { id: event.order.id, filled: 0, resting: 0 }
                    };
                    for fill in fills.drain(..) {
                        ticker.send(&fill)?;
                    }
                    // Once the gateway has stopped, only traders that crashed have orders in flight.
                    let _ = reply_sender.send((event.request.ok_or("no request")?, receipt));
                }
                batch.consume();
                gateway_doorbell.ring();
            }
            Result::Ok(book.into_resting())
        });

        let traded = day();
        // Relaxed: the flag publishes nothing, and the doorbell's fence makes it seen.
        is_closed.store(true, Ordering::Relaxed);
        doorbell.ring();
        gateway.join().map_err(|_| "the gateway panicked")??;
        let resting = matching.join().map_err(|_| "the matcher panicked")?;
        traded.and(resting)
    })?;
    ring.join()?;

    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    let orders = bytes.chunks(size_of::<Order>()).map(|bytes| Order::read_from_bytes(bytes).ok());
    Ok(Records { journal: orders.collect::<Option<_>>().ok_or("the journal is torn")?, resting })
}

/// The gateway. One wait covers every trader, the matcher's replies and the end of the day.
fn serve(
    server: &mut Server,
    doorbell: &Doorbell,
    replies: mpsc::Receiver<(Deferred, Receipt)>,
    is_closed: &AtomicBool,
    mut submit: impl FnMut(Order, Deferred) -> Result,
) -> Result {
    let mut in_flight = 0;
    while !is_closed.load(Ordering::Relaxed) {
        let next =
            doorbell.wait_until(Wait::Adaptive, Interest::DATA | Interest::SPACE, None, |_| {
                for (request, receipt) in replies.try_iter() {
                    in_flight -= 1;
                    // A trader that has crashed, or reads no replies, loses only its own.
                    let _ = server.reply(request, receipt.as_bytes());
                }
                let received =
                    if in_flight < IN_FLIGHT { server.try_recv() } else { Err(RecvError::Empty) };
                match received {
                    // Dropping the responder tells the trader that what it sent was not an order.
                    Ok((bytes, responder)) => Some(Ok(Order::read_from_bytes(&bytes)
                        .ok()
                        .map(|it| (it, responder.defer())))),
                    Err(RecvError::Empty) => is_closed.load(Ordering::Relaxed).then_some(Ok(None)),
                    Err(error) => Some(Err(error)),
                }
            });
        if let Some((order, request)) = next.transpose()?.flatten() {
            in_flight += 1;
            submit(order, request)?;
        }
    }
    Ok(())
}
