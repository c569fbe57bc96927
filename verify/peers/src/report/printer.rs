//! Prints the rows from a thread of its own, so that a side that hangs does not lose the others.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    process,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use eyewall_peers::{HEADER, Row};

use crate::Result;

/// A comparison that takes this long to add its rounds is taken to hang.
const HANG_TIMEOUT: Duration = Duration::from_secs(45);

pub struct Printer {
    events: Sender<Event>,
    thread: JoinHandle<io::Result<()>>,
}

enum Event {
    Began { name: String },
    Updated { comparison: usize, rows: Vec<Row> },
}

impl Printer {
    pub fn start() -> Self {
        let (events, receiver) = mpsc::channel();
        Self { events, thread: thread::spawn(move || collect_and_print(&receiver)) }
    }

    /// Names the comparison that is about to run.
    pub fn begin(&self, name: String) {
        self.send(Event::Began { name });
    }

    /// Replaces the rows of the comparison that has this index.
    pub fn update(&self, comparison: usize, rows: Vec<Row>) {
        self.send(Event::Updated { comparison, rows });
    }

    pub fn finish(self) -> Result {
        drop(self.events);
        Ok(self.thread.join().map_err(|_| "the printer panicked")??)
    }

    fn send(&self, event: Event) {
        self.events.send(event).expect("the thread receives until the sender is dropped");
    }
}

fn collect_and_print(events: &Receiver<Event>) -> io::Result<()> {
    let mut latest = BTreeMap::new();
    let mut running = String::new();
    loop {
        match events.recv_timeout(HANG_TIMEOUT) {
            Ok(Event::Began { name }) => running = name,
            Ok(Event::Updated { comparison, rows }) => _ = latest.insert(comparison, rows),
            Err(RecvTimeoutError::Disconnected) => return print(&latest),
            Err(RecvTimeoutError::Timeout) => {
                eprintln!("error: {running} did not end within {HANG_TIMEOUT:?}");
                if let Err(error) = print(&latest) {
                    eprintln!("error: {error}");
                }
                process::exit(2);
            }
        }
    }
}

fn print(comparisons: &BTreeMap<usize, Vec<Row>>) -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{HEADER}")?;
    for row in comparisons.values().flatten() {
        writeln!(out, "{row}")?;
    }
    Ok(())
}
