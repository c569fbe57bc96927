//! Counts each user's clicks in tumbling, sliding and session windows, exactly once from file to file.
//!
//! One task reads the files and one parses them, so which events are late depends on the input alone.
//! The rows are then the same with any number of workers, and however often they are killed.

use std::{
    borrow::Cow,
    fmt::{self, Display, Write as _},
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use clap::Parser;
use eyewall_runtime::{
    Config, Context, Output, Port, Result, Timestamp, Topology, Tuple, limits,
    sinks::FileSink,
    spouts::{InvalidLine, Lines},
    status::State,
    windows::{KeyedStream, Window, Windows},
};

const DISORDER: Duration = Duration::from_secs(5);
const MINUTE: Duration = Duration::from_secs(60);
const SLIDE: Duration = Duration::from_secs(10);
const GAP: Duration = Duration::from_secs(30);

const STATE_DIR: &str = "topology.state.dir";
const NOT_TEXT: Port<InvalidLine> = Port::new("not-text");
const MALFORMED: Port<str> = Port::new("malformed");

/// Counts each user's clicks in windows of event time.
///
/// Each line of input is a JSON object with `ts` (whole milliseconds), `user` and `page` (text). Blank
/// lines are passed over, and any other line is set aside in `malformed` under the state directory.
///
/// The files in DIR hold rows of kind, start, end, user and count, separated by tabs. The kinds are
/// tumble (60 s), slide (60 s, every 10 s), session (a gap of 30 s), and late for each event that is
/// more than 5 s behind the newest before it. In a user's name a backslash, tab, line feed and
/// carriage return are written \\, \t, \n and \r. Names that begin with a dot are not output yet.
///
/// It keeps its state in topology.state.dir, by default DIR/.state, and goes on from there when it is
/// started again.
#[derive(Parser)]
#[command(name = "clickstream")]
struct Options {
    /// Follows the files, which may be glob patterns, as they grow and are rotated
    #[arg(long)]
    follow: bool,
    /// The number of worker processes [default: 1]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// What joins the workers; auto is shm within a host [default: auto]
    #[arg(long, value_parser = ["auto", "shm", "tcp"])]
    transport: Option<String>,
    /// Sets a configuration key, and wins over the options above
    #[arg(short = 'c', value_name = "key=value")]
    settings: Vec<String>,
    /// The directory for the rows
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The files to read, in order
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

#[derive(serde::Deserialize)]
struct Event<'a> {
    ts: serde_json::Number,
    #[serde(borrow)]
    user: Cow<'a, str>,
    #[serde(borrow, rename = "page")]
    _page: Cow<'a, str>,
}

impl Event<'_> {
    /// Returns `ts` if it is whole and in range. Some exports write it as `1000.0` or `1e3`.
    fn time(&self) -> Option<Timestamp> {
        let is_exact = |float: &f64| float.fract() == 0.0 && float.abs() < (1_u64 << 53) as f64;
        let from_float = || self.ts.as_f64().filter(is_exact).map(|float| float as Timestamp);
        self.ts.as_i64().or_else(from_float).filter(|time| limits::TIMESTAMPS.contains(time))
    }
}

#[derive(Tuple)]
struct Click<'a> {
    time: Timestamp,
    user: &'a str,
}

fn parse(line: &str, out: &mut Output<Click<'static>>) -> Result {
    let text = line.trim();
    if text.is_empty() {
        return Ok(());
    }
    match serde_json::from_str::<Event>(text) {
        // Serde would also take an array of three values for an event.
        Ok(event)
            if text.starts_with('{')
                && let Some(time) = event.time() =>
        {
            out.emit(Click { time, user: &event.user });
        }
        _ => out.to(MALFORMED).emit(line),
    }
    Ok(())
}

/// Text that cannot be taken for the end of a column or of a row.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '\\' => f.write_str(r"\\"),
            '\t' => f.write_str(r"\t"),
            '\n' => f.write_str(r"\n"),
            '\r' => f.write_str(r"\r"),
            other => f.write_char(other),
        })
    }
}

fn row(kind: &str, start: Timestamp, end: Timestamp, user: &str, count: u64) -> String {
    format!("{kind}\t{start}\t{end}\t{}\t{count}", Escaped(user))
}

/// Opens a sink that publishes its lines at every checkpoint.
fn file_sink(directory: &Path, task: &Context) -> Result<FileSink> {
    Ok(FileSink::open(directory, task)?.roll_after(Duration::ZERO))
}

