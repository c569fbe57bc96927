//! One end of a shared-memory channel.
//!
//! Each end prints `open` once it has joined. The sender prints `sent` after its last message, and
//! closes when its standard input ends. The receiver prints what it received and how the sender left.

use std::{io, time::Duration};

use eyewall_runtime::Result;
use eyewall_shm::{Builder, Payload, Receiver, RecvError, Sender};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::messages::{self, COUNT};

const CAPACITY: usize = 1 << 20;
const LARGEST: usize = CAPACITY / 2 - 16;
const TIMEOUT: Duration = Duration::from_secs(60);
/// How many quotes share a slot.
const BATCH: usize = 8;

/// Its alignment is large enough to need padding in a record.
#[derive(PartialEq, FromBytes, IntoBytes, KnownLayout, Immutable)]
#[repr(C, align(32))]
struct Quote([u64; 4]);

impl Quote {
    fn new(number: u64) -> Self {
        Self([number, !number, number * number, 7])
    }
}

pub fn run(role: &str, shape: &str, path: &str) -> Result {
    let builder = match shape {
        "one-to-one" | "typed" => Builder::one_to_one(),
        "many-to-one" => Builder::many_to_one(3),
        "broadcast" => for_mixed_versions(Builder::one_to_many(3)),
        "default-broadcast" => Builder::one_to_many(3),
        _ => return Err(format!("unknown shape: {shape}").into()),
    };
    let builder = builder.capacity(CAPACITY);
    match (role, shape) {
        ("send", "typed") => send(builder.open_path(path)?.sender()?, send_quotes),
        ("send", _) => send(builder.open_path(path)?.sender()?, send_bytes),
        ("receive", "typed") => receive(builder.open_path(path)?.receiver()?, check_quote),
        ("receive", _) => receive(builder.open_path(path)?.receiver()?, check_bytes),
        _ => Err(format!("unknown role: {role}").into()),
    }
}

/// Asks for the layout that the release knows.
fn for_mixed_versions(builder: Builder) -> Builder {
    #[cfg(feature = "today")]
    let builder = builder.layout_version(1);
    builder
}

fn send<T: Payload + ?Sized>(
    mut sender: Sender<T>,
    send_all: fn(&mut Sender<T>) -> Result,
) -> Result {
    println!("open");
    // The line gives the number of receivers to wait for.
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    sender.wait_for_receivers(line.trim().parse()?, TIMEOUT)?;
    send_all(&mut sender)?;
    sender.drain_timeout(TIMEOUT)?;
    println!("sent");
    io::read_to_string(io::stdin())?;
    Ok(())
}

fn send_bytes(sender: &mut Sender<[u8]>) -> Result {
    for number in 0..COUNT {
        sender.send_timeout(&messages::message(number, LARGEST), TIMEOUT)?;
    }
    Ok(())
}

fn send_quotes(sender: &mut Sender<Quote>) -> Result {
    for first in (0..COUNT).step_by(BATCH) {
        let mut slot = sender.reserve_timeout(BATCH, TIMEOUT)?;
        for (quote, number) in slot.iter_mut().zip(first..) {
            *quote = Quote::new(number);
        }
        slot.publish();
    }
    Ok(())
}

fn receive<T: Payload + ?Sized>(mut receiver: Receiver<T>, check: fn(u64, &T) -> Result) -> Result {
    println!("open");
    let mut count = 0;
    loop {
        match receiver.recv_timeout(TIMEOUT) {
            Ok(message) if message.sequence() == count => check(count, &message)?,
            Ok(message) => {
                return Err(format!("message {count} has number {}", message.sequence()).into());
            }
            Err(RecvError::Gone { why, .. }) => {
                println!("received {count}, then {why:?}");
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        }
        count += 1;
    }
}

fn check_bytes(number: u64, message: &[u8]) -> Result {
    messages::check(number, LARGEST, message)
}

fn check_quote(number: u64, quote: &Quote) -> Result {
    if *quote != Quote::new(number) {
        return Err(format!("quote {number} is not the one that was sent").into());
    }
    Ok(())
}
