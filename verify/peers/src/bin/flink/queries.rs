//! Our side of each query, written as a user would write it. `Queries.java` has the same plans.

use std::{
    cmp::Ordering,
    fmt::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use eyewall_runtime::{
    Bolt, Drain, Grouping, Key, KeyedState, Output, Result, SpoutDeclarer, StateRegistry, Stream,
    Topology, TopologyBuilder, Tuple,
    sinks::FileSink,
    tuple::Owned,
    windows::{KeyedStream, Window, Windows},
};
use serde::{Deserialize, Serialize};

use crate::{
    events::PARALLELISM,
    records::{
        BidAuctions, Bidders, Bids, Candidate, CategoryTen, LocalPersons, PersonsAndSellers,
        Ranked, TextLines, Timed,
    },
    source::{Decoder, Source},
};

const DISORDER: Duration = Duration::from_secs(4);
const TEN_SECONDS: Duration = Duration::from_secs(10);
const SLIDE: Duration = Duration::from_secs(2);

/// Builds the query with this name, which writes its rows into the directory `rows`.
pub fn topology(name: &str, events: &Path, rows: PathBuf) -> Result<Topology> {
    let mut query = Query { topology: Topology::builder(name), events };
    let stream = match name {
        "q3" => query.local_sellers(),
        "q5" => query.hot_auctions(),
        "q7" => query.highest_bids(),
        "q8" => query.new_sellers(),
        "q11" => query.sessions(),
        "words" => query.word_count(),
        _ => return Err(format!("no query is named {name:?}").into()),
    };
    let sink = query.topology.bolt("rows", move |task| FileSink::open(&rows, task));
    sink.own_threads().shuffle(&stream);
    Ok(query.topology.build()?)
}

struct Query<'a> {
    topology: TopologyBuilder,
    events: &'a Path,
}

impl Query<'_> {
    fn source<D: Decoder>(&mut self) -> SpoutDeclarer<Source<D>> {
        let events = self.events.to_owned();
        let open = move |task: &_| Source::open(&events, task);
        self.topology.spout(D::FILES[0], open).executors(D::FILES.len() * PARALLELISM)
    }

    fn timed_source<D: Decoder<Out = Timed>>(&mut self) -> KeyedStream<Timed, u64> {
        let stream = self.source::<D>().timestamps(DISORDER, |&(time, _)| time).stream();
        KeyedStream::event_time(&stream, |(_, key)| key, |&(time, _)| time)
    }

    fn local_sellers(&mut self) -> Stream<str> {
        let persons = self.source::<LocalPersons>().stream();
        let auctions = self.source::<CategoryTen>().stream();
        let by_seller = Grouping::fields(|&(seller, _): &(u64, u64)| Key::of(seller));
        let join = self.topology.bolt("join", |_| JoinSellers::default()).executors(PARALLELISM);
        join.fields(&persons, |person| Key::of(person.0))
            .subscribe_with(&auctions, by_seller, JoinSellers::add_auction)
            .stream()
    }

    fn hot_auctions(&mut self) -> Stream<str> {
        let bids = self.timed_source::<BidAuctions>();
        let sliding = Windows::sliding(TEN_SECONDS, SLIDE);
        let emit = |&auction: &u64, window: Window, count, out: &mut Output<(i64, Ranked)>| {
            out.emit((window.end - 1, (window.end.cast_unsigned(), auction, count)));
            Ok(())
        };
        let counts = self.topology.window_count("count", &bids, sliding, emit);
        let counts = counts.executors(PARALLELISM).stream();
        let hottest = self.topology.window_aggregate(
            "hottest",
            &KeyedStream::event_time(&counts, |(time, _)| time, |&(time, _)| time),
            Windows::tumbling(SLIDE),
            |best, &(_, count)| {
                keep_highest(best, count);
                Ok(())
            },
            merge_highest,
            |_, _, best, out: &mut Output<str>| {
                for (end, auction, count) in best {
                    out.emit(&format!("{end}\t{auction}\t{count}"));
                }
                Ok(())
            },
        );
        hottest.executors(PARALLELISM).stream()
    }

    fn highest_bids(&mut self) -> Stream<str> {
        let bids = self.source::<Bids>().timestamps(DISORDER, |bid| bid.0).stream();
        let of_shards =
            self.highest("shards", &bids, |window, bid, out: &mut Output<Candidate>| {
                out.emit((window.end - 1, 0, bid));
            });
        self.highest(
            "all",
            &of_shards,
            |window, (auction, bidder, price), out: &mut Output<str>| {
                out.emit(&format!("{}\t{auction}\t{bidder}\t{price}", window.end));
            },
        )
    }

    fn highest<U: Tuple + ?Sized>(
        &mut self,
        name: &str,
        bids: &Stream<Candidate>,
        emit: impl Fn(Window, Ranked, &mut Output<U>) + Send + Sync + 'static,
    ) -> Stream<U> {
        let highest = self.topology.window_aggregate(
            name,
            &KeyedStream::event_time(bids, |bid| &bid.1, |bid| bid.0),
            Windows::tumbling(TEN_SECONDS),
            |best, bid| {
                keep_highest(best, bid.2);
                Ok(())
            },
            merge_highest,
            move |_, window, best, out| {
                best.iter().for_each(|&bid| emit(window, bid, out));
                Ok(())
            },
        );
        highest.executors(PARALLELISM).stream()
    }

    /// A union of the persons and the auctions, with a running aggregate.
    fn new_sellers(&mut self) -> Stream<str> {
        let both = self.source::<PersonsAndSellers>();
        let both = both.timestamps(DISORDER, |event| event.0).stream();
        let join = self.topology.window_aggregate(
            "join",
            &KeyedStream::event_time(&both, |event| &event.1, |event| event.0),
            Windows::tumbling(TEN_SECONDS),
            |seen: &mut Seen, (_, _, name)| {
                if name.is_empty() {
                    seen.has_auction = true;
                } else {
                    seen.name = Some(Owned::new(name)?);
                }
                Ok(())
            },
            |seen, other| {
                seen.has_auction |= other.has_auction;
                seen.name = seen.name.take().or_else(|| other.name.clone());
            },
            |id, window, seen, out: &mut Output<str>| {
                if let Seen { name: Some(name), has_auction: true } = seen {
                    let mut row = String::with_capacity(64);
                    write!(row, "{id}\t{}\t{}", name.get(), window.start)?;
                    out.emit(&row);
                }
                Ok(())
            },
        );
        join.executors(PARALLELISM).stream()
    }

    fn sessions(&mut self) -> Stream<str> {
        let bids = self.timed_source::<Bidders>();
        let emit = |bidder: &u64, window: Window, count, out: &mut Output<str>| {
            out.emit(&format!("{bidder}\t{count}\t{}\t{}", window.start, window.end));
            Ok(())
        };
        let sessions =
            self.topology.window_count("count", &bids, Windows::session(TEN_SECONDS), emit);
        sessions.executors(PARALLELISM).stream()
    }

    fn word_count(&mut self) -> Stream<str> {
        let lines = self.source::<TextLines>().stream();
        let split = self.topology.flat_map("split", &lines, |line, out: &mut Output<str>| {
            line.split_ascii_whitespace().for_each(|word| out.emit(word));
            Ok(())
        });
        let words = split.executors(PARALLELISM).stream();
        let count = self.topology.bolt("count", |_| CountWords::default()).executors(PARALLELISM);
        count.fields(&words, |word| Key::of(word)).stream()
    }
}

