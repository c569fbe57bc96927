//! Counts words across threads, processes and TCP.
//!
//! `lines` reads the text, `split` cuts each line into words, four `count` tasks each count their
//! share of the words, and `report` prints them all when the input has ended. The executors of a
//! worker share one thread for each core. With `--combine`, `split` adds up equal words before it
//! sends them.

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
    thread,
    time::Duration,
};

use clap::Parser;
use eyewall_runtime::{
    Bolt, Config, Control, Drain, Grouping, Key, Output, Result, Topology,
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
    /// What joins the workers; auto is shm within a host [default: auto]
    #[arg(long, value_parser = ["auto", "shm", "tcp"])]
    transport: Option<String>,
    /// A storm.yaml; the options above win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Sets a configuration key, and wins over all of the above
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
    /// The files to read [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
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

#[derive(Default)]
struct Count(foldhash::HashMap<Box<str>, u64>);

impl Count {
    fn add(&mut self, (word, times): (&str, u64), _: &mut Output<Total>) -> Result {
        match self.0.get_mut(word) {
            Some(count) => *count += times,
            None => {
                self.0.insert(word.into(), times);
            }
        }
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
        for (word, &count) in &self.0 {
            out.emit((word, count));
        }
        Ok(())
    }
}

#[derive(Default)]
struct Report(Vec<(u64, String)>);

impl Bolt for Report {
    type In = Total;
    type Out = ();

    fn execute(&mut self, (word, count): (&str, u64), _: &mut Output<()>) -> Result {
        self.0.push((count, word.to_owned()));
        Ok(())
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        self.0.sort_unstable_by(|a, b| b.0.cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        let mut stdout = BufWriter::new(io::stdout().lock());
        let written =
            self.0.iter().try_for_each(|(count, word)| writeln!(stdout, "{count}\t{word}"));
        match written.and_then(|()| stdout.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

fn topology(options: &Options) -> Result<Topology> {
    let (files, repeat, acks) = (options.files.clone(), options.repeat.unwrap_or(1), options.acks);
    let mut topology = Topology::builder("word-count");
    let lines = topology.spout("lines", move |task| {
        let lines = if files.is_empty() { Lines::stdin(task) } else { Lines::open(&files, task) };
        lines.map(|lines| lines.repeat(repeat).tracked(acks))
    });
    let lines = lines.stream();
    let count = topology.bolt("count", |_| Count::default()).executors(2).tasks(4);
    let count = if options.combine {
        let split = topology.bolt("split", |_| SplitIntoPairs).executors(2).shuffle(&lines);
        let sum = Grouping::combining(|total, more| *total += more);
        count.subscribe_with(&split.stream(), sum, Count::add)
    } else {
        let split = topology.bolt("split", |_| Split).executors(2).shuffle(&lines);
        count.fields(&split.stream(), |word| Key::of(word))
    };
    // Writing to standard output can block.
    topology.bolt("report", |_| Report::default()).own_threads().global(&count.stream());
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

fn summary(status: &Status) -> String {
    let (words, seconds) = (words(status), status.uptime.as_secs_f64());
    let transports: BTreeSet<_> = status.lanes.iter().map(|lane| lane.transport).collect();
    let mut transports: Vec<_> = transports.iter().map(ToString::to_string).collect();
    let network = status.workers.iter().find_map(|worker| worker.network.as_ref());
    if let Some((tcp, network)) = transports.last_mut().filter(|last| *last == "tcp").zip(network) {
        *tcp += &format!(" on {}", network.driver);
    }
    let stopped = if status.state == State::Stopped { "stopped before the end: " } else { "" };
    format!(
        "{stopped}{words} words in {seconds:.3} s, {:.0} words/s; workers: {}; transport: {}",
        words as f64 / seconds,
        status.workers.len(),
        transports.join(", "),
    )
}

fn run(options: &Options) -> Result<Status> {
    let topology = topology(options)?;
    // A worker is this program started again. It leaves here, and is sent the configuration.
    eyewall_runtime::serve_if_worker(&[&topology]);

    let running = topology.start(config(options)?)?;
    if io::stderr().is_terminal() {
        let control = running.control().clone();
        thread::spawn(move || show_rate(&control));
    }
    let status = running.wait_with_signals()?;
    // At least once is not exactly once: some words of a replayed line were counted already.
    match status.counts("lines").failed {
        0 => Ok(status),
        lines => Err(format!("{lines} lines were replayed, so the counts may be too high").into()),
    }
}

fn main() -> ExitCode {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).without_time().with_target(false);
    log.with_ansi(false).with_max_level(tracing::Level::WARN).init();

    let (line, code) = match run(&Options::parse()) {
        Ok(status) if status.state == State::Stopped => (summary(&status), 130),
        Ok(status) => (summary(&status), 0),
        Err(error) => (format!("error: {error}"), 1),
    };
    let clear = if io::stderr().is_terminal() { "\x1b[K" } else { "" };
    let _ = writeln!(io::stderr(), "{clear}{line}");
    ExitCode::from(code)
}
