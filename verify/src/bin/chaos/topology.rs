//! The topology under test: `numbers`, through `relay`, to `check`.

use std::time::Duration;

use eyewall_runtime::{
    Bolt, Context, Drain, Failure, Flush, Held, Key, Next, Output, Result, Spout, SpoutOutput,
    Topology, spouts::Replay,
};

use crate::audit::{self, Position, Witness};

/// The bolts, each with this many tasks.
pub const BOLTS: [&str; 2] = ["check", "relay"];
pub const TASKS: usize = 6;

/// A number and its payload.
type Parcel = (u64, &'static [u8]);

pub fn build() -> Result<Topology> {
    const TICK: Duration = Duration::from_millis(5);

    let mut topology = Topology::builder("chaos");
    let numbers = topology.spout("numbers", Numbers::open).tick(TICK).replaceable().stream();
    let relay = topology.bolt("relay", |_| Relay).executors(2).tasks(TASKS).shuffle(&numbers);
    // Five executors precede the spout's. That places it in worker 1, where it can be killed.
    let check = topology.bolt("check", Check::open).executors(5).tasks(TASKS).tick(TICK);
    check.replaceable().fields(&relay.stream(), |(number, _)| Key::of(number));
    Ok(topology.build()?)
}

/// Most payloads are small. One in a thousand is larger than any lane, and travels in fragments.
fn payload(number: u64, bytes: &mut Vec<u8>) -> &[u8] {
    let mut random = fastrand::Rng::with_seed(number);
    bytes.resize(if random.u32(..1000) == 0 { 100_000 } else { random.usize(..200) }, 0);
    random.fill(bytes);
    bytes
}

struct Numbers {
    position: Position,
    next: u64,
    ending: bool,
    replay: Replay<()>,
    replays: bool,
    scratch: Vec<u8>,
}

impl Numbers {
    fn open(task: &Context) -> Result<Self> {
        let position = Position::open(&audit::folder(task)?)?;
        Ok(Self {
            next: position.read()?,
            position,
            ending: false,
            replay: Replay::new().attempts(u32::MAX),
            replays: task.config().get("chaos.replay")?.unwrap_or(true),
            scratch: Vec::new(),
        })
    }
}

impl Spout for Numbers {
    type Out = Parcel;
    type Id = u64;

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let number = match self.replay.due() {
            Some((number, ())) => number,
            None if self.ending => return Ok(self.replay.or(Next::Finished)),
            None => {
                self.replay.add(self.next, ());
                self.next += 1;
                self.next - 1
            }
        };
        out.emit_tracked(number, (number, payload(number, &mut self.scratch)));
        Ok(Next::Emitted)
    }

    fn ack(&mut self, number: u64, _: &mut SpoutOutput<Self>) -> Result {
        self.replay.ack(number).ok_or_else(|| format!("{number} was resolved twice").into())
    }

    fn fail(&mut self, number: u64, why: Failure, out: &mut SpoutOutput<Self>) -> Result {
        match why {
            Failure::WorkerDied if self.replays => Ok(self.replay.fail(number, why)?),
            Failure::WorkerDied => self.ack(number, out),
            _ => Err(format!("{number} failed, because {why}").into()),
        }
    }

    fn tick(&mut self) -> Result {
        self.ending = self.position.is_ending();
        self.position.write(self.replay.resume_at(self.next))
    }

    fn close(&mut self) -> Result {
        self.tick()
    }
}

struct Relay;

impl Bolt for Relay {
    type In = Parcel;
    type Out = Parcel;

    fn execute(&mut self, parcel: (u64, &[u8]), out: &mut Output<Parcel>) -> Result {
        out.emit(parcel);
        Ok(())
    }
}

/// Keeps its inputs until the audit has been told of them.
struct Check {
    witness: Witness,
    kept: Vec<Held>,
    scratch: Vec<u8>,
}

impl Check {
    fn open(task: &Context) -> Result<Self> {
        let witness = Witness::open(&audit::folder(task)?)?;
        Ok(Self { witness, kept: Vec::new(), scratch: Vec::new() })
    }
}

impl Bolt for Check {
    type In = Parcel;
    type Out = ();

    fn execute(&mut self, (number, bytes): (u64, &[u8]), out: &mut Output<()>) -> Result {
        self.witness.note((bytes == payload(number, &mut self.scratch)).then_some(number));
        self.kept.push(out.keep());
        if self.kept.len() < audit::BATCH { Ok(()) } else { self.tick(out) }
    }

    fn tick(&mut self, out: &mut Output<()>) -> Result {
        self.witness.tell()?;
        self.kept.drain(..).for_each(|input| input.ack(out));
        Ok(())
    }

    fn flush(&mut self, _: Drain, out: &mut Output<()>) -> Result<Flush> {
        self.tick(out).map(|()| Flush::Done)
    }
}
