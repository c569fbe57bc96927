//! A pystorm bolt in a topology with acks, and the same script on the same messages from a file.
//!
//! The script times itself from its first tuple to its last, so Python's start counts on neither side.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::OnceLock,
};

use eyewall_runtime::{
    Bolt, Config, Next, Output, Spout, SpoutOutput, Topology,
    shell::{JsonTuple, ShellBolt},
};

use crate::Result;

/// A shared machine changes Python's speed by half within seconds, so the runs of a pair are short.
const LINES: u64 = 15_000;
const SCRIPT: &str = include_str!("shout.py");
const PYSTORM: &str = "pystorm==3.1.4";

fn line(number: u64) -> String {
    format!("line {number} is about as long as one of a book")
}

/// Returns a Python that has pystorm. The first call installs one beside this program.
fn python() -> Result<&'static Path> {
    static PYTHON: OnceLock<PathBuf> = OnceLock::new();
    if let Some(python) = PYTHON.get() {
        return Ok(python);
    }
    let directory = std::env::current_exe()?.with_file_name("python");
    let python = directory.join("bin/python3");
    let succeeds = |command: &mut Command| command.output().is_ok_and(|it| it.status.success());
    let has_pystorm = succeeds(Command::new(&python).args(["-c", "import pystorm"]))
        || (succeeds(Command::new("python3").args(["-m", "venv"]).arg(&directory))
            && succeeds(Command::new(&python).args(["-m", "pip", "install", PYSTORM])));
    if !has_pystorm {
        return Err(
            format!("cannot install {PYSTORM} in a virtual environment at {directory:?}").into()
        );
    }
    Ok(PYTHON.get_or_init(|| python))
}

fn script(directory: &Path) -> Result<Command> {
    let mut command = Command::new(python()?);
    command.args(["-c", SCRIPT, &LINES.to_string()]).arg(directory.join("seconds"));
    Ok(command)
}

/// Returns the rate that the script has measured, in thousands of tuples a second.
fn rate(directory: &Path) -> Result<f64> {
    let seconds: f64 = fs::read_to_string(directory.join("seconds"))?.parse()?;
    Ok(LINES as f64 / seconds / 1e3)
}

/// The script's output goes to `/dev/null`, which is the cheapest place for it.
pub fn from_file() -> Result<f64> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("messages");
    let mut file = BufWriter::new(File::create(&path)?);
    let context = r#"{"source->stream->fields":{"lines":{"default":["line"]}}}"#;
    writeln!(file, "{{\"conf\":{{}},\"context\":{context},\"pidDir\":\".\"}}\nend")?;
    for number in 0..LINES {
        let source = r#""comp":"lines","stream":"default","task":1"#;
        let (id, line) = (2 * number + 1, line(number));
        writeln!(file, "{{\"id\":\"{id}\",{source},\"tuple\":[\"{line}\"]}}\nend")?;
    }
    file.flush()?;
    let mut command = script(directory.path())?;
    // It exits with an error at the end of its input, and has written its time by then.
    command.current_dir(&directory).stdin(File::open(path)?).stdout(Stdio::null()).status()?;
    rate(directory.path())
}

struct Lines(u64);

impl Spout for Lines {
    type Out = JsonTuple<'static>;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        out.emit_tracked((), JsonTuple::new(["line"], [line(self.0)])?);
        self.0 += 1;
        Ok(if self.0 == LINES { Next::Finished } else { Next::Emitted })
    }
}

struct Check;

impl Bolt for Check {
    type In = JsonTuple<'static>;
    type Out = ();

    fn execute(&mut self, tuple: JsonTuple<'_>, _: &mut Output<()>) -> Result {
        if tuple.get::<&str>("line")?.starts_with("LINE ") {
            Ok(())
        } else {
            Err(format!("the bolt emitted {tuple:?}").into())
        }
    }
}

pub fn in_topology() -> Result<f64> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().to_owned();
    python()?;
    let mut topology = Topology::builder("pystorm");
    let lines = topology.spout("lines", |_| Lines(0)).output_fields(["line"]).stream();
    let shout = topology.bolt("shout", move |task| ShellBolt::from_command(script(&path)?, task));
    let shouted = shout.output_fields(["line"]).shuffle(&lines).stream();
    topology.bolt("check", |_| Check).shuffle(&shouted);
    let status = topology.build()?.run_local(Config::new())?;
    let counts = [status.counts("lines").acked, status.counts("check").executed];
    if counts != [LINES; 2] {
        return Err(format!("{counts:?} of {LINES} lines were acked and checked").into());
    }
    rate(directory.path())
}
