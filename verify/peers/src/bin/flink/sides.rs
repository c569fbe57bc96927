//! Runs a query on either side, in a process of its own, and reads what it wrote.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use eyewall_runtime::Config;

use crate::{Result, queries, source::STARTED};

/// What one run came to.
pub struct Run {
    /// From the first read until the last row is committed.
    pub seconds: f64,
    /// The peak of the process's resident memory.
    pub mebibytes: f64,
    /// The rows, sorted.
    pub rows: Vec<String>,
}

/// Runs our side in a new process.
pub fn run_ours(query: &str, events: &Path, settings: &[String]) -> Result<Run> {
    let directory = tempfile::tempdir_in(events)?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["child", query]).arg(events).arg(directory.path()).args(settings);
    let output = command.stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("our side of {query} ended with {}", output.status).into());
    }
    let figures = String::from_utf8(output.stdout)?;
    let (seconds, mebibytes) = figures.trim().split_once(' ').ok_or("expected two figures")?;
    let rows = sorted_rows(directory.path())?;
    Ok(Run { seconds: seconds.parse()?, mebibytes: mebibytes.parse()?, rows })
}

/// The process that `run_ours` starts. Like Flink's, it holds the coordinator and the one worker.
pub fn child(query: &str, events: &Path, directory: &Path, settings: &[String]) -> Result {
    let config = Config::new()
        .set("topology.worker.threads", "auto")
        .set("topology.watermark.max.drift.secs", 3)
        .set("topology.guarantee", "exactly-once")
        .set("topology.state.dir", directory.join("state").to_str().ok_or("a path is not text")?);
    let config = settings.iter().try_fold(config, |config, setting| config.assign(setting))?;
    queries::topology(query, events, directory.join("rows"))?.run_local(config)?;
    let seconds = STARTED.get().ok_or("no spout was activated")?.elapsed().as_secs_f64();
    println!("{seconds} {}", peak_mebibytes(std::process::id())?);
    Ok(())
}

/// A Java process that runs one query again and again, and so stays warm.
pub struct Flink {
    process: Child,
    answers: BufReader<ChildStdout>,
    events: PathBuf,
}

impl Flink {
    /// `build` is what `build-flink` made. Each of `settings` is an option of Java's if it begins with
    /// a hyphen, and otherwise a `key=value` of Flink's.
    pub fn start(build: &Path, query: &str, events: &Path, settings: &[String]) -> Result<Self> {
        let (java, flink): (Vec<_>, Vec<_>) = settings.iter().partition(|it| it.starts_with('-'));
        let mut command = Command::new("java");
        command
            .args(["-XX:+UseParallelGC", "-XX:+UseTransparentHugePages", "-Xms2g", "-Xmx2g"])
            .args(java);
        command.arg("-cp").arg(format!("{0}/classes:{0}/pyflink/lib/*", build.display()));
        command.args(["Runner", query]).arg(events).args(flink);
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = process.map_err(|error| format!("cannot start java: {error}"))?;
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        Ok(Self { process, answers, events: events.to_owned() })
    }

    pub fn run(&mut self) -> Result<Run> {
        let directory = tempfile::tempdir_in(&self.events)?;
        let requests = self.process.stdin.as_mut().expect("it is piped");
        writeln!(requests, "{}", directory.path().display())?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        Ok(Run {
            seconds: answer.trim().parse().map_err(|_| format!("Flink answered {answer:?}"))?,
            mebibytes: peak_mebibytes(self.process.id())?,
            rows: sorted_rows(directory.path())?,
        })
    }
}

impl Drop for Flink {
    fn drop(&mut self) {
        // Java leaves at the end of its standard input, and removes its temporary files.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}

fn peak_mebibytes(process: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

/// Reads the committed files under `directory/rows`. Both sides begin the others' names with a dot.
fn sorted_rows(directory: &Path) -> Result<Vec<String>> {
    let mut rows = Vec::new();
    let mut unvisited = vec![directory.join("rows")];
    while let Some(path) = unvisited.pop() {
        if path.is_dir() {
            for entry in fs::read_dir(path)? {
                unvisited.push(entry?.path());
            }
        } else if !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
            rows.extend(fs::read_to_string(path)?.lines().map(str::to_owned));
        }
    }
    rows.sort_unstable();
    Ok(rows)
}
