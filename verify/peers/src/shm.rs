//! `eyewall-shm` against its peers, between two processes that are each pinned to a core.
//!
//! Every side writes every word of every message and reads it back, and loses nothing. Each has
//! 1 MiB of buffer, our default, unless a row says otherwise. A broadcast's readers are all in the
//! second process, and take each message in turn.

#[cfg(feature = "aeron")]
mod aeron;
mod bare;
mod iceoryx;
mod ours;
mod shaq;
mod trial;

use std::path::Path;

use self::{
    bare::{Atomics, Socket},
    iceoryx::{Iceoryx, IceoryxCalls},
    ours::{Broadcast, Bytes, Calls, Spinning, Typed},
    shaq::Shaq,
    trial::Trial,
};
use crate::{
    Options, Result, Suite,
    report::{Report, Run, Target},
};

pub const SUITE: Suite = Suite { name: "shm", run, child: Some(child) };

const BUFFER: usize = 1 << 20;
/// shaq moves large messages fastest through a buffer that is much larger than a core's cache.
const DEEP: usize = 8 << 20;
/// The words of a 4 MiB frame.
const FRAME: usize = 1 << 19;

/// One direction between two processes, for messages of `WORDS` words.
trait Transport<const WORDS: usize> {
    type Writer;
    type Reader;

    fn create(path: &Path) -> Result<Self::Writer>;
    /// Runs in the other process, after `create`.
    fn open(path: &Path) -> Result<Self::Reader>;
    /// Publishes, together, the `count` messages that are numbered from `first`.
    fn write(writer: &mut Self::Writer, first: u64, count: usize) -> Result;
    /// Waits for at least one message.
    fn read(reader: &mut Self::Reader, each: impl FnMut(&[u64; WORDS])) -> Result;
}

/// Request and reply between two processes, for messages of `WORDS` words.
trait Service<const WORDS: usize> {
    type Client;
    type Server;

    fn client(path: &Path) -> Result<Self::Client>;
    /// Runs in the other process, after `client`.
    fn server(path: &Path) -> Result<Self::Server>;
    fn call(client: &mut Self::Client, request: &[u64; WORDS]) -> Result<[u64; WORDS]>;
    /// Waits for one request, and replies with its words.
    fn echo(server: &mut Self::Server) -> Result;
}

/// The buffer of a broadcast whose messages have `len` words. It holds at least four of them.
fn broadcast_buffer(len: usize) -> usize {
    BUFFER.max(4 * 8 * len)
}

/// What one of a broadcast's readers does with a message.
struct Visit<'a, F> {
    /// Only the first reader has this.
    each: Option<&'a mut F>,
    /// Each other reader sums the message's words.
    sum: Option<&'a mut u64>,
}

impl<F> Visit<'_, F> {
    #[inline(always)]
    fn read<const WORDS: usize>(&mut self, message: &[u64; WORDS])
    where
        F: FnMut(&[u64; WORDS]),
    {
        if let Some(each) = &mut self.each {
            each(message);
        }
        if let Some(sum) = &mut self.sum {
            **sum = message.iter().fold(0, |sum, &word| sum.wrapping_add(word));
        }
    }
}

/// Has every reader `receive` the next message and read all its words, and checks that those after
/// the first agree.
#[inline(always)]
fn read_by_all<R, F>(
    readers: &mut [R],
    mut each: F,
    mut receive: impl FnMut(&mut R, Visit<F>) -> Result,
) -> Result {
    let [first, others @ ..] = readers else { return Err("there is no reader".into()) };
    receive(first, Visit { each: Some(&mut each), sum: None })?;
    let mut expected = None;
    for reader in others {
        let mut sum = 0;
        receive(reader, Visit { each: None, sum: Some(&mut sum) })?;
        if *expected.get_or_insert(sum) != sum {
            return Err("two readers got different messages".into());
        }
    }
    Ok(())
}

/// Writes the message that is numbered `number`.
#[inline(always)]
fn fill<const WORDS: usize>(message: &mut [u64; WORDS], number: u64) {
    message.iter_mut().zip(0..).for_each(|(word, index)| *word = number + index);
}

