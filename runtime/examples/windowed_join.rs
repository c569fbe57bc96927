//! Joins orders to their payments within a window of time, across two workers.
//!
//! `join` keeps whichever half comes first. A pair is anchored to both, so neither spout hears an
//! ack until it has been printed. An order whose window closes goes out on a second stream.

use std::{
    collections::HashMap,
    ops::Range,
    time::{Duration, Instant},
};

use eyewall_runtime::{
    Bolt, Config, Drain, Flush, Grouping, Held, Key, Next, Output, Port, Result, Spout,
    SpoutOutput, Topology, Tuple,
};

/// Well inside the time-out of 30 s, so that what is kept is acked in time.
const WINDOW: Duration = Duration::from_secs(10);
const UNMATCHED: Port<u64> = Port::new("unmatched");

#[derive(Tuple)]
struct Order<'a> {
    id: u64,
    item: &'a str,
}

#[derive(Tuple)]
struct Payment {
    order: u64,
    cents: u32,
}

/// An order, and the cents that were paid for it.
type Sale = (Order<'static>, u32);

struct Orders(Range<u64>);

impl Spout for Orders {
    type Out = Order<'static>;
    type Id = u64;

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let Some(id) = self.0.next() else { return Ok(Next::Finished) };
        out.emit_tracked(id, Order { id, item: ["tea", "rope", "lamp"][id as usize % 3] });
        Ok(Next::Emitted)
    }
}

/// Pays from the last order to the first, and leaves out every fifth.
struct Payments(Range<u64>);

impl Spout for Payments {
    type Out = Payment;
    type Id = u64;

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let Some(order) = self.0.rfind(|order| order % 5 != 0) else { return Ok(Next::Finished) };
        out.emit_tracked(order, Payment { order, cents: 150 * order as u32 });
        Ok(Next::Emitted)
    }
}

/// The halves of one sale that have arrived so far.
struct Pair {
    item: Option<String>,
    cents: Option<u32>,
    inputs: Vec<Held>,
    closes: Instant,
}

#[derive(Default)]
struct Join(HashMap<u64, Pair>);

impl Join {
    fn pay(&mut self, payment: Payment, out: &mut Output<Sale>) -> Result {
        self.add(payment.order, out, |pair| pair.cents = Some(payment.cents));
        Ok(())
    }

    fn add(&mut self, id: u64, out: &mut Output<Sale>, fill: impl FnOnce(&mut Pair)) {
        let closes = Instant::now() + WINDOW;
        let pair =
            self.0.entry(id).or_insert(Pair { item: None, cents: None, inputs: vec![], closes });
        fill(pair);
        pair.inputs.push(out.keep());
        if let (Some(item), Some(cents)) = (&pair.item, pair.cents) {
            out.anchored(&pair.inputs).emit((Order { id, item }, cents));
            for input in pair.inputs.drain(..) {
                input.ack(out);
            }
            self.0.remove(&id);
        }
    }

    fn close_windows(&mut self, until: Instant, out: &mut Output<Sale>) {
        for (id, pair) in self.0.extract_if(|_, pair| pair.closes <= until) {
            out.to(UNMATCHED).anchored(&pair.inputs).emit(id);
            for input in pair.inputs {
                input.ack(out);
            }
        }
    }
}

impl Bolt for Join {
    type In = Order<'static>;
    type Out = Sale;

    fn execute(&mut self, order: Order<'_>, out: &mut Output<Sale>) -> Result {
        self.add(order.id, out, |pair| pair.item = Some(order.item.to_owned()));
        Ok(())
    }

    fn tick(&mut self, out: &mut Output<Sale>) -> Result {
        self.close_windows(Instant::now(), out);
        Ok(())
    }

    fn flush(&mut self, why: Drain, out: &mut Output<Sale>) -> Result<Flush> {
        // A stall is not the end of the input, so the windows stay open until a tick closes them.
        if why != Drain::Stalled {
            self.close_windows(Instant::now() + WINDOW, out);
        }
        Ok(Flush::Done)
    }
}

struct Print;

impl Print {
    fn unmatched(&mut self, id: u64, _: &mut Output<()>) -> Result {
        println!("order {id}: unmatched");
        Ok(())
    }
}

impl Bolt for Print {
    type In = Sale;
    type Out = ();

    fn execute(&mut self, (order, cents): (Order<'_>, u32), _: &mut Output<()>) -> Result {
        println!("order {}: {} for {cents} cents", order.id, order.item);
        Ok(())
    }
}

fn main() -> Result {
    let mut topology = Topology::builder("windowed-join");
    let orders = topology.spout("orders", |_| Orders(1..21)).stream();
    let payments = topology.spout("payments", |_| Payments(1..21)).stream();
    let join = topology
        .bolt("join", |_| Join::default())
        .executors(2)
        .tick(Duration::from_millis(100))
        .fields(&orders, |order| Key::of(order.id))
        .subscribe_with(&payments, Grouping::fields(|p: &Payment| Key::of(p.order)), Join::pay);
    topology.bolt("print", |_| Print).global(&join.stream()).subscribe_with(
        &join.port(UNMATCHED),
        Grouping::global(),
        Print::unmatched,
    );

    let status = topology.build()?.run(Config::new().set("topology.workers", 2))?;
    let orders = status.counts("orders").acked;
    let payments = status.counts("payments").acked;
    eprintln!("{orders} orders and {payments} payments were acked");
    Ok(())
}
