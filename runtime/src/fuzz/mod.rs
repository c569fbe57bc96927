//! The runtime's private parsers, each with the promises that it keeps whatever it is given.
//!
//! The bytes come from a seed in the tests, and from the fuzzer in `verify/fuzz`. Each function
//! panics if a promise is broken, and says whether the bytes were accepted.

pub mod checkpoint;
pub mod config;
pub mod control;
pub mod messages;
#[cfg(feature = "shell")]
pub mod shell;
pub mod state;

use crate::record::{Edge, Envelope, Tag};

/// Opens a message of a data lane, which follows its tag.
pub fn envelope(bytes: &[u8]) -> bool {
    let Some((tag, message)) = bytes.split_first_chunk() else { return false };
    match Envelope::open(Tag(u32::from_le_bytes(*tag)), message) {
        Some(Envelope::Marker(round)) => assert_eq!(round.to_le_bytes(), message),
        Some(Envelope::Progress { progress, .. }) => {
            assert_eq!(progress.watermark.to_le_bytes(), message);
        }
        Some(Envelope::Tuple { edges, tuple }) => {
            let count = (edges.len() as u64).to_le_bytes();
            let edges = edges.iter().flat_map(|edge| {
                let mut again = [0; Edge::SIZE];
                Edge::read(edge).write(&mut again);
                again
            });
            let again: Vec<_> = edges.chain(tuple.iter().copied()).collect();
            assert!(message == again || message == [&count[..], &again].concat());
        }
        Some(Envelope::Pack(pack)) => {
            assert_eq!(message.len(), pack.bytes.len() + 2 * pack.tuple_count() + 8);
            assert_eq!(pack.tuples(0).count(), pack.tuple_count());
            let resumed = pack.tuples(pack.tuple_count() / 2);
            assert!(resumed.eq(pack.tuples(0).skip(pack.tuple_count() / 2)));
        }
        None => return false,
    }
    true
}

/// Gives `parse` the samples, which it must accept, and then damaged copies of them.
#[cfg(test)]
pub(crate) fn try_damaged(samples: &[Vec<u8>], parse: impl Fn(&[u8]) -> bool) {
    const ROUNDS: usize = 3000;

    samples.iter().for_each(|sample| assert!(parse(sample), "{}", sample.escape_ascii()));
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..ROUNDS {
        let mut bytes = samples[round % samples.len()].clone();
        for _ in 0..random.usize(1..4) {
            let (at, other) = (random.usize(..=bytes.len()), random.choice(samples).unwrap());
            let (len, from) =
                (random.usize(..8).min(bytes.len() - at), random.usize(..other.len()));
            match random.u8(..4) {
                0 => drop(bytes.drain(at..at + len)),
                1 => drop(bytes.splice(at..at, other[from..].iter().take(len).copied())),
                _ => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte = random.u8(..)),
            }
        }
        accepted += usize::from(parse(&bytes));
    }
    assert!((30..ROUNDS - 30).contains(&accepted), "{accepted} of {ROUNDS} were accepted");
}

#[test]
fn a_damaged_envelope_is_refused_or_opened_whole() {
    let sample = |kind: u32, words: &[u64]| {
        (kind << 30)
            .to_le_bytes()
            .into_iter()
            .chain(words.iter().flat_map(|it| it.to_le_bytes()))
            .collect()
    };
    let samples = [
        sample(0, &[7]),
        sample(1, &[1, 2, 7]),
        sample(2, &[2, 1, 2, 3, 4, 7]),
        sample(3, &[9]),
        sample(3, &[7, 0x0001_0002_0003_0002, 4]),
    ];
    try_damaged(&samples, envelope);
}
