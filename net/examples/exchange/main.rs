//! An exchange that joins the three crates. Traders come, go and crash. They send orders over `net`
//! into a disruptor diamond and get their replies, and the fills are broadcast over `shm`.
//!
//! ```text
//!                             ┌─ journal ─┐
//! traders ══ net ══ gateway ──┤           ├── matcher ══ shm ══ ticker
//!                      │      └── risk ───┘      │
//!                      └───────── replies ───────┘
//! ```
//!
//! Run it with `cargo run --release -p eyewall-net --example exchange`. It starts each trader as a
//! process, and checks its books at the end.

mod audit;
mod book;
mod messages;
mod trader;
mod venue;

use std::{
    env,
    process::{self, Command},
    thread,
};

use eyewall_net::request::Server;

use crate::messages::{Fill, Result};

/// The traders come in three waves of this many. In each wave one of them crashes.
const WAVE: u64 = 3;
const TRADERS: u64 = 3 * WAVE;

fn main() -> Result {
    if let Ok(task) = env::var(trader::TASK_VARIABLE) {
        return trader::run(&task);
    }
    println!("{}", trade(&[])?);
    Ok(())
}

/// Runs a day of trading and audits it. `arguments` make this program start as a trader.
fn trade(arguments: &[&str]) -> Result<String> {
    let server = Server::bind("127.0.0.1:0")?;
    let address = server.local_addr();
    let name = format!("exchange-fills-{}", process::id());
    let fills = eyewall_shm::Builder::one_to_many(4).open::<Fill>(&name)?;

    // Any process on this host could open the channel by its name, and listen as this thread does.
    let mut receiver = fills.receiver()?;
    let sender = fills.sender()?;
    let ticker = thread::spawn(move || {
        let mut seen = Vec::new();
        while let Ok(fill) = receiver.recv() {
            seen.push(*fill);
        }
        seen
    });

    let run_traders = || {
        for first in (0..TRADERS).step_by(WAVE as usize) {
            let mut wave = Vec::new();
            for id in first..first + WAVE {
                let mut command = Command::new(env::current_exe()?);
                command.args(arguments).env(trader::TASK_VARIABLE, format!("{address} {id}"));
                wave.push((id, command.spawn()?));
            }
            for (id, mut child) in wave {
                if child.wait()?.success() == trader::crashes(id) {
                    return Err(format!("trader {id} did not end as planned").into());
                }
            }
        }
        Ok(())
    };
    let records = venue::run(server, sender, run_traders)?;
    let fills = ticker.join().map_err(|_| "the ticker panicked")?;
    audit::check(&records, &fills, TRADERS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_books_balance_although_traders_crash() {
        trade(&["--ignored", "--exact", "--quiet", "tests::trader_process"]).unwrap();
    }

    #[test]
    #[ignore = "the other test runs it, as each of its traders"]
    fn trader_process() {
        trader::run(&env::var(trader::TASK_VARIABLE).unwrap()).unwrap();
    }
}
