//! An order book for one instrument. The best price trades first, and then the oldest order.

use std::collections::BTreeMap;

use crate::messages::{Fill, MAX_PRICE, Order, Receipt};

/// Each side is sorted by how far the price is from the best possible, and then by arrival.
#[derive(Default)]
pub struct Book {
    bids: BTreeMap<(u64, u64), Order>,
    asks: BTreeMap<(u64, u64), Order>,
    arrivals: u64,
}

impl Book {
    /// Trades `order` as far as it can, adds the trades to `fills`, and keeps the rest of it.
    pub fn submit(&mut self, mut order: Order, fills: &mut Vec<Fill>) -> Receipt {
        let buys = order.shares > 0;
        let sign = order.shares.signum();
        let (own, other) =
            if buys { (&mut self.bids, &mut self.asks) } else { (&mut self.asks, &mut self.bids) };
        let mut filled = 0;
        while order.shares != 0
            && let Some(mut entry) = other.first_entry()
        {
            let best = entry.get_mut();
            let (bid, ask) = if buys { (&order, &*best) } else { (&*best, &order) };
            if bid.price < ask.price {
                break;
            }
            let shares = bid.shares.unsigned_abs().min(ask.shares.unsigned_abs());
            fills.push(Fill { buyer: bid.id, seller: ask.id, price: best.price, shares });
            filled += shares;
            order.shares -= sign * shares as i64;
            best.shares += sign * shares as i64;
            if best.shares == 0 {
                entry.remove();
            }
        }
        if order.shares != 0 {
            self.arrivals += 1;
            let distance = if buys { MAX_PRICE - order.price } else { order.price };
            own.insert((distance, self.arrivals), order);
        }
        Receipt { id: order.id, filled, resting: order.shares.unsigned_abs() }
    }

    /// What is left of each order that has not traded in full.
    pub fn into_resting(self) -> Vec<Order> {
        self.bids.into_values().chain(self.asks.into_values()).collect()
    }
}
