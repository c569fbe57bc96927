//! A source and three stages in a row under a light, steady load: the time from the emit to the
//! last stage, and the CPU time that it costs.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use crossbeam_channel::{Receiver, Sender, bounded};
use eyewall_runtime::{Bolt, Drain, Next, Output, Spout, SpoutOutput, Topology};

use super::{
    channels::CAPACITY,
    trial::{CpuMeter, Trial, now},
};
use crate::Result;

/// Neither latency nor CPU time is measured for this long after the start.
const WARM_UP: Duration = Duration::from_millis(20);
/// How long the CPU time is measured for.
const WINDOW: Duration = Duration::from_millis(80);

/// A message's number, and the nanoseconds on the shared clock at which it was emitted.
type Message = (u64, u64);

/// Says when each message is due.
struct Schedule {
    period: Duration,
    /// `None` until the first message is asked for.
    next_due: Option<Duration>,
    sent: u64,
}

impl Schedule {
    fn new(period: Duration) -> Self {
        Self { period, next_due: None, sent: 0 }
    }

    /// Returns the next message if it is due, and otherwise the time until it is.
    fn poll(&mut self) -> std::result::Result<Message, Duration> {
        let now = now();
        let due = self.next_due.get_or_insert(now);
        if now < *due {
            return Err(*due - now);
        }
        *due += self.period;
        self.sent += 1;
        Ok((self.sent - 1, now.as_nanos() as u64))
    }
}

/// The last stage. It checks that the messages come in order, and records their latencies.
struct Recorder {
    period: Duration,
    latencies: Vec<u64>,
}

impl Recorder {
    fn new(period: Duration) -> Self {
        Self { period, latencies: Vec::with_capacity(4096) }
    }

    fn record(&mut self, (number, emitted): Message) -> Result {
        let expected = self.latencies.len() as u64;
        if number != expected {
            return Err(format!("message {number} came in place of message {expected}").into());
        }
        self.latencies.push(now().as_nanos() as u64 - emitted);
        Ok(())
    }

    fn print(&mut self) -> Result {
        let received = self.latencies.len();
        // A side that fell behind its schedule would seem to use less CPU time.
        if (received as f64) < 0.8 * (WARM_UP + WINDOW).div_duration_f64(self.period) {
            return Err(format!("only {received} messages came, which is behind the rate").into());
        }
        let measured = &mut self.latencies[WARM_UP.div_duration_f64(self.period) as usize..];
        measured.sort_unstable();
        println!("received {received}");
        println!("p50 {}", measured[measured.len() / 2] as f64 / 1e3);
        Ok(())
    }
}

pub fn trial(rate: u64) -> Trial {
    Trial::new("chain").with("rate", rate)
}

/// Runs the trial, checks that nothing was lost, and returns the figures that have these `names`.
pub fn run(trial: &Trial, names: &[&str]) -> Result<Vec<f64>> {
    let figures = trial.run()?;
    let sent = figures.get("sent")?;
    let received = figures.get("received")?;
    if sent != received {
        return Err(format!("{sent} messages were sent and {received} received").into());
    }
    figures.get_each(names)
}

pub fn child(trial: &Trial) -> Result {
    let period = Duration::from_secs(1).div_f64(trial.number("rate")? as f64);
    if trial.flag("crossbeam")? { crossbeam(period) } else { ours(trial, period) }
}

/// Waits for the warm-up and the window, and prints the CPU time of this process and `workers`.
fn watch(workers: impl IntoIterator<Item = u32>) -> Result {
    thread::sleep(WARM_UP);
    let meter = CpuMeter::start(workers)?;
    thread::sleep(WINDOW);
    meter.print()
}

fn crossbeam(period: Duration) -> Result {
    let stop = AtomicBool::new(false);
    let source = |output: Sender<Message>| -> Result {
        let mut schedule = Schedule::new(period);
        // Relaxed: the flag publishes nothing.
        while !stop.load(Relaxed) {
            match schedule.poll() {
                Ok(message) => output.send(message)?,
                Err(early) => thread::sleep(early),
            }
        }
        println!("sent {}", schedule.sent);
        Ok(())
    };
    let forward = |input: Receiver<Message>, output: Sender<Message>| -> Result {
        for message in input {
            output.send(message)?;
        }
        Ok(())
    };
    let record = |input: Receiver<Message>| -> Result {
        let mut recorder = Recorder::new(period);
        for message in input {
            recorder.record(message)?;
        }
        recorder.print()
    };
    thread::scope(|scope| {
        let (to_first, first) = bounded(CAPACITY);
        let (to_second, second) = bounded(CAPACITY);
        let (to_third, third) = bounded(CAPACITY);
        let threads = [
            scope.spawn(move || record(third)),
            scope.spawn(move || forward(second, to_third)),
            scope.spawn(move || forward(first, to_second)),
            scope.spawn(move || source(to_first)),
        ];
        let watched = watch([]);
        stop.store(true, Relaxed);
        for thread in threads {
            thread.join().map_err(|_| "a stage panicked")??;
        }
        watched
    })
}

impl Spout for Schedule {
    type Out = Message;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        match self.poll() {
            Ok(message) => out.emit(message),
            Err(early) => return Ok(Next::IdleFor(early)),
        }
        Ok(Next::Emitted)
    }

    fn close(&mut self) -> Result {
        println!("sent {}", self.sent);
        Ok(())
    }
}

struct Forward;

impl Bolt for Forward {
    type In = Message;
    type Out = Message;

    fn execute(&mut self, message: Message, out: &mut Output<Message>) -> Result {
        out.emit(message);
        Ok(())
    }
}

impl Bolt for Recorder {
    type In = Message;
    type Out = ();

    fn execute(&mut self, message: Message, _: &mut Output<()>) -> Result {
        self.record(message)
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        self.print()
    }
}

fn ours(trial: &Trial, period: Duration) -> Result {
    let mut topology = Topology::builder("chain");
    let source = topology.spout("source", move |_| Schedule::new(period)).stream();
    let first = topology.bolt("first", |_| Forward).shuffle(&source).stream();
    let second = topology.bolt("second", |_| Forward).shuffle(&first).stream();
    topology.bolt("third", move |_| Recorder::new(period)).shuffle(&second);

    let running = topology.build()?.start(trial.config()?)?;
    let workers = running.control().status()?.workers;
    let pids: Option<Vec<u32>> = workers.iter().map(|worker| worker.pid).collect();
    watch(pids.ok_or("a worker is not running")?)?;
    running.stop()?;
    Ok(())
}
