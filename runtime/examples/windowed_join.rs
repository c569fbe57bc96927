//! Joins orders to their payments within a window of event time, across two workers.
//!
//! An order and its payments make one session, as long as they are at most ten seconds apart. An
//! order whose session closes with no payment goes out on a second stream.

use std::{ops::Range, time::Duration};

use eyewall_runtime::{
    Config, Next, Output, Port, Result, Spout, SpoutOutput, Timestamp, Topology, Tuple,
    windows::{KeyedStream, Windows},
};

const TIME_TO_PAY: Duration = Duration::from_secs(10);
/// Payments come from several banks, and so out of order by up to this much.
const PAYMENT_DISORDER: Duration = Duration::from_secs(5);
const UNMATCHED: Port<u64> = Port::new("unmatched");

#[derive(Clone, Copy, Tuple)]
struct Order<'a> {
    id: u64,
    time: Timestamp,
    item: &'a str,
}

#[derive(Tuple)]
struct Payment {
    order: u64,
    time: Timestamp,
    cents: u32,
}

/// An order, and the cents that were paid for it.
type Sale = (Order<'static>, u32);

/// Places an order every second.
struct Orders(Range<u64>);

impl Spout for Orders {
    type Out = Order<'static>;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let Some(id) = self.0.next() else { return Ok(Next::Finished) };
        let item = ["tea", "rope", "lamp"][id as usize % 3];
        out.emit(Order { id, time: 1000 * id as Timestamp, item });
        Ok(Next::Emitted)
    }
}

/// Pays for each order within a few seconds, and leaves out every fifth.
struct Payments(Range<u64>);

impl Spout for Payments {
    type Out = Payment;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let Some(order) = self.0.find(|order| order % 5 != 0) else { return Ok(Next::Finished) };
        let time = 1000 * (order + order % 4) as Timestamp;
        out.emit(Payment { order, time, cents: 150 * order as u32 });
        Ok(Next::Emitted)
    }
}

fn main() -> Result {
    let mut topology = Topology::builder("windowed-join");
    let orders = topology.spout("orders", |_| Orders(1..21));
    let orders = orders.timestamps(Duration::ZERO, |order| order.time).stream();
    let payments = topology.spout("payments", |_| Payments(1..21));
    let payments = payments.timestamps(PAYMENT_DISORDER, |payment| payment.time).stream();

    let join = topology.window_join(
        "join",
        &KeyedStream::event_time(&orders, |order| &order.id, |order| order.time),
        &KeyedStream::event_time(&payments, |payment| &payment.order, |payment| payment.time),
        Windows::session(TIME_TO_PAY),
        |&id, _, orders, payments, out: &mut Output<Sale>| {
            match (orders, payments) {
                ([order], [_, ..]) => out.emit((*order, payments.iter().map(|it| it.cents).sum())),
                _ => out.to(UNMATCHED).emit(id),
            }
            Ok(())
        },
    );
    let join = join.executors(2);
    topology.sink("print-sales", &join.stream(), |(order, cents)| {
        println!("order {}: {} for {cents} cents", order.id, order.item);
        Ok(())
    });
    topology.sink("print-unmatched", &join.port(UNMATCHED), |id| {
        println!("order {id}: unmatched");
        Ok(())
    });

    let status = topology.build()?.run(Config::new().set("topology.workers", 2))?;
    let orders = status.counts("orders").emitted;
    let payments = status.counts("payments").emitted;
    eprintln!("{orders} orders and {payments} payments were read");
    Ok(())
}
