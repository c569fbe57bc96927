//! What checkpoints cost: in rate, in the time to recover, and with a large state.

use std::{
    fmt::Write,
    fs, thread,
    time::{Duration, Instant},
};

use eyewall_runtime::{
    Bolt, Config, Drain, Gauge, Key, KeyedState, Next, Output, Running, Spout, SpoutOutput,
    StateRegistry, Topology, status::Status,
};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

use super::{
    text::Text,
    trial::{Trial, print_end, print_start},
    words::Split,
};
use crate::Result;

/// Returns a new directory, and a configuration with checkpoints into it, which the trial overrides.
fn exactly_once(trial: &Trial) -> Result<(TempDir, Config)> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().to_str().ok_or("the temporary directory's name is not text")?;
    let config = Config::new().set("topology.guarantee", "exactly-once");
    let config = config.set("topology.state.dir", path).merge(trial.config()?);
    Ok((directory, config))
}

fn wait_for(running: &Running, holds: impl Fn(&Status) -> bool) -> Result<Status> {
    loop {
        let status = running.control().status()?;
        if holds(&status) {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// Emits some lines that are already in memory, many times over, and can be rewound.
struct Passes {
    lines: &'static [&'static str],
    next: usize,
    passes_left: usize,
}

impl Spout for Passes {
    type Out = str;
    type Id = ();

    fn activate(&mut self) -> Result {
        print_start();
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        match self.lines.get(self.next) {
            _ if self.passes_left == 0 => return Ok(Next::Finished),
            Some(line) => {
                out.emit(line);
                self.next += 1;
            }
            None => {
                self.next = 0;
                self.passes_left -= 1;
            }
        }
        Ok(Next::Emitted)
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(format!("{} {}", self.next, self.passes_left).into()))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        let (next, passes_left) = str::from_utf8(state)?.split_once(' ').ok_or("it is damaged")?;
        self.next = next.parse()?;
        self.passes_left = passes_left.parse()?;
        Ok(())
    }
}

#[derive(Default)]
struct Count(KeyedState<String, u64>);

impl Bolt for Count {
    type In = str;
    type Out = ();

    fn execute(&mut self, word: &str, _: &mut Output<()>) -> Result {
        *self.0.get_or_default(word) += 1;
        Ok(())
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        print_end();
        println!("words {}", self.0.iter().map(|(_, count)| count).sum::<u64>());
        println!("bytes {}", self.0.iter().map(|(word, n)| word.len() as u64 * n).sum::<u64>());
        Ok(())
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        states.add("counts", &mut self.0);
    }
}

/// Counts words exactly once. With the setting `kill`, it kills a worker after a checkpoint, and
/// prints how long it takes until words are counted again.
pub fn word_count(trial: &Trial) -> Result {
    let text = Text::of(trial)?;
    let passes_left = text.passes(trial.number("words")?);
    let executors = trial.number("executors")? as usize;
    let mut topology = Topology::builder("word-count");
    let spout = topology.spout("lines", move |task| {
        let share = text.lines.len().div_ceil(task.task_count());
        let lines = text.lines.chunks(share).nth(task.task_index()).unwrap_or_default();
        Passes { lines, next: 0, passes_left }
    });
    let lines = spout.executors(executors).stream();
    let words = topology.bolt("split", |_| Split).executors(executors).shuffle(&lines).stream();
    let count = topology.bolt("count", |_| Count::default()).executors(executors);
    count.fields(&words, |word| Key::of(word));
    let topology = topology.build()?;
    eyewall_runtime::serve_if_worker(&[&topology]);

    let (_directory, config) = exactly_once(trial)?;
    let running = topology.start(config)?;
    if trial.flag("kill")? {
        running.control().checkpoint()?;
        let pid = running.control().status()?.workers[0].pid.ok_or("a worker is down")?;
        let killed_at = Instant::now();
        kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL)?;
        wait_for(&running, |status| {
            let has_recovered = status.checkpoints.as_ref().is_some_and(|it| it.recoveries > 0);
            has_recovered && status.counts("count").executed > 0
        })?;
        println!("recovery {}", killed_at.elapsed().as_secs_f64() * 1e3);
    }
    running.wait()?;
    Ok(())
}

