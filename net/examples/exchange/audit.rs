//! Checks the journal, the order book and the ticker's fills against each other.

use std::collections::BTreeMap;

use crate::{
    messages::{Fill, Result},
    trader::{self, ORDERS},
    venue::Records,
};

/// Returns a summary if the books balance.
pub fn check(records: &Records, fills: &[Fill], traders: u64) -> Result<String> {
    // Each trader's orders are in the journal once and in order, up to at least its last reply.
    for id in 0..traders {
        let own = records.journal.iter().filter(|order| order.id.trader == id);
        let count = own.clone().count() as u64;
        let is_complete = if trader::crashes(id) { count >= ORDERS / 2 } else { count == ORDERS };
        if !is_complete || !own.map(|order| order.id.number).eq(0..count) {
            return Err(format!("orders of trader {id} are lost, doubled or out of order").into());
        }
    }

    // Each share of an accepted order has traded within its limit, or is still in the book.
    let accepted = records.journal.iter().filter(|order| order.is_within_limits());
    let mut open: BTreeMap<_, _> = accepted.map(|order| (order.id, *order)).collect();
    for fill in fills {
        for (id, sign) in [(fill.buyer, 1), (fill.seller, -1)] {
            let order = open.get_mut(&id).ok_or("an order that was not accepted has traded")?;
            if sign * (order.price as i64 - fill.price as i64) < 0 {
                return Err(format!("{fill:?} is beyond the limit of {order:?}").into());
            }
            order.shares -= sign * fill.shares as i64;
        }
    }
    for resting in &records.resting {
        open.get_mut(&resting.id).ok_or("the book has an unknown order")?.shares -= resting.shares;
    }
    if let Some(order) = open.values().find(|order| order.shares != 0) {
        return Err(format!("these shares are not accounted for: {order:?}").into());
    }
    if fills.is_empty() {
        return Err("nothing has traded".into());
    }
    Ok(format!(
        "the books balance: {} orders from {traders} traders, {} fills, {} orders resting",
        records.journal.len(),
        fills.len(),
        records.resting.len()
    ))
}
