//! Word count on four threads that are joined by crossbeam channels.

use std::{thread, time::Instant};

use crossbeam_channel::{Receiver, bounded};

use super::text::{Counts, Text, route};
use crate::Result;

/// As many messages as one of our default queues has slots.
pub const CAPACITY: usize = 16_384;
const COUNTERS: usize = 2;

/// Sends `lines` to a thread that splits them, and the words to two threads that run `count`. Each
/// word carries the stamp of its line. Returns what the two calls of `count` returned.
pub fn pipeline<S: Copy + Send, R: Send>(
    lines: impl Iterator<Item = (S, &'static str)>,
    count: impl Fn(Receiver<(S, String)>) -> R + Sync,
) -> Result<Vec<R>> {
    thread::scope(|scope| {
        let mut to_counters = Vec::new();
        let mut counters = Vec::new();
        for _ in 0..COUNTERS {
            let (to_counter, words) = bounded(CAPACITY);
            to_counters.push(to_counter);
            counters.push(scope.spawn(|| count(words)));
        }
        let (to_splitter, lines_to_split) = bounded::<(S, &str)>(CAPACITY);
        scope.spawn(move || {
            for (stamp, line) in lines_to_split {
                for word in line.split_ascii_whitespace() {
                    let counter = &to_counters[route(word) as usize % COUNTERS];
                    counter.send((stamp, word.to_owned())).expect("a counter reads to the end");
                }
            }
        });
        for line in lines {
            to_splitter.send(line).map_err(|_| "the splitter panicked")?;
        }
        drop(to_splitter);
        counters
            .into_iter()
            .map(|thread| Ok(thread.join().map_err(|_| "a counter panicked")?))
            .collect()
    })
}

pub fn word_count(text: &Text, words: u64) -> Result<f64> {
    let start = Instant::now();
    let totals = pipeline(text.repeated(words).map(|line| ((), line)), |words| {
        let mut counts = Counts::default();
        for ((), word) in words {
            counts.add(&word);
        }
        counts.total()
    })?;
    text.rate(words, totals.into_iter().sum(), start.elapsed())
}
