//! Journal, replicate, then apply: a deposit changes a balance only once it is both on disk and
//! with the replica.
//!
//! ```text
//!             ┌─ journal ───┐
//! producer ───┤             ├─── apply
//!             └─ replicate ─┘
//! ```
//!
//! Run it with `cargo run --release --example diamond`.

use std::{
    error::Error,
    io::{self, BufWriter, Read, Seek, Write},
    thread,
};

use eyewall_ring::disruptor::Builder;

const DEPOSITS: u64 = 1_000_000;
const ACCOUNTS: usize = 4;

#[derive(Default)]
struct Deposit {
    account: u8,
    cents: u64,
}

impl Deposit {
    fn write_to(&self, out: &mut impl Write, sequence: u64) -> io::Result<()> {
        writeln!(out, "{sequence} {} {}", self.account, self.cents)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut graph = Builder::new(65_536).single_producer(Deposit::default)?;
    let journal = graph.consumer(&[])?;
    let replicate = graph.consumer(&[])?;
    let mut apply = graph.consumer(&[journal.stage(), replicate.stage()])?;
    let (mut producer, mut ring) = graph.start()?;

    // A batch moves on only after its last event, so one sync covers all of it. The slower the
    // disk, the longer the batches.
    let mut file = tempfile::tempfile()?;
    let mut disk = BufWriter::new(file.try_clone()?);
    ring.spawn("journal", journal, move |deposit, sequence, end_of_batch| {
        deposit.write_to(&mut disk, sequence)?;
        if end_of_batch {
            disk.flush()?;
            disk.get_ref().sync_data()?;
        }
        Ok(())
    })?;

    // A pipe stands in for the connection to the replica.
    let (far_end, link) = io::pipe()?;
    let replica = thread::spawn(|| io::read_to_string(far_end));
    let mut link = BufWriter::new(link);
    ring.spawn("replicate", replicate, move |deposit, sequence, end_of_batch| {
        deposit.write_to(&mut link, sequence)?;
        if end_of_batch {
            link.flush()?;
        }
        Ok(())
    })?;

    // If a stage fails, this loop ends early, and `join` below tells the cause.
    thread::spawn(move || {
        for number in 0..DEPOSITS {
            let Ok(mut slot) = producer.reserve() else { break };
            *slot = Deposit { account: (number % ACCOUNTS as u64) as u8, cents: number % 1000 };
            slot.publish();
        }
    });

    // The last stage is polled here, so its state needs no lock and no thread of its own.
    let (mut balances, mut applied) = ([0; ACCOUNTS], 0);
    while let Ok(batch) = apply.recv() {
        batch.iter().for_each(|deposit| balances[usize::from(deposit.account)] += deposit.cents);
        applied += batch.len();
        batch.consume();
    }
    ring.join()?;

    let mut journalled = String::new();
    file.rewind()?;
    file.read_to_string(&mut journalled)?;
    assert!(journalled == replica.join().expect("the replica does not panic")?);
    assert_eq!(journalled.lines().count(), applied);
    println!("{applied} deposits journalled, replicated and applied; balances: {balances:?}");
    Ok(())
}
