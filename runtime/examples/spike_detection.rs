//! Finds the readings in a CSV file that stray from their moving average.
//!
//! A thread parses the file and feeds `readings`. `detect` keeps the average, and `print` writes
//! `time<TAB>value<TAB>average` for each spike.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    num::NonZeroUsize,
    path::PathBuf,
    process::ExitCode,
    thread,
};

use clap::Parser;
use eyewall_runtime::{
    Bolt, Config, Context, Next, Output, Result, Spout, SpoutOutput, Topology, Tuple,
    spouts::{self, Feeder, Inlet},
};

/// Prints the readings in a CSV file that stray from their moving average.
#[derive(Clone, Parser)]
#[command(name = "spike_detection")]
struct Options {
    /// How many earlier readings are averaged
    #[arg(long, default_value = "100")]
    window: NonZeroUsize,
    /// How far a spike is from the average, as a fraction of it
    #[arg(long, default_value_t = 0.25)]
    threshold: f64,
    /// The heading of the column of times
    #[arg(long, default_value = "timestamp")]
    time: String,
    /// The heading of the column of values
    #[arg(long, default_value = "value")]
    value: String,
    /// In UTF-8, with commas, semicolons, tabs or bars between its columns
    file: PathBuf,
}

#[derive(Tuple)]
struct Reading<'a> {
    time: &'a str,
    value: f64,
}

/// A reading, and the average before it.
type Spike = (Reading<'static>, f64);

/// A time and a value.
type Row = (String, f64);

struct Readings(Inlet<Row>);

impl Readings {
    fn open(options: Options, task: &Context) -> Result<Self> {
        let (mut feeder, feed) = spouts::feed(1024);
        thread::spawn(move || {
            if let Err(error) = read(&options, &mut feeder) {
                feeder.fail(format!("{}: {error}", options.file.display()));
            }
        });
        feed.open(task).map(Self)
    }
}

impl Spout for Readings {
    type Out = Reading<'static>;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        self.0.poll(|(time, value)| out.emit(Reading { time: &time, value }))
    }
}

struct Detect {
    options: Options,
    window: VecDeque<f64>,
}

impl Bolt for Detect {
    type In = Reading<'static>;
    type Out = Spike;

    fn execute(&mut self, reading: Reading<'_>, out: &mut Output<Spike>) -> Result {
        let value = reading.value;
        if self.window.len() == self.options.window.get() {
            let average = self.window.iter().sum::<f64>() / self.window.len() as f64;
            if (value - average).abs() > self.options.threshold * average.abs() {
                out.emit((reading, average));
            }
            self.window.pop_front();
        }
        self.window.push_back(value);
        Ok(())
    }
}

struct Print;

impl Bolt for Print {
    type In = Spike;
    type Out = ();

    fn execute(&mut self, (spike, average): (Reading<'_>, f64), _: &mut Output<()>) -> Result {
        let time = spike.time.escape_debug();
        match writeln!(io::stdout(), "{time}\t{:.2}\t{average:.2}", spike.value) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// A file that has been read up to its headings.
struct Table {
    csv: csv::Reader<File>,
    columns: usize,
    time: usize,
    value: usize,
}

impl Table {
    /// Tries each delimiter, and looks past the titles that spreadsheets put above the headings.
    fn open(options: &Options) -> Result<Self> {
        let Options { time, value, file, .. } = options;
        let mut format = csv::ReaderBuilder::new();
        format.has_headers(false).flexible(true).trim(csv::Trim::All);
        for &delimiter in b",;\t|" {
            let mut csv = format.delimiter(delimiter).from_path(file)?;
            let found = csv.records().take(100).flatten().find_map(|row| {
                let find = |name| row.iter().position(|cell| cell.eq_ignore_ascii_case(name));
                Some((row.len(), find(time)?, find(value)?))
            });
            if let Some((columns, time, value)) = found {
                return Ok(Self { csv, columns, time, value });
            }
        }
        Err(format!("found no headings {time:?} and {value:?} in UTF-8; see --help").into())
    }

    fn parse(&self, row: &csv::ByteRecord) -> Result<Row> {
        if row.iter().skip(self.columns).any(|extra| !extra.is_empty()) {
            return Err("there are more cells than headings".into());
        }
        let cell = |index| String::from_utf8_lossy(row.get(index).unwrap_or_default());
        // A row of totals has a label in place of a time, and must not count as a reading.
        if !cell(self.time).contains(|c: char| c.is_ascii_digit()) {
            return Err(format!("{:?} is no time", cell(self.time)).into());
        }
        match cell(self.value).parse::<f64>() {
            Ok(value) if value.is_finite() => Ok((cell(self.time).into_owned(), value)),
            _ => Err(format!("{:?} is no number like 1234.5", cell(self.value)).into()),
        }
    }
}

fn read(options: &Options, feeder: &mut Feeder<Row>) -> Result {
    let mut table = Table::open(options)?;
    let mut row = csv::ByteRecord::new();
    while table.csv.read_byte_record(&mut row)? {
        match table.parse(&row) {
            Ok(reading) => feeder.send(reading)?,
            Err(_) if row.as_slice().is_empty() => {}
            Err(error) => {
                // The CSV reader's own line numbers are off with CRLF line ends, so count them here.
                let read = File::open(&options.file)?.take(table.csv.position().byte());
                let line = BufReader::new(read).split(b'\n').count();
                return Err(format!("line {line}: {error}").into());
            }
        }
    }
    Ok(())
}

fn run(options: Options) -> Result {
    let for_spout = options.clone();
    let mut topology = Topology::builder("spike-detection");
    let readings = topology.spout("readings", move |task| Readings::open(for_spout.clone(), task));
    let detect = move |_: &Context| Detect { options: options.clone(), window: VecDeque::new() };
    let spikes = topology.bolt("detect", detect).global(&readings.stream()).stream();
    topology.bolt("print", |_| Print).global(&spikes);

    let counts = topology.build()?.run(Config::new())?.counts("detect");
    eprintln!("spikes: {} of {} readings", counts.emitted, counts.executed);
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = run(Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
