//! The messages that a sender sends, which its receiver computes too and compares.

use eyewall_runtime::Result;

/// How many messages a sender sends. Together they wrap every buffer many times.
pub const COUNT: u64 = 2000;

/// The message with this number. Most are short, and every hundredth has about `largest` bytes.
pub fn message(number: u64, largest: usize) -> Vec<u8> {
    let len = match number % 100 {
        99 => largest - number as usize / 100,
        _ => number as usize % 301,
    };
    (0..len).map(|offset| (offset % 251) as u8 ^ number as u8).collect()
}

pub fn check(number: u64, largest: usize, received: &[u8]) -> Result {
    if received != message(number, largest) {
        return Err(format!("message {number} is not the one that was sent").into());
    }
    Ok(())
}
