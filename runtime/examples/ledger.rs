//! Sends numbers through three workers, and checks that each arrives. Kill any worker meanwhile.
//!
//! `numbers` emits them with acks and replays those that fail, `relay` passes them on, and `tally`
//! enters them in its books. Whatever must outlive a process is in a file: `tally` acks a number only
//! once it is written there, and `numbers` notes how far all are acked. The files outlast a killed
//! process; to outlast a power cut they would have to be synced.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    thread,
    time::Duration,
};

use clap::Parser;
use eyewall_runtime::{
    Bolt, Config, Context, Control, Drain, Failure, Flush, Held, Next, Output, Result, Spout,
    SpoutOutput, Topology, spouts::Replay,
};

/// Sends numbered tuples through three workers until it is stopped, and checks that each arrives.
#[derive(Parser)]
#[command(name = "ledger")]
struct Options {
    /// Ends after this many numbers
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// The transport between workers; auto is shm within a host [default: auto]
    #[arg(long, value_parser = ["auto", "shm", "tcp"])]
    transport: Option<String>,
    /// Keeps the ledger's files here, and resumes from any that exist [default: a temporary directory]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// A storm.yaml; the options above override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Sets a configuration key, overriding all of the above
    #[arg(short = 'c', value_name = "key=value")]
    settings: Vec<String>,
}

/// A number, and how far all numbers had been acked when it was sent.
type Entry = (u64, u64);

/// A file of numbers, which is replaced whole.
struct Book {
    path: PathBuf,
    /// Each worker has a draft of its own, because a task that moves can be opened in its new process
    /// before it is closed in the old one.
    draft: PathBuf,
}

impl Book {
    fn open(name: &str, task: &Context) -> Result<(Self, Vec<u64>)> {
        let directory: PathBuf = task.config().get("ledger.dir")?.ok_or("ledger.dir is not set")?;
        fs::create_dir_all(&directory)?;
        let path = directory.join(name);
        let text = if path.exists() { fs::read_to_string(&path)? } else { String::new() };
        let numbers = text.lines().map(str::parse).collect::<Result<_, _>>();
        let numbers = numbers.map_err(|error| format!("{}: {error}", path.display()))?;
        Ok((Self { draft: path.with_extension(task.worker().to_string()), path }, numbers))
    }

    fn write(&self, numbers: impl IntoIterator<Item = u64>) -> Result {
        fs::write(&self.draft, numbers.into_iter().map(|n| format!("{n}\n")).collect::<String>())?;
        Ok(fs::rename(&self.draft, &self.path)?)
    }
}

struct Numbers {
    book: Book,
    next: u64,
    end: u64,
    replay: Replay<()>,
}

impl Numbers {
    fn open(task: &Context) -> Result<Self> {
        let (book, position) = Book::open("position", task)?;
        let end = task.config().get("ledger.count")?.unwrap_or(u64::MAX);
        let replay = Replay::new().attempts(u32::MAX);
        Ok(Self { book, next: position.first().copied().unwrap_or(0), end, replay })
    }

    /// Returns the first number that is not acked yet.
    fn acked(&self) -> u64 {
        self.replay.resume_at(self.next)
    }
}

impl Spout for Numbers {
    type Out = Entry;
    type Id = u64;

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let number = if let Some((number, ())) = self.replay.due() {
            number
        } else if self.replay.is_full() {
            return Ok(self.replay.or(Next::Idle));
        } else if self.next < self.end {
            self.replay.add(self.next, ());
            self.next += 1;
            self.next - 1
        } else {
            return Ok(self.replay.or(Next::Finished));
        };
        out.emit_tracked(number, (number, self.acked()));
        Ok(Next::Emitted)
    }

    fn ack(&mut self, number: u64, _: &mut SpoutOutput<Self>) -> Result {
        self.replay.ack(number);
        Ok(())
    }

    fn fail(&mut self, number: u64, why: Failure, _: &mut SpoutOutput<Self>) -> Result {
        Ok(self.replay.fail(number, why)?)
    }

    fn tick(&mut self) -> Result {
        self.book.write([self.acked()])
    }

    fn close(&mut self) -> Result {
        self.tick()
    }
}

struct Relay;

impl Bolt for Relay {
    type In = Entry;
    type Out = Entry;

    fn execute(&mut self, entry: Entry, out: &mut Output<Entry>) -> Result {
        out.emit(entry);
        Ok(())
    }
}

struct Tally {
    book: Book,
    /// Every number below this has arrived.
    complete: u64,
    /// The numbers above `complete` that have arrived.
    ahead: BTreeSet<u64>,
    repeats: u64,
    /// The inputs that are not in the book yet, and so must not be acked.
    unwritten: Vec<Held>,
    /// How many numbers must have arrived when the input ends.
    expected: u64,
}

impl Tally {
    const BATCH: usize = 4096;