/// Emits each of `keys` names once, and then goes on for ever with the same names in another order.
struct Names {
    emitted: u64,
    keys: u64,
    name: String,
}

impl Spout for Names {
    type Out = str;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let number = if self.emitted < self.keys { self.emitted } else { self.emitted * 7919 };
        self.name.clear();
        write!(self.name, "user-{}", number % self.keys)?;
        out.emit(&self.name);
        self.emitted += 1;
        Ok(Next::Emitted)
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.emitted.to_le_bytes().into()))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.emitted = u64::from_le_bytes(state.try_into()?);
        Ok(())
    }
}

/// Counts names, and keeps the longest time between two calls since a checkpoint began.
struct TimedCount {
    counts: KeyedState<String, u64>,
    last_call: Instant,
    longest_pause: Option<Duration>,
    pause: Gauge,
    keys: Gauge,
}

impl Bolt for TimedCount {
    type In = str;
    type Out = ();

    fn execute(&mut self, name: &str, _: &mut Output<()>) -> Result {
        *self.counts.get_or_default(name) += 1;
        let now = Instant::now();
        let pause = now - std::mem::replace(&mut self.last_call, now);
        if self.longest_pause.is_some_and(|longest| pause > longest) {
            self.longest_pause = Some(pause);
            self.pause.set(pause.as_secs_f64() * 1e3);
        }
        Ok(())
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        states.add("counts", &mut self.counts);
    }

    fn prepare_checkpoint(&mut self, checkpoint: u64) -> Result {
        // The first one is taken at the start, with no keys.
        if checkpoint > 1 {
            self.longest_pause.get_or_insert_default();
        }
        Ok(())
    }

    fn recover(&mut self, _: u64) -> Result {
        self.keys.set(self.counts.len() as f64);
        Ok(())
    }
}

/// Returns a field of the only worker's `/proc/PID/status`, in MiB.
fn memory(status: &Status, field: &str) -> Result<f64> {
    let pid = status.workers[0].pid.ok_or("the worker is down")?;
    let text = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = text.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    Ok(kib.ok_or_else(|| format!("the kernel shows no {field}"))?.parse::<f64>()? / 1024.0)
}

/// Gives one task `keys` keys, and takes a checkpoint while they are changed as fast as they can be.
/// With the setting `restore`, it then starts again from that.
pub fn large_state(trial: &Trial) -> Result {
    let keys = trial.number("keys")?;
    let mut topology = Topology::builder("large-state");
    let names = topology.spout("names", move |_| Names { emitted: 0, keys, name: String::new() });
    let count = topology.bolt("count", |task| -> Result<_> {
        Ok(TimedCount {
            counts: KeyedState::new(),
            last_call: Instant::now(),
            longest_pause: None,
            pause: task.gauge("pause")?,
            keys: task.gauge("keys")?,
        })
    });
    count.fields(&names.stream(), |name| Key::of(name));
    let topology = topology.build()?;
    eyewall_runtime::serve_if_worker(&[&topology]);

    let gauge = |status: &Status, name: &str| {
        status.tasks.iter().find_map(|task| task.gauges.get(name)).copied().unwrap_or_default()
    };
    let (_directory, config) = exactly_once(trial)?;
    let config = config.set("topology.state.checkpoint.interval.ms", 3_600_000);
    let running = topology.start(config.clone())?;
    let filled = wait_for(&running, |status| status.counts("count").executed >= keys)?;
    let state = memory(&filled, "RssAnon:")?;

    let began = Instant::now();
    running.control().checkpoint()?;
    println!("checkpoint {}", began.elapsed().as_secs_f64() * 1e3);
    let status = running.control().status()?;
    let mut peak = memory(&status, "VmHWM:")?;
    println!("pause {}", gauge(&status, "pause"));
    drop(running);

    if trial.flag("restore")? {
        let began = Instant::now();
        let running = topology.start(config)?;
        println!("restore {}", began.elapsed().as_secs_f64() * 1e3);
        let status = running.control().status()?;
        if gauge(&status, "keys") != keys as f64 {
            return Err(format!("{} of {keys} keys were restored", gauge(&status, "keys")).into());
        }
        peak = peak.max(memory(&status, "VmHWM:")?);
    }
    println!("peak {peak}\nexcess {}", peak / state);
    Ok(())
}
