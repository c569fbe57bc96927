//! A client of the exchange, in a process of its own.

use std::{collections::BTreeMap, process, time::Duration};

use eyewall_net::request::Client;
use zerocopy::{FromBytes, IntoBytes};

use crate::messages::{Order, OrderId, Receipt, Result};

/// The environment variable that holds the exchange's address and the trader's id.
pub const TASK_VARIABLE: &str = "EXCHANGE_TRADER";
pub const ORDERS: u64 = 2000;

const IN_FLIGHT: usize = 100;
const TIMEOUT: Duration = Duration::from_secs(30);

/// Whether this trader dies after half of its replies, with orders in flight.
pub fn crashes(trader: u64) -> bool {
    trader % 3 == 1
}

pub fn run(task: &str) -> Result {
    let (address, trader) = task.split_once(' ').ok_or("the task is an address and an id")?;
    let trader = trader.parse()?;
    let mut random = fastrand::Rng::with_seed(trader);
    let mut client = Client::connect(address)?;
    let mut open = BTreeMap::new();
    let mut sent = 0;
    for replies in 0..ORDERS {
        while sent < ORDERS && open.len() < IN_FLIGHT {
            let id = OrderId { trader, number: sent };
            let order = Order { id, price: random.u64(95..=105), shares: random.i64(-100..=100) };
            open.insert(client.send(order.as_bytes(), TIMEOUT)?, order);
            sent += 1;
        }
        if crashes(trader) && replies == ORDERS / 2 {
            process::exit(1);
        }
        let (request, reply) = client.recv().ok_or("no order is in flight")?;
        let receipt = Receipt::read_from_bytes(&reply?).map_err(|_| "a reply is not a receipt")?;
        let order = open.remove(&request).ok_or("a reply came twice")?;
        let accepted = if order.is_within_limits() { order.shares.unsigned_abs() } else { 0 };
        if receipt.id != order.id || receipt.filled + receipt.resting != accepted {
            return Err(format!("{receipt:?} does not answer {order:?}").into());
        }
    }
    Ok(client.close(TIMEOUT)?)
}
