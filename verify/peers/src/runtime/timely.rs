//! Word count in timely dataflow, as it runs best: one worker for each of two cores, each of which
//! splits half the lines and counts half the words. Lines are not copied or sent.

use std::{cell::RefCell, rc::Rc, time::Instant};

use compact_str::CompactString;
use timely::{
    ExchangeData,
    dataflow::{InputHandle, channels::pact::Exchange, operators::Operator},
};

use super::text::{Counts, Text, route};
use crate::Result;

const WORKERS: usize = 2;
/// The number of lines that a worker splits between two of its steps.
const STEP: usize = 1024;

/// Sends a `String` for each word.
pub fn strings(text: &Text, words: u64) -> Result<f64> {
    each_word::<String>(text, words)
}

/// Sends strings that hold up to 24 bytes inline, with no allocation.
pub fn inline(text: &Text, words: u64) -> Result<f64> {
    each_word::<CompactString>(text, words)
}

fn each_word<W>(text: &Text, words: u64) -> Result<f64>
where
    W: ExchangeData + Clone + AsRef<str> + for<'a> From<&'a str>,
{
    run(
        text,
        words,
        |lines, send| {
            lines
                .iter()
                .flat_map(|line| line.split_ascii_whitespace())
                .for_each(|w| send(W::from(w)))
        },
        |word| route(word.as_ref()),
        |word, counts| counts.add(word.as_ref()),
    )
}

/// A column of words for one worker: their bytes, and where each ends. This is what timely's
/// columnar containers hold, packed by the sender so that the exchange has nothing left to do.
type Column = (u64, String, Vec<u32>);

pub fn flat(text: &Text, words: u64) -> Result<f64> {
    run::<Column>(
        text,
        words,
        |lines, send| {
            let new = |worker| {
                (worker as u64, String::with_capacity(32 * STEP), Vec::with_capacity(8 * STEP))
            };
            let mut columns: [Column; WORKERS] = std::array::from_fn(new);
            for word in lines.iter().flat_map(|line| line.split_ascii_whitespace()) {
                let (_, bytes, ends) = &mut columns[route(word) as usize % WORKERS];
                bytes.push_str(word);
                ends.push(bytes.len() as u32);
            }
            columns.into_iter().for_each(send);
        },
        |(worker, ..)| *worker,
        |(_, bytes, ends), counts| {
            let mut start = 0;
            for &end in ends {
                counts.add(&bytes[start..end as usize]);
                start = end as usize;
            }
        },
    )
}

fn run<D: ExchangeData + Clone>(
    text: &Text,
    words: u64,
    split: impl Fn(&[&str], &mut dyn FnMut(D)) + Send + Sync + 'static,
    route: impl Fn(&D) -> u64 + Copy + Send + Sync + 'static,
    count: impl Fn(&D, &mut Counts) + Copy + Send + Sync + 'static,
) -> Result<f64> {
    let lines = text.lines;
    let passes = text.passes(words);
    let start = Instant::now();
    let workers = timely::execute(timely::Config::process(WORKERS), move |worker| {
        let mut input = InputHandle::new();
        let counts = Rc::new(RefCell::new(Counts::default()));
        let counting = counts.clone();
        worker.dataflow::<u64, _, _>(|scope| {
            input.to_stream(scope).sink(Exchange::new(route), "count", move |(input, _)| {
                let counts = &mut counting.borrow_mut();
                input.for_each(|_, batch: &mut Vec<D>| {
                    batch.drain(..).for_each(|item| count(&item, counts))
                });
            });
        });
        let steps = (0..passes).flat_map(|_| lines.chunks(STEP));
        for lines in steps.skip(worker.index()).step_by(WORKERS) {
            split(lines, &mut |item| input.send(item));
            input.flush();
            worker.step();
        }
        input.close();
        while worker.has_dataflows() {
            worker.step_or_park(None);
        }
        counts.borrow().total()
    })?;
    let totals: Vec<_> = workers.join().into_iter().collect::<std::result::Result<_, _>>()?;
    text.rate(words, totals.into_iter().sum(), start.elapsed())
}
