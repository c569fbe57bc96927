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
        Bid, BidAuctions, Bidders, Bids, CategoryTen, LocalPersons, Persons, Sellers, TextLines,
        Timed,
    },
    source::{Decoder, Source},
};

const DISORDER: Duration = Duration::from_secs(4);
const TEN_SECONDS: Duration = Duration::from_secs(10);
const SLIDE: Duration = Duration::from_secs(2);
const SHARDS: u64 = 64;

/// Two numbers, and a third by which they are ranked.
type Ranked = (u64, u64, u64);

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
        self.topology.spout(D::FILE, open).executors(PARALLELISM)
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
        let emit = |&auction: &u64, window: Window, count, out: &mut Output<(i64, u64, u64)>| {
            out.emit((window.end - 1, auction, count));
            Ok(())
        };
        let counts = self.topology.window_count("count", &bids, sliding, emit);
        let counts = counts.executors(PARALLELISM).stream();
        let hottest = self.topology.window_aggregate(
            "hottest",
            &KeyedStream::event_time(&counts, |count| &count.0, |count| count.0),
            Windows::tumbling(SLIDE),
            |best, &(time, auction, count)| {
                keep_highest(best, (time.cast_unsigned() + 1, auction, count));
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
        let bids = self.source::<Bids>().timestamps(DISORDER, |bid| bid.time).stream();
        let by_shard =
            KeyedStream::event_time_by(&bids, |bid| bid.auction % SHARDS, |bid| bid.time);
        let of_shards =
            self.highest("shards", &by_shard, |bid, out: &mut Output<Bid>| out.emit(bid));
        let all = KeyedStream::event_time_by(&of_shards, |_| 0, |bid| bid.time);
        self.highest("all", &all, |Bid { time, auction, bidder, price }, out: &mut Output<str>| {
            out.emit(&format!("{}\t{auction}\t{bidder}\t{price}", time + 1));
        })
    }

    /// Calls `emit` with the highest bids of each key and window, at the window's last moment.
    fn highest<U: Tuple + ?Sized>(
        &mut self,
        name: &str,
        bids: &KeyedStream<Bid, u64>,
        emit: impl Fn(Bid, &mut Output<U>) + Send + Sync + 'static,
    ) -> Stream<U> {
        let highest = self.topology.window_aggregate(
            name,
            bids,
            Windows::tumbling(TEN_SECONDS),
            |best, bid| {
                keep_highest(best, (bid.auction, bid.bidder, bid.price));
                Ok(())
            },
            merge_highest,
            move |_, window, best, out| {
                for &(auction, bidder, price) in best {
                    emit(Bid { time: window.end - 1, auction, bidder, price }, out);
                }
                Ok(())
            },
        );
        highest.executors(PARALLELISM).stream()
    }

    fn new_sellers(&mut self) -> Stream<str> {
        let auctions = self.timed_source::<Sellers>();
        let persons = self.source::<Persons>().timestamps(DISORDER, |person| person.0).stream();
        let join = self.topology.window_join(
            "join",
            &auctions,
            &KeyedStream::event_time(&persons, |person| &person.1, |person| person.0),
            Windows::tumbling(TEN_SECONDS),
            |id, window, auctions, persons, out: &mut Output<str>| {
                if let ([_, ..], [(_, _, name)]) = (auctions, persons) {
                    let mut row = String::with_capacity(64);
                    write!(row, "{id}\t{name}\t{}", window.start)?;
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
