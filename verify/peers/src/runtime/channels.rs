//! The same four threads, wired with crossbeam channels.

use std::{thread, time::Instant};

use crossbeam_channel::{Receiver, bounded};

use super::text::{Counts, Text, route};
use crate::Result;

/// As many messages as one of our default queues has slots.
const CAPACITY: usize = 16_384;

/// Sends `lines` through a splitting thread to two that `count`. Each word keeps its line's stamp.
pub fn pipeline<S: Copy + Send, R: Send>(
    lines: impl Iterator<Item = (S, &'static str)>,
    count: impl Fn(Receiver<(S, String)>) -> R + Sync,
) -> Result<Vec<R>> {
    thread::scope(|scope| {
        let (to_split, split) = bounded::<(S, &str)>(CAPACITY);
        let (to_count, counters): (Vec<_>, Vec<_>) = (0..2).map(|_| bounded(CAPACITY)).unzip();
        let counting: Vec<_> =
            counters.into_iter().map(|words| scope.spawn(|| count(words))).collect();
        scope.spawn(move || {
            for (stamp, line) in split {
                for word in line.split_ascii_whitespace() {
                    to_count[route(word) as usize % 2]
                        .send((stamp, word.to_owned()))
                        .expect("counters stay");
                }
            }
        });
        { lines }.try_for_each(|line| to_split.send(line)).map_err(|_| "the splitter left")?;
        drop(to_split);
        counting
            .into_iter()
            .map(|thread| Ok(thread.join().map_err(|_| "a counter panicked")?))
            .collect()
    })
}

pub fn word_count(text: &Text, words: u64) -> Result<f64> {
    let start = Instant::now();
    let totals = pipeline(text.repeated(words).map(|line| ((), line)), |words| {
        let mut counts = Counts::default();
        words.iter().for_each(|((), word)| counts.add(&word));
        counts.total()
    })?;
    text.rate(words, totals.into_iter().sum(), start.elapsed())
}
