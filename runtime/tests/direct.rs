//! The `direct` example: two topologies joined by a named channel.

#[path = "support/mod.rs"]
mod support;

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, BufWriter, Write},
    ops::Range,
    process::{self, Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use support::{Gate, Log, example, settled, wait_until};

/// Lines are this wide, so that few of them fill the buffers.
const WIDTH: usize = 200;
const LINES: u64 = 60_000;

/// One of the two programs, with the thread that serves its pipe.
struct Side(Child, Option<JoinHandle<()>>);

impl Side {
    fn spawn(side: &str, channel: &str) -> Child {
        let mut command = Command::new(example("direct"));
        command.args([side, channel]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
    }

    /// Sends the numbers, and counts those that it has been handed.
    fn sender(channel: &str, numbers: Range<u64>) -> (Self, Arc<AtomicU64>) {
        let (mut child, handed) = (Self::spawn("send", channel), Arc::<AtomicU64>::default());
        let (mut input, count) = (BufWriter::new(child.stdin.take().unwrap()), handed.clone());
        let thread = thread::spawn(move || {
            for _ in numbers.map_while(|number| writeln!(input, "{number:0WIDTH$}").ok()) {
                count.fetch_add(1, Relaxed);
            }
        });
        (Self(child, Some(thread)), handed)
    }

    /// Logs what it prints. After `count` lines, it is held up until `gate` opens.
    fn receiver(channel: &str, log: &Log<u64>, count: usize, gate: &Gate) -> Self {
        let (mut child, log, gate) = (Self::spawn("receive", channel), log.clone(), gate.clone());
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let thread = thread::spawn(move || {
            for (index, line) in lines.enumerate() {
                if index == count {
                    gate.pass();
                }
                log.push(line.unwrap().parse().unwrap());
            }
        });
        Self(child, Some(thread))
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    /// Waits until it and its worker are gone, and says whether it ended well.
    fn wait(mut self) -> bool {
        let thread = self.1.take().unwrap();
        wait_until("it ends", || self.0.try_wait().unwrap().is_some() && thread.is_finished());
        thread.join().unwrap();
        self.0.wait().unwrap().success()
    }
}

impl Drop for Side {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn lines_cross_with_backpressure_and_either_side_may_restart() {
    let (channel, log) = (&format!("direct-test-{}", process::id()), Log::default());

    // The sender comes first, and a receiver that is held up holds it back.
    let (sender, handed) = Side::sender(channel, 0..LINES);
    wait_until("the sender reads", || handed.load(Relaxed) > 1000);
    let gate = Gate::default();
    let receiver = Side::receiver(channel, &log, 1000, &gate);
    log.wait_for(1000);
    assert!(settled(|| handed.load(Relaxed)) < LINES / 2);

    // A stop loses and repeats nothing.
    receiver.signal(Signal::SIGTERM);
    gate.open();
    assert!(receiver.wait());
    let (before, gate) = (log.count(), Gate::default());
    let receiver = Side::receiver(channel, &log, 1000, &gate);
    assert!(log.wait_for(before + 1000).into_iter().eq(0..before as u64 + 1000));

    // A kill in the middle of a batch loses nothing.
    settled(|| handed.load(Relaxed));
    receiver.signal(Signal::SIGKILL);
    gate.open();
    assert!(!receiver.wait());
    let (before, gate) = (log.count(), Gate::default());
    let receiver = Side::receiver(channel, &log, 1000, &gate);
    log.wait_for(before + 1000);

    // Nor does the sender's, if its successor starts no later than the first line that is missing.
    sender.signal(Signal::SIGKILL);
    assert!(!sender.wait());
    let (sender, _) = Side::sender(channel, log.all().into_iter().max().unwrap()..LINES);
    gate.open();
    assert!(sender.wait());

    receiver.signal(Signal::SIGTERM);
    assert!(receiver.wait());
    assert!(BTreeSet::from_iter(log.all()).into_iter().eq(0..LINES));
    assert!(log.count() < LINES as usize + 3000);
    assert!(!std::path::Path::new(&format!("/dev/shm/eyewall.{channel}")).exists());
}
