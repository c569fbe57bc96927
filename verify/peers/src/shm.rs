//! `eyewall-shm` against its peers, between two processes that are each pinned to a core.
//!
//! Every side writes every word of every message and reads it back, and loses nothing. Each has
//! 1 MiB of buffer, our default, unless a row says otherwise.

mod bare;
mod iceoryx;
mod ours;
mod shaq;
mod trial;

use std::path::Path;

use self::{
    bare::{Atomics, Socket},
    iceoryx::Iceoryx,
    ours::{Bytes, Spinning, Typed},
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
                ("iceoryx2", AtLeast(10.0), Trial::stream::<Iceoryx, 8, 1>(1 << 15)),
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
                ("iceoryx2", AtLeast(3.0), Trial::stream::<Iceoryx, 512, 1>(1 << 13)),
            ],
        ),
        workload(
            "shm: 4 KiB, with 8 MiB of buffer",
            "M/s",
            Trial::stream::<Bytes<DEEP>, 512, 1>(1 << 14),
            vec![("shaq", AtLeast(1.0), Trial::stream::<Shaq<DEEP>, 512, 1>(1 << 14))],
        ),
        workload(
            "shm: round trip of 8 B, spinning",
            "ns",
            Trial::round_trip::<Spinning, 1>(20_000),
            vec![
                ("two bare atomics", AtMost(1.6), Trial::round_trip::<Atomics, 1>(20_000)),
                ("shaq", Target::None, Trial::round_trip::<Shaq, 1>(20_000)),
                ("iceoryx2", Target::None, Trial::round_trip::<Iceoryx, 1>(8000)),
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

fn run(_: &Options, report: &mut Report) -> Result {
    for Workload { name, unit, ours, peers } in workloads() {
        let mut runs: Vec<_> =
            peers.iter().map(|(peer, _, trial)| || trial.lead(name, peer)).collect();
        let mut peers: Vec<_> = (peers.iter().zip(&mut runs))
            .map(|(&(peer, target, _), run)| (peer, target, run as Run))
            .collect();
        report.compare(name, unit, &mut || ours.lead(name, "ours"), &mut peers)?;
    }
    Ok(())
}

fn child(arguments: &[String]) -> Result {
    let [name, side, folder, core] = arguments else {
        return Err("expected a workload, a side, a folder and a core".into());
    };
    let workload = workloads().into_iter().find(|workload| workload.name == name);
    let Workload { ours, peers, .. } = workload.ok_or("no such workload")?;
    let trial = peers.iter().find(|(peer, ..)| peer == side).map_or(&ours, |(.., trial)| trial);
    trial.follow(Path::new(folder), core.parse()?)
}