    fn open(task: &Context) -> Result<Self> {
        let (book, numbers) = Book::open("arrivals", task)?;
        let (&[complete, repeats], ahead) = numbers.split_first_chunk().unwrap_or((&[0, 0], &[]));
        let expected = task.config().get("ledger.count")?.unwrap_or(0);
        let ahead = ahead.iter().copied().collect();
        Ok(Self { book, complete, ahead, repeats, unwritten: Vec::new(), expected })
    }

    /// Fails unless every number below `count` has arrived.
    fn require(&self, count: u64) -> Result {
        if self.complete < count {
            return Err(format!("number {} was acked, but never arrived", self.complete).into());
        }
        Ok(())
    }

    /// Writes the book, and then acks the inputs that it now covers.
    fn commit(&mut self, out: &mut Output<()>) -> Result {
        if !self.unwritten.is_empty() {
            self.book.write([self.complete, self.repeats].into_iter().chain(self.ahead.clone()))?;
            for input in self.unwritten.drain(..) {
                input.ack(out);
            }
        }
        Ok(())
    }
}

impl Bolt for Tally {
    type In = Entry;
    type Out = ();

    fn execute(&mut self, (number, acked): Entry, out: &mut Output<()>) -> Result {
        self.require(acked)?;
        let is_new = number >= self.complete && self.ahead.insert(number);
        if !is_new {
            self.repeats += 1;
        }
        while self.ahead.remove(&self.complete) {
            self.complete += 1;
        }
        self.unwritten.push(out.keep());
        if self.unwritten.len() >= Self::BATCH {
            self.commit(out)?;
        }
        Ok(())
    }

    fn tick(&mut self, out: &mut Output<()>) -> Result {
        self.commit(out)
    }

    fn flush(&mut self, _: Drain, out: &mut Output<()>) -> Result<Flush> {
        self.commit(out)?;
        Ok(Flush::Done)
    }

    fn finish(&mut self, why: Drain, _: &mut Output<()>) -> Result {
        if why == Drain::EndOfInput {
            self.require(self.expected)?;
        }
        let Self { complete, repeats, .. } = self;
        Ok(writeln!(io::stdout(), "{complete} numbers arrived, none missing, {repeats} repeats")?)
    }
}

fn topology() -> Result<Topology> {
    const TICK: Duration = Duration::from_millis(20);

    let mut topology = Topology::builder("ledger");
    let numbers = topology.spout("numbers", Numbers::open).tick(TICK).replaceable().stream();
    let relayed = topology.bolt("relay", |_| Relay).tasks(4).shuffle(&numbers).stream();
    topology.bolt("tally", Tally::open).tick(TICK).replaceable().global(&relayed);
    Ok(topology.build()?)
}

fn config(options: &Options, directory: &Path) -> Result<Config> {
    // This example invites killing its workers, so many deaths in a row must not end the run.
    let defaults =
        Config::new().set("topology.workers", 3).set("topology.worker.max.restarts", 1000);
    let file = options.config.as_ref().map(Config::load).transpose()?.unwrap_or_default();
    let directory = directory.to_str().ok_or("the directory's name is not UTF-8")?;
    let mut config = defaults.merge(file).set("ledger.dir", directory);
    if let Some(count) = options.count {
        config = config.set("ledger.count", count.to_string());
    }
    if let Some(transport) = options.transport.as_deref() {
        config = config.set("topology.transport", transport);
    }
    for setting in &options.settings {
        config = config.assign(setting)?;
    }
    Ok(config)
}

/// Prints each worker's process id when the worker starts.
fn show_workers(control: &Control) {
    let mut shown = BTreeSet::new();
    while let Ok(status) = control.status() {
        for (worker, process) in status.workers.iter().enumerate() {
            let Some(pid) = process.pid else { continue };
            let is_new = shown.insert((worker, pid));
            if !is_new {
                continue;
            }
            let host = &process.host;
            let executors = status.executors.iter().filter(|executor| executor.worker == worker);
            let names: Vec<_> = executors.map(|executor| executor.component.as_str()).collect();
            let line = format!("worker {worker} is pid {pid} on {host}: {}\n", names.join(", "));
            let _ = io::stderr().write_all(line.as_bytes());
        }
        thread::sleep(Duration::from_millis(100));
    }
}

fn run(options: &Options) -> Result {
    let topology = topology()?;
    // A worker is this program started again. It leaves here, and is sent the configuration.
    eyewall_runtime::serve_if_worker(&[&topology]);

    let temporary = tempfile::tempdir()?;
    let directory = options.dir.as_deref().unwrap_or(temporary.path());
    let running = topology.start(config(options, directory)?)?;
    let control = running.control().clone();
    thread::spawn(move || show_workers(&control));
    running.wait_with_signals()?;
    Ok(())
}

fn main() -> ExitCode {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).without_time().with_target(false);
    log.with_ansi(false).with_max_level(tracing::Level::WARN).init();

    let Err(error) = run(&Options::parse()) else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "error: {error}");
    ExitCode::FAILURE
}
