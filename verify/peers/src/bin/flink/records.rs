//! What each query takes from the records.

use eyewall_runtime::{Result, Timestamp, Tuple};

use crate::source::{Decoder, Record};

/// A time, and an auction or a person.
pub type Timed = (Timestamp, u64);

/// The id, name, city and state of each person in Oregon, Idaho or California.
pub struct LocalPersons;

impl Decoder for LocalPersons {
    const FILE: &str = "persons";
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
    const FILE: &str = "auctions";
    type Out = (u64, u64);

    fn decode(record: &mut Record<'_>) -> Result<Option<(u64, u64)>> {
        let [_, id, seller, category] = [(); 4].map(|()| record.number());
        Ok((category == 10).then_some((seller, id)))
    }
}

/// The time, id and name of each person.
pub struct Persons;

impl Decoder for Persons {
    const FILE: &str = "persons";
    type Out = (Timestamp, u64, &'static str);

    fn decode<'a>(record: &mut Record<'a>) -> Result<Option<(Timestamp, u64, &'a str)>> {
        let time = record.time();
        let id = record.number();
        record.bytes();
        let name = record.text()?;
        record.bytes();
        Ok(Some((time, id, name)))
    }
}

/// The time and the seller of each auction.
pub struct Sellers;

impl Decoder for Sellers {
    const FILE: &str = "auctions";
    type Out = Timed;

    fn decode(record: &mut Record<'_>) -> Result<Option<Timed>> {
        let [time, _, seller, _] = [(); 4].map(|()| record.number());
        Ok(Some((time.cast_signed(), seller)))
    }
}

/// The time of each bid, and the number with this index.
pub struct BidField<const INDEX: usize>;

pub type BidAuctions = BidField<2>;
pub type Bidders = BidField<3>;

impl<const INDEX: usize> Decoder for BidField<INDEX> {
    const FILE: &str = "bids";
    type Out = Timed;

    fn decode(record: &mut Record<'_>) -> Result<Option<Timed>> {
        let numbers = [(); 4].map(|()| record.number());
        Ok(Some((numbers[0].cast_signed(), numbers[INDEX])))
    }
}

#[derive(Tuple)]
pub struct Bid {
    pub time: Timestamp,
    pub auction: u64,
    pub bidder: u64,
    pub price: u64,
}

pub struct Bids;

impl Decoder for Bids {
    const FILE: &str = "bids";
    type Out = Bid;

    fn decode(record: &mut Record<'_>) -> Result<Option<Bid>> {
        let [time, price, auction, bidder] = [(); 4].map(|()| record.number());
        Ok(Some(Bid { time: time.cast_signed(), auction, bidder, price }))
    }
}

pub struct TextLines;

impl Decoder for TextLines {
    const FILE: &str = "lines";
    type Out = str;

    fn decode<'a>(record: &mut Record<'a>) -> Result<Option<&'a str>> {
        record.text().map(Some)
    }
}