struct Workload {
    name: &'static str,
    unit: &'static str,
    ours: Trial,
    peers: Vec<(&'static str, Target, Trial)>,
}

fn workloads() -> Vec<Workload> {
    use Target::{AtLeast, AtMost};
    let workload = |name, unit, ours, peers| Workload { name, unit, ours, peers };
    vec![
        workload(
            "shm: 64 B, published one at a time",
            "M/s",
            Trial::stream::<Bytes, 8, 1>(1 << 19),
            vec![
                ("shaq", AtLeast(1.5), Trial::stream::<Shaq, 8, 1>(1 << 17)),
                ("iceoryx2", AtLeast(10.0), Trial::stream::<Iceoryx<1, 8>, 8, 1>(1 << 15)),
            ],
        ),
        workload(
            "shm: typed 64 B in batches of 256",
            "M/s",
            Trial::stream::<Typed, 8, 256>(1 << 20),
            vec![("shaq", AtLeast(1.0), Trial::stream::<Shaq, 8, 256>(1 << 20))],
        ),
        workload(
            "shm: 4 KiB",
            "M/s",
            Trial::stream::<Bytes, 512, 1>(1 << 14),
            vec![
                ("shaq", AtLeast(1.0), Trial::stream::<Shaq, 512, 1>(1 << 14)),
                ("iceoryx2", AtLeast(3.0), Trial::stream::<Iceoryx<1, 512>, 512, 1>(1 << 13)),
            ],
        ),
        workload(
            "shm: 4 KiB, with 8 MiB of buffer",
            "M/s",
            Trial::stream::<Bytes<DEEP>, 512, 1>(1 << 14),
            vec![("shaq", AtLeast(1.0), Trial::stream::<Shaq<DEEP>, 512, 1>(1 << 14))],
        ),
        workload(
            "shm: 4 MiB to three readers, the hand-over alone",
            "M/s",
            Trial::stream::<Broadcast<3, FRAME>, 1, 1>(1 << 14),
            vec![("iceoryx2", AtLeast(1.0), Trial::stream::<Iceoryx<3, FRAME>, 1, 1>(1 << 13))],
        ),
        workload(
            "shm: 4 MiB to three readers, every byte written and read",
            "k/s",
            Trial::slow_stream::<Broadcast<3, FRAME>, FRAME>(48),
            vec![("iceoryx2", AtLeast(1.0), Trial::slow_stream::<Iceoryx<3, FRAME>, FRAME>(48))],
        ),
        small_broadcast::<1>("shm: 64 B broadcast to one reader"),
        small_broadcast::<3>("shm: 64 B broadcast to three readers"),
        small_broadcast::<8>("shm: 64 B broadcast to eight readers"),
        workload(
            "shm: request and reply of 64 B, spinning",
            "ns",
            Trial::calls::<Calls, 8>(20_000),
            vec![("iceoryx2", AtMost(0.5), Trial::calls::<IceoryxCalls, 8>(5000))],
        ),
        #[cfg(feature = "aeron")]
        workload(
            "shm: 32 B, published one at a time",
            "M/s",
            Trial::stream::<Bytes, 4, 1>(1 << 20),
            vec![
                (
                    "Aeron IPC",
                    AtLeast(1.0),
                    Trial::stream::<aeron::Aeron<{ 2 << 20 }>, 4, 1>(1 << 20),
                ),
                (
                    "Aeron IPC",
                    AtLeast(1.0),
                    Trial::stream::<aeron::Aeron<{ 64 << 20 }>, 4, 1>(1 << 20),
                ),
            ],
        ),
        #[cfg(feature = "aeron")]
        workload(
            "shm: round trip of 32 B, spinning",
            "ns",
            Trial::round_trip::<Spinning, 4>(20_000),
            vec![(
                "Aeron IPC",
                AtMost(1.0),
                Trial::round_trip::<aeron::Aeron<{ 2 << 20 }>, 4>(20_000),
            )],
        ),
        workload(
            "shm: round trip of 8 B, spinning",
            "ns",
            Trial::round_trip::<Spinning, 1>(20_000),
            vec![
                ("two bare atomics", AtMost(1.6), Trial::round_trip::<Atomics, 1>(20_000)),
                ("shaq", Target::None, Trial::round_trip::<Shaq, 1>(20_000)),
                ("iceoryx2", Target::None, Trial::round_trip::<Iceoryx<1, 1>, 1>(8000)),
            ],
        ),
        workload(
            "shm: round trip of 64 B, spinning",
            "ns",
            Trial::round_trip::<Spinning, 8>(20_000),
            vec![("two bare atomics", AtMost(1.6), Trial::round_trip::<Atomics, 1>(20_000))],
        ),
        workload(
            "shm: round trip of 64 B, default waiting",
            "ns",
            Trial::round_trip::<Bytes, 8>(20_000),
            vec![("Unix socket", AtMost(0.05), Trial::round_trip::<Socket, 8>(300))],
        ),
    ]
}

fn small_broadcast<const READERS: usize>(name: &'static str) -> Workload {
    let theirs = Trial::stream::<Iceoryx<READERS, 8>, 8, 1>((1 << 16) / READERS.max(2) as u64);
    Workload {
        name,
        unit: "M/s",
        ours: Trial::stream::<Broadcast<READERS, 8>, 8, 1>((1 << 19) / READERS as u64),
        peers: vec![("iceoryx2", Target::AtLeast(5.0), theirs)],
    }
}

fn run(_: &Options, report: &mut Report) -> Result {
    for Workload { name, unit, ours, peers } in workloads() {
        let mut runs: Vec<_> = peers
            .iter()
            .zip(1..)
            .map(|((.., trial), side)| move || trial.lead(name, side))
            .collect();
        let mut peers: Vec<_> = (peers.iter().zip(&mut runs))
            .map(|(&(peer, target, _), run)| (peer, target, run as Run))
            .collect();
        report.compare(name, unit, &mut || ours.lead(name, 0), &mut peers)?;
    }
    Ok(())
}

fn child(arguments: &[String]) -> Result {
    let [name, side, folder, core] = arguments else {
        return Err("expected a workload, a side, a folder and a core".into());
    };
    let workload = workloads().into_iter().find(|workload| workload.name == name);
    let Workload { ours, peers, .. } = workload.ok_or("no such workload")?;
    let mut sides = std::iter::once(&ours).chain(peers.iter().map(|(.., trial)| trial));
    let trial = sides.nth(side.parse()?).ok_or("no such side")?;
    trial.follow(Path::new(folder), core.parse()?)
}
