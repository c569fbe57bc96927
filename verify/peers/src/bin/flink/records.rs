//! What each query takes from the records.

use eyewall_runtime::{Result, Timestamp};

use crate::source::{Decoder, Record};

/// A time, and an auction or a person.
pub type Timed = (Timestamp, u64);

/// The id, name, city and state of each person in Oregon, Idaho or California.
pub struct LocalPersons;

impl Decoder for LocalPersons {
    const FILES: &[&str] = &["persons"];
    type Out = (u64, &'static str, &'static str, &'static str);

    fn decode<'a>(record: &mut Record<'a>) -> Result<Option<(u64, &'a str, &'a str, &'a str)>> {
        record.time();
        let id = record.number();
        let state = record.text()?;
        if matches!(state, "or" | "id" | "ca") {
            return Ok(Some((id, record.text()?, record.text()?, state)));
        }
        record.bytes();
        record.bytes();
        Ok(None)
    }
}

/// The seller and the id of each auction in category 10.
pub struct CategoryTen;

impl Decoder for CategoryTen {
    const FILES: &[&str] = &["auctions"];
    type Out = (u64, u64);

    fn decode(record: &mut Record<'_>) -> Result<Option<(u64, u64)>> {
        let [_, id, seller, category] = [(); 4].map(|()| record.number());
        Ok((category == 10).then_some((seller, id)))
    }
}

/// The time, id and name of each person, and the time and the seller of each auction, with no name.
pub struct PersonsAndSellers;

impl Decoder for PersonsAndSellers {
    const FILES: &[&str] = &["persons", "auctions"];
    type Out = (Timestamp, u64, &'static str);

    fn decode<'a>(record: &mut Record<'a>) -> Result<Option<(Timestamp, u64, &'a str)>> {
        let time = record.time();
        let id = record.number();
        if record.kind == 1 {
            let [seller, _] = [(); 2].map(|()| record.number());
            return Ok(Some((time, seller, "")));
        }
        record.bytes();
        let name = record.text()?;
        record.bytes();
        Ok(Some((time, id, name)))
    }
}

/// The time of each bid, and the number with this index.
pub struct BidField<const INDEX: usize>;

pub type BidAuctions = BidField<2>;
pub type Bidders = BidField<3>;

impl<const INDEX: usize> Decoder for BidField<INDEX> {
    const FILES: &[&str] = &["bids"];
    type Out = Timed;

    fn decode(record: &mut Record<'_>) -> Result<Option<Timed>> {
        let numbers = [(); 4].map(|()| record.number());
        Ok(Some((numbers[0].cast_signed(), numbers[INDEX])))
    }
}

/// Two numbers, and a third by which they are ranked.
pub type Ranked = (u64, u64, u64);
/// A time, a key, and what is ranked among that key's tuples.
pub type Candidate = (Timestamp, u8, Ranked);

/// The auction, bidder and price of each bid, keyed by a shard of the auctions.
pub struct Bids;

impl Decoder for Bids {
    const FILES: &[&str] = &["bids"];
    type Out = Candidate;

    fn decode(record: &mut Record<'_>) -> Result<Option<Candidate>> {
        let [time, price, auction, bidder] = [(); 4].map(|()| record.number());
        Ok(Some((time.cast_signed(), (auction % 64) as u8, (auction, bidder, price))))
    }
}

pub struct TextLines;

impl Decoder for TextLines {
    const FILES: &[&str] = &["lines"];
    type Out = str;

    fn decode<'a>(record: &mut Record<'a>) -> Result<Option<&'a str>> {
        record.text().map(Some)
    }
}
