//! crossbeam-channel's side of each workload.

use super::{
    SLOTS,
    harness::{self, rate},
};
use crate::Result;

pub fn fan_in(count: u64, producers: u64) -> Result<f64> {
    let (sender, receiver) = crossbeam_channel::bounded(SLOTS);
    let outcome = harness::fan_in(
        count,
        producers,
        sender,
        |sender, mut numbers| Ok(numbers.try_for_each(|number| sender.send(number))?),
        move || receiver.iter().sum(),
    );
    rate(count, outcome?)
}
