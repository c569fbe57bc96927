//! The input of both sides, made beforehand: a file for each kind of event and each source task.
//!
//! A record has only the fields that the queries use. Numbers take eight bytes, little-endian, and a
//! text follows its length in one byte.
//!
//! | File | Fields |
//! | --- | --- |
//! | `persons` | time, id, state, name, city |
//! | `auctions` | time, id, seller, category |
//! | `bids` | time, price, auction, bidder |
//! | `lines` | text |

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
};

use nexmark::{
    EventGenerator,
    config::NexmarkConfig,
    event::{Event, EventType},
};

use crate::Result;

/// Each side has this many tasks of each source, and of each keyed operator.
pub const PARALLELISM: usize = 2;

/// How many records of each kind there are.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub persons: u64,
    pub auctions: u64,
    pub bids: u64,
    pub words: u64,
}

impl Sizes {
    /// Of every 50 events, one is a person and three are auctions. The queries on those read a longer
    /// stretch of the stream than those on bids, so that their runs last too.
    pub fn new(millions: f64) -> Self {
        let epochs = (millions * 1e6 / 50.0) as u64;
        Self { persons: 6 * epochs, auctions: 18 * epochs, bids: 46 * epochs, words: 50 * epochs }
    }
}

/// Makes the files in `directory`, unless it has them already. Returns the sizes as they came out.
pub fn prepare(directory: &Path, sizes: Sizes) -> Result<Sizes> {
    let text = eyewall_peers::generate_text();
    let words_in_text = text.split_ascii_whitespace().count() as u64;
    let passes = sizes.words.div_ceil(words_in_text);
    let sizes = Sizes { words: passes * words_in_text, ..sizes };

    let stamp = directory.join("sizes");
    let description = format!("{sizes:?}");
    if fs::read_to_string(&stamp).is_ok_and(|made| made == description) {
        return Ok(sizes);
    }
    fs::create_dir_all(directory)?;
    fs::write(&stamp, "")?;
    for (name, kind, count) in [
        ("persons", EventType::Person, sizes.persons),
        ("auctions", EventType::Auction, sizes.auctions),
        ("bids", EventType::Bid, sizes.bids),
    ] {
        let events = EventGenerator::new(config()).with_type_filter(kind);
        deal_out(directory, name, events.take(count as usize), write_event)?;
    }
    let lines = (0..passes).flat_map(|_| text.lines());
    deal_out(directory, "lines", lines, write_text)?;
    fs::write(stamp, description)?;
    Ok(sizes)
}

/// Nexmark's defaults, with a fixed start and without the padding that no query reads.
fn config() -> NexmarkConfig {
    NexmarkConfig {
        base_time: 1_700_000_000_000,
        avg_person_byte_size: 0,
        avg_auction_byte_size: 0,
        avg_bid_byte_size: 0,
        ..NexmarkConfig::default()
    }
}

fn deal_out<T>(
    directory: &Path,
    name: &str,
    records: impl Iterator<Item = T>,
    write: impl Fn(&mut BufWriter<File>, T) -> Result,
) -> Result {
    let mut files = Vec::new();
    for task in 0..PARALLELISM {
        files.push(BufWriter::new(File::create(directory.join(format!("{name}.{task}")))?));
    }
    for (index, record) in records.enumerate() {
        write(&mut files[index % PARALLELISM], record)?;
    }
    // The disk must not be busy with these while the runs sync their checkpoints.
    files.into_iter().try_for_each(|file| Ok(file.into_inner()?.sync_all()?))
}

fn write_event(file: &mut BufWriter<File>, event: Event) -> Result {
    file.write_all(&event.timestamp().to_le_bytes())?;
    let (numbers, texts): (&[usize], &[&str]) = match &event {
        Event::Person(person) => (&[person.id], &[&person.state, &person.name, &person.city]),
        Event::Auction(auction) => (&[auction.id, auction.seller, auction.category], &[]),
        Event::Bid(bid) => (&[bid.price, bid.auction, bid.bidder], &[]),
    };
    for &number in numbers {
        file.write_all(&(number as u64).to_le_bytes())?;
    }
    texts.iter().try_for_each(|text| write_text(file, text))
}

fn write_text(file: &mut BufWriter<File>, text: &str) -> Result {
    file.write_all(&[u8::try_from(text.len())?])?;
    Ok(file.write_all(text.as_bytes())?)
}
