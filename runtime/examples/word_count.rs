//! Counts words across threads, processes and TCP.
//!
//! `lines` reads the text, `split` cuts each line into words, four `count` tasks each count their
//! share of the words, and `report` prints them all when the input has ended. The executors of a
//! worker share one thread for each core. With `--combine`, `split` adds up equal words before it
//! sends them.
//!
//! With `-c topology.guarantee=exactly-once -c topology.state.dir=DIR` the totals stay exact whatever
//! is killed, if the program is started again until it succeeds.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, BufWriter, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    thread,
    time::Duration,
};

use clap::Parser;
use eyewall_runtime::{
    Bolt, Config, Context, Control, Drain, Grouping, Key, KeyedState, Output, Result,
    StateRegistry, Topology,
    spouts::Lines,
    status::{State, Status},
};

/// Counts the words in text files, and prints `count<TAB>word` by falling count.
#[derive(Parser)]
#[command(name = "word_count")]
struct Options {
    /// The number of worker processes [default: 1]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// The transport between workers; auto is shm within a host [default: auto]
    #[arg(long, value_parser = ["auto", "shm", "tcp"])]
    transport: Option<String>,
    /// A storm.yaml; the options above override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Sets a configuration key, overriding all of the above
    #[arg(short = 'c', value_name = "key=value")]
    settings: Vec<String>,
    /// Reads the files this many times
    #[arg(long, value_name = "N", requires = "files")]
    repeat: Option<usize>,
    /// Tracks every line until all its words are counted
    #[arg(long)]
    acks: bool,
    /// Adds up equal words before they are sent to be counted
    #[arg(long)]
    combine: bool,
    /// Prints only the N most frequent words
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// The files to read [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Options {
    fn top(&self) -> usize {
        self.top.unwrap_or(usize::MAX)
    }
}

struct Split;

impl Bolt for Split {
    type In = str;
    type Out = str;

    fn execute(&mut self, line: &str, out: &mut Output<str>) -> Result {
        for word in line.split_ascii_whitespace() {
            out.emit(word);
        }
        Ok(())
    }
}