fn keep_highest(best: &mut Vec<Ranked>, candidate: Ranked) {
    match best.first().map_or(Ordering::Greater, |first| candidate.2.cmp(&first.2)) {
        Ordering::Less => {}
        Ordering::Equal => best.push(candidate),
        Ordering::Greater => {
            best.clear();
            best.push(candidate);
        }
    }
}

#[expect(clippy::ptr_arg, reason = "a merge takes two aggregates of one type")]
fn merge_highest(best: &mut Vec<Ranked>, other: &Vec<Ranked>) {
    other.iter().for_each(|&candidate| keep_highest(best, candidate));
}

/// What a window has seen of one person.
#[derive(Default, Serialize, Deserialize)]
struct Seen {
    name: Option<Owned<str>>,
    has_auction: bool,
}

#[derive(Serialize, Deserialize)]
enum Seller {
    /// The seller's columns.
    Known(Owned<str>),
    /// The auctions that have come before their seller.
    Awaited(Vec<u64>),
}

/// Keeps each seller for good, and the auctions that come before their seller.
#[derive(Default)]
struct JoinSellers {
    sellers: KeyedState<u64, Seller>,
    /// It is kept for its allocation.
    row: String,
}

impl JoinSellers {
    fn add_auction(&mut self, (seller, auction): (u64, u64), out: &mut Output<str>) -> Result {
        match self.sellers.get_or_insert_with(seller, || Seller::Awaited(Vec::new())) {
            Seller::Known(columns) => {
                self.row.clear();
                write!(self.row, "{}\t{auction}", columns.get())?;
                out.emit(&self.row);
            }
            Seller::Awaited(auctions) => auctions.push(auction),
        }
        Ok(())
    }
}

impl Bolt for JoinSellers {
    type In = <LocalPersons as Decoder>::Out;
    type Out = str;

    fn execute(&mut self, person: (u64, &str, &str, &str), out: &mut Output<str>) -> Result {
        let (id, name, city, state) = person;
        self.row.clear();
        self.row.extend([name, "\t", city, "\t", state]);
        let columns_end = self.row.len();
        let known = Seller::Known(Owned::new(&self.row.as_str())?);
        if let Some(Seller::Awaited(auctions)) = self.sellers.insert(id, known) {
            for auction in auctions {
                self.row.truncate(columns_end);
                write!(self.row, "\t{auction}")?;
                out.emit(&self.row);
            }
        }
        Ok(())
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        states.add("sellers", &mut self.sellers);
    }
}

#[derive(Default)]
struct CountWords(KeyedState<String, u64>);

impl Bolt for CountWords {
    type In = str;
    type Out = str;

    fn execute(&mut self, word: &str, _: &mut Output<str>) -> Result {
        *self.0.get_or_default(word) += 1;
        Ok(())
    }

    fn finish(&mut self, _: Drain, out: &mut Output<str>) -> Result {
        self.0.iter().for_each(|(word, count)| out.emit(&format!("{word}\t{count}")));
        Ok(())
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        states.add("counts", &mut self.0);
    }
}