fn state_directory(config: &Config) -> Result<PathBuf> {
    Ok(config.get(STATE_DIR)?.ok_or("topology.state.dir cannot be empty")?)
}

fn malformed_directory(config: &Config) -> Result<PathBuf> {
    Ok(state_directory(config)?.join("malformed"))
}

fn topology(options: &Options) -> Result<Topology> {
    let mut topology = Topology::builder("clickstream");
    let files = options.files.clone();
    let follow = options.follow;
    let lines = topology.spout("lines", move |task| {
        let lines = if follow { Lines::follow(&files, task) } else { Lines::open(&files, task) };
        lines.map(|lines| lines.resumable().set_aside_invalid(NOT_TEXT))
    });
    let parse = topology.flat_map("parse", &lines.stream(), parse);
    let parse = parse.timestamps(DISORDER, |click| click.time);

    let late = topology.flat_map("late", &parse.late(), |click, out: &mut Output<str>| {
        out.emit(&row("late", click.time, click.time, click.user, 1));
        Ok(())
    });
    let directory = options.out.clone();
    let sink = topology.bolt("rows", move |task| file_sink(&directory, task)).own_threads();
    let mut sink = sink.shuffle(&late.stream());

    let clicks = KeyedStream::event_time(&parse.stream(), |click| click.user, |click| click.time);
    for (kind, windows) in [
        ("tumble", Windows::tumbling(MINUTE)),
        ("slide", Windows::sliding(MINUTE, SLIDE)),
        ("session", Windows::session(GAP)),
    ] {
        let emit = move |user: &str, window: Window, count, out: &mut Output<str>| {
            out.emit(&row(kind, window.start, window.end, user, count));
            Ok(())
        };
        let counts = topology.window_count(kind, &clicks, windows, emit).executors(2).tasks(4);
        sink = sink.shuffle(&counts.stream());
    }

    let not_text = lines.port(NOT_TEXT);
    let not_text =
        topology.flat_map("not-text", &not_text, |(_, _, line), out: &mut Output<str>| {
            out.emit(&String::from_utf8_lossy(line));
            Ok(())
        });
    topology
        .bolt("malformed", |task| file_sink(&malformed_directory(task.config())?, task))
        .own_threads()
        .shuffle(&parse.port(MALFORMED))
        .shuffle(&not_text.stream());
    Ok(topology.build()?)
}

fn config(options: &Options) -> Result<Config> {
    let mut config = Config::new()
        .set("topology.guarantee", "exactly-once")
        .set("topology.worker.threads", "auto");
    if let Some(state) = options.out.join(".state").to_str() {
        config = config.set(STATE_DIR, state);
    }
    if let Some(workers) = options.workers {
        config = config.set("topology.workers", workers);
    }
    if let Some(transport) = options.transport.as_deref() {
        config = config.set("topology.transport", transport);
    }
    Ok(options.settings.iter().try_fold(config, |config, setting| config.assign(setting))?)
}

/// Counts the published lines. Unlike a task's counts, that is exact after any number of crashes.
fn count_lines(directory: &Path) -> io::Result<usize> {
    let mut lines = 0;
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            for line in BufReader::new(File::open(entry.path())?).split(b'\n') {
                line?;
                lines += 1;
            }
        }
    }
    Ok(lines)
}

fn run(options: &Options) -> Result<ExitCode> {
    let topology = topology(options)?;
    // A worker is this program started again. It leaves here, and is sent the configuration.
    eyewall_runtime::serve_if_worker(&[&topology]);

    let config = config(options)?;
    let malformed = malformed_directory(&config)?;
    let state = state_directory(&config)?;
    let status = topology.run(config)?;
    let has_recovered = status.checkpoints.as_ref().is_some_and(|it| it.recoveries > 0);
    if status.state == State::Finished && status.counts("lines").emitted == 0 && !has_recovered {
        eprintln!("no new lines; to start afresh, remove the rows and {}", state.display());
    }
    match count_lines(&malformed)? {
        0 => {}
        lines => eprintln!("malformed lines: {lines}, set aside in {}", malformed.display()),
    }
    if status.state == State::Stopped && !options.follow {
        eprintln!("stopped before the end; the same command goes on from here");
        return Ok(ExitCode::from(130));
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).without_time().with_target(false);
    log.with_ansi(false).with_max_level(tracing::Level::WARN).init();

    run(&Options::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
