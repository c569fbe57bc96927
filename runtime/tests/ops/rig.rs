//! Topologies to test against, and helpers that run the command and call the HTTP endpoint.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::{self, Command},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::Duration,
};

use eyewall_runtime::{Config, Key, Running, Topology, TopologyBuilder, status::Status};

use crate::support::{DEADLINE, Gate, Log, Numbers, assert_contains, each, wait_until};

pub const EYEWALL: &str = env!("CARGO_BIN_EXE_eyewall");

/// A name that no other test on this machine uses.
pub fn unique(stem: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{stem}-{}-{}", process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

pub fn build(name: &str, declare: impl FnOnce(&mut TopologyBuilder)) -> Topology {
    let mut topology = Topology::builder(name);
    declare(&mut topology);
    topology.build().unwrap()
}

/// Sends tracked numbers without end through `relay` (tasks 2 and 3) to `sink` (tasks 4 to 7).
pub fn pipeline(name: &str) -> Topology {
    build(name, |topology| {
        let numbers = Numbers::new(0..u64::MAX).tracked(&Log::default());
        let numbers = topology.spout("numbers", numbers.open()).stream();
        let relay = topology.bolt("relay", |_| each(|number, out| out.emit(number)));
        let relayed = relay.tasks(2).shuffle(&numbers).stream();
        let sink = topology.bolt("sink", |_| each(|_, _| thread::sleep(Duration::from_millis(1))));
        sink.executors(2).tasks(4).fields(&relayed, |number| Key::of(number));
    })
}

/// Serves metrics on a free port.
pub fn with_metrics(config: Config) -> Config {
    config.set("topology.metrics.address", 0)
}

/// Keeps a pipeline's load light, and its drain short.
pub fn light_load(config: Config) -> Config {
    config.set("topology.max.spout.pending", 4)
}

/// Sends numbers without end to `gated` (task 1), which blocks until `gate` is open.
pub fn gated(name: &str, gate: &Gate) -> Topology {
    let gate = gate.clone();
    build(name, |topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..u64::MAX).open()).stream();
        let open = move |_: &_| {
            let gate = gate.clone();
            each(move |_, _| gate.pass())
        };
        topology.bolt("gated", open).shuffle(&numbers);
    })
}

/// Waits for a status of which `holds` is true, and returns it.
#[track_caller]
pub fn status_when(running: &Running, what: &str, holds: impl Fn(&Status) -> bool) -> Status {
    let mut found = None;
    wait_until(what, || {
        found = Some(running.control().status().unwrap()).filter(&holds);
        found.is_some()
    });
    found.unwrap()
}

/// Runs the command, which must succeed, and returns its standard output.
#[track_caller]
pub fn eyewall(args: &[&str]) -> String {
    let output = Command::new(EYEWALL).args(args).output().unwrap();
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs the command, which must fail, and returns its standard error.
#[track_caller]
pub fn refusal(args: &[&str]) -> String {
    let output = Command::new(EYEWALL).args(args).output().unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
pub fn json(name: &str) -> serde_json::Value {
    serde_json::from_str(&eyewall(&["status", name, "--json"])).unwrap()
}

/// Whether some line begins with these words, however they are spaced.
pub fn has_row(text: &str, words: &str) -> bool {
    let words: Vec<_> = words.split(' ').collect();
    text.lines().any(|line| line.split_whitespace().collect::<Vec<_>>().starts_with(&words))
}

/// Sends these bytes to the metrics endpoint, and returns its whole response.
pub fn http(running: &Running, request: &[u8]) -> String {
    let mut server = TcpStream::connect(running.metrics_address().unwrap()).unwrap();
    server.set_read_timeout(Some(DEADLINE)).unwrap();
    let mut response = Vec::new();
    // The server may close the connection before it has read all of a bad request.
    let _ = server.write_all(request);
    let _ = server.read_to_end(&mut response);
    String::from_utf8(response).unwrap()
}

/// Requests `path` from the metrics endpoint, and returns the status code and the body.
pub fn get(running: &Running, path: &str) -> (u16, String) {
    let response = http(running, format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes());
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    assert_contains(head, &format!("Content-Length: {}\r", body.len()));
    (head[9..12].parse().unwrap(), body.to_owned())
}