/// A word, and how often it came.
type Total = (&'static str, u64);

/// Takes the place of `Split` for `--combine`, which needs a number to add up.
struct SplitIntoPairs;

impl Bolt for SplitIntoPairs {
    type In = str;
    type Out = Total;

    fn execute(&mut self, line: &str, out: &mut Output<Total>) -> Result {
        for word in line.split_ascii_whitespace() {
            out.emit((word, 1));
        }
        Ok(())
    }
}

struct Count {
    counts: KeyedState<String, u64>,
    is_exactly_once: bool,
}

impl Count {
    fn new(task: &Context) -> Self {
        Self { counts: KeyedState::new(), is_exactly_once: task.is_exactly_once() }
    }

    fn add(&mut self, (word, times): (&str, u64), _: &mut Output<Total>) -> Result {
        *self.counts.get_or_default(word) += times;
        Ok(())
    }
}

impl Bolt for Count {
    type In = str;
    type Out = Total;

    fn execute(&mut self, word: &str, out: &mut Output<Total>) -> Result {
        self.add((word, 1), out)
    }

    fn finish(&mut self, _: Drain, out: &mut Output<Total>) -> Result {
        for (word, &count) in self.counts.iter() {
            out.emit((word, count));
        }
        Ok(())
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        // Without checkpoints every run reads the files from their start, so it must count afresh.
        if self.is_exactly_once {
            states.add("counts", &mut self.counts);
        }
    }
}

/// Returns the file that takes the totals of a run with checkpoints. What a worker has printed cannot
/// be taken back when it is killed, so the supervisor prints this file once the run has ended.
fn totals_file(config: &Config) -> Result<PathBuf> {
    let directory: Option<PathBuf> = config.get("topology.state.dir")?;
    Ok(directory.unwrap_or_default().join("word-count.totals"))
}

struct Report {
    totals: Vec<(u64, String)>,
    /// What was reported at the end of the input. A finished run that is started again gets no
    /// tuples, and takes this from its checkpoint.
    final_report: Vec<u8>,
    file: Option<PathBuf>,
    /// The most words to print. The file gets all of them, since the summary needs their sum.
    top: usize,
}

impl Report {
    fn new(task: &Context, top: usize) -> Result<Self> {
        let file = task.is_exactly_once().then(|| totals_file(task.config())).transpose()?;
        Ok(Self { totals: Vec::new(), final_report: Vec::new(), file, top })
    }

    fn write_to(&self, sink: impl Write, rows: usize) -> io::Result<()> {
        let mut sink = BufWriter::new(sink);
        for (count, word) in self.totals.iter().take(rows) {
            writeln!(sink, "{count}\t{word}")?;
        }
        sink.flush()
    }

    fn write_file(&self, report: &[u8]) -> Result {
        let Some(path) = &self.file else { return Ok(()) };
        Ok(fs::write(path, report).map_err(|error| in_file(path, &error))?)
    }
}

impl Bolt for Report {
    type In = Total;
    type Out = ();

    fn execute(&mut self, (word, count): (&str, u64), _: &mut Output<()>) -> Result {
        self.totals.push((count, word.to_owned()));
        Ok(())
    }

    fn finish(&mut self, reason: Drain, _: &mut Output<()>) -> Result {
        self.totals.sort_unstable_by(|a, b| b.0.cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        if self.file.is_none() {
            return ignore_broken_pipe(self.write_to(io::stdout().lock(), self.top));
        }
        let mut report = Vec::new();
        self.write_to(&mut report, self.totals.len())?;
        self.write_file(&report)?;
        if reason == Drain::EndOfInput {
            self.final_report = report;
        }
        Ok(())
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.file.is_some().then(|| self.final_report.clone()))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.final_report = state.to_owned();
        Ok(())
    }

    /// Replaces whatever another run has left in the file.
    fn recover(&mut self, _: u64) -> Result {
        self.write_file(&self.final_report)
    }
}

fn in_file(path: &Path, error: &io::Error) -> String {
    format!("{}: {error}", path.display())
}

fn ignore_broken_pipe(written: io::Result<()>) -> Result {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Prints the first `top` totals of a run with checkpoints, and returns the sum of all of them.
fn print_totals(path: &Path, top: usize) -> Result<u64> {
    let totals = fs::read_to_string(path).map_err(|error| in_file(path, &error))?;
    let shown: String = totals.split_inclusive('\n').take(top).collect();
    ignore_broken_pipe(io::stdout().write_all(shown.as_bytes()))?;
    Ok(totals.lines().filter_map(|line| line.split_once('\t')?.0.parse::<u64>().ok()).sum())
}

fn topology(options: &Options) -> Result<Topology> {
    let (files, repeat, acks) = (options.files.clone(), options.repeat.unwrap_or(1), options.acks);
    let mut topology = Topology::builder("word-count");
    let lines = topology.spout("lines", move |task| {
        let lines = if files.is_empty() { Lines::stdin(task) } else { Lines::open(&files, task) };
        lines.map(|lines| lines.repeat(repeat).tracked(acks))
    });
    let lines = lines.stream();
    let count = topology.bolt("count", Count::new).executors(2).tasks(4);
    let count = if options.combine {
        let split = topology.bolt("split", |_| SplitIntoPairs).executors(2).shuffle(&lines);
        let sum = Grouping::combining(|total, more| *total += more);
        count.subscribe_with(&split.stream(), sum, Count::add)
    } else {
        let split = topology.bolt("split", |_| Split).executors(2).shuffle(&lines);
        count.fields(&split.stream(), |word| Key::of(word))
    };
    let top = options.top();
    let report = topology.bolt("report", move |task| Report::new(task, top));
    // Writing to standard output can block.
    report.own_threads().global(&count.stream());
    Ok(topology.build()?)
}

fn config(options: &Options) -> Result<Config> {
    let mut config = Config::new().set("topology.worker.threads", "auto");
    if let Some(path) = &options.config {
        config = config.merge(Config::load(path)?);
    }
    if let Some(workers) = options.workers {
        config = config.set("topology.workers", workers);
    }
    if let Some(transport) = options.transport.as_deref() {
        config = config.set("topology.transport", transport);
    }
    Ok(options.settings.iter().try_fold(config, |config, setting| config.assign(setting))?)
}

fn words(status: &Status) -> u64 {
    status.counts("split").emitted
}

/// Keeps the rate of the last half second on one line of the terminal, while words are flowing.
fn show_rate(control: &Control) {
    let mut last = (0, Duration::ZERO);
    loop {
        thread::sleep(Duration::from_millis(500));
        let Ok(status) = control.status() else { return };
        let now = (words(&status), status.uptime);
        if status.state == State::Active && now.0 > last.0 {
            let rate = (now.0 - last.0) as f64 / (now.1 - last.1).as_secs_f64();
            let _ = write!(io::stderr(), "{} words, {rate:.0} words/s\x1b[K\r", now.0);
        }
        last = now;
    }
}

/// `total` is the number of all words. The rate leaves out those from before the last recovery.
fn summary(status: &Status, total: u64) -> String {
    let (words, seconds) = (words(status), status.uptime.as_secs_f64());
    let transports: BTreeSet<_> = status.lanes.iter().map(|lane| lane.transport).collect();
    let mut transports: Vec<_> = transports.iter().map(ToString::to_string).collect();
    let network = status.workers.iter().find_map(|worker| worker.network.as_ref());
    if let Some((tcp, network)) = transports.last_mut().filter(|last| *last == "tcp").zip(network) {
        *tcp += &format!(" on {}", network.driver);
    }
    let stopped = if status.state == State::Stopped { "stopped before the end: " } else { "" };
    format!(
        "{stopped}{total} words in {seconds:.3} s, {:.0} words/s; workers: {}; transport: {}",
        words as f64 / seconds,
        status.workers.len(),
        transports.join(", "),
    )
}

/// Returns the final status, and the number of all words.
fn run(options: &Options) -> Result<(Status, u64)> {
    let topology = topology(options)?;
    // A worker is this program started again. It leaves here, and is sent the configuration.
    eyewall_runtime::serve_if_worker(&[&topology]);

    let config = config(options)?;
    let running = topology.start(config.clone())?;
    if io::stderr().is_terminal() {
        let control = running.control().clone();
        thread::spawn(move || show_rate(&control));
    }
    let status = running.wait_with_signals()?;
    let total = match status.checkpoints {
        Some(_) if status.state != State::Left => {
            print_totals(&totals_file(&config)?, options.top())?
        }
        _ => words(&status),
    };
    // At least once is not exactly once: some words of a replayed line were counted already.
    match status.counts("lines").failed {
        0 => Ok((status, total)),
        lines => Err(format!("{lines} lines were replayed, so the counts may be too high").into()),
    }
}

fn main() -> ExitCode {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).without_time().with_target(false);
    log.with_ansi(false).with_max_level(tracing::Level::WARN).init();

    let (line, code) = match run(&Options::parse()) {
        Ok((status, total)) if status.state == State::Stopped => (summary(&status, total), 130),
        Ok((status, total)) => (summary(&status, total), 0),
        Err(error) => (format!("error: {error}"), 1),
    };
    let clear = if io::stderr().is_terminal() { "\x1b[K" } else { "" };
    let _ = writeln!(io::stderr(), "{clear}{line}");
    ExitCode::from(code)
}
