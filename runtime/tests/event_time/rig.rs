//! Sources that a test feeds by hand, and ways to see what comes of them.

use std::{fs, path::Path, time::Duration};

use eyewall_runtime::{
    windows::{KeyedStream, Window, Windows},
    *,
};

use crate::support::{Gate, Log, wait_until};

pub fn millis(millis: i64) -> Duration {
    Duration::from_millis(millis.cast_unsigned())
}

/// The timestamps that a spout is to emit. The spout saves how far it is.
#[derive(Clone, Default)]
pub struct Script {
    times: Log<Timestamp>,
    end: Gate,
}

pub struct Scripted {
    script: Script,
    next: usize,
}

impl Script {
    pub fn of(times: impl IntoIterator<Item = Timestamp>) -> Self {
        let script = Self::default();
        script.add(times);
        script
    }

    pub fn add(&self, times: impl IntoIterator<Item = Timestamp>) {
        times.into_iter().for_each(|time| self.times.push(time));
    }

    pub fn end(&self) -> &Self {
        self.end.open();
        self
    }

    pub fn spout(&self, topology: &mut TopologyBuilder, name: &str) -> SpoutDeclarer<Scripted> {
        let script = self.clone();
        topology.spout(name, move |_| Scripted { script: script.clone(), next: 0 })
    }

    /// Adds a spout whose tuples are their own timestamps, and are in order.
    pub fn stream(&self, topology: &mut TopologyBuilder, name: &str) -> Stream<Timestamp> {
        self.spout(topology, name).timestamps(Duration::ZERO, |&time| time).stream()
    }
}

impl Spout for Scripted {
    type Out = Timestamp;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let has_ended = self.script.end.is_open();
        let times = self.script.times.all();
        if self.next == times.len() {
            return Ok(if has_ended { Next::Finished } else { Next::IdleFor(millis(1)) });
        }
        times[self.next..].iter().for_each(|&time| out.emit(time));
        self.next = times.len();
        Ok(Next::Emitted)
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.next.to_le_bytes().into()))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.next = usize::from_le_bytes(state.try_into()?);
        Ok(())
    }
}

/// The start and the end of a window, and its tuples.
pub type Closed = (Timestamp, Timestamp, Vec<Timestamp>);

/// Adds a bolt named `windows`, with one key, that logs each window that it closes.
pub fn log_windows(
    topology: &mut TopologyBuilder,
    stream: &Stream<Timestamp>,
    windows: Windows,
    log: &Log<Closed>,
) -> Declarer<impl windows::Windowed<In = Timestamp> + use<>, ()> {
    let log = log.clone();
    let keyed = KeyedStream::event_time(stream, |_| &(), |&time| time);
    topology.window_tuples("windows", &keyed, windows, move |_, window, times, _| {
        let Window { start, end, .. } = window;
        log.push((start, end, times.to_vec()));
        Ok(())
    })
}

pub fn log_tuples(
    topology: &mut TopologyBuilder,
    name: &str,
    stream: &Stream<Timestamp>,
    log: &Log<Timestamp>,
) {
    let log = log.clone();
    topology.sink(name, stream, move |time| {
        log.push(time);
        Ok(())
    });
}

/// Adds a bolt that passes two streams on as one.
pub fn union(topology: &mut TopologyBuilder, [a, b]: [Stream<Timestamp>; 2]) -> Stream<Timestamp> {
    topology.filter("union", &a, |_| true).shuffle(&b).stream()
}

#[track_caller]
pub fn wait_for_watermark(running: &Running, component: &str, watermark: Timestamp) {
    wait_until(&format!("the watermark of {component} is {watermark}"), || {
        let components = running.control().status().unwrap().components;
        components.iter().any(|it| it.name == component && it.watermark == Some(watermark))
    });
}

/// Returns the published lines in a file sink's directory, sorted.
pub fn published_rows(directory: &Path) -> Vec<String> {
    let mut rows = Vec::new();
    for entry in fs::read_dir(directory).into_iter().flatten().map(Result::unwrap) {
        if !entry.file_name().to_str().unwrap().starts_with('.') {
            rows.extend(fs::read_to_string(entry.path()).unwrap().lines().map(str::to_owned));
        }
    }
    rows.sort();
    rows
}
