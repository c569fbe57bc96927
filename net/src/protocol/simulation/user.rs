//! The application on a simulated endpoint, and the record that it is held to.

use std::ops::Range;

use eyewall_ring::{
    Doorbell, Gone, Look,
    lane::{
        Builder, Outgoing, Reader, RecvError, Writer,
        mirror::{Feed, Tap},
    },
};
use fastrand::Rng;

use crate::{InDoubt, ids::Name, protocol::Protocol};

/// Each message is a run of these bytes. Its tag gives its writer, its number and so its place.
static TEXT: [u8; 1 << 15] = {
    let (mut text, mut index) = ([0; 1 << 15], 0);
    while index < text.len() {
        text[index] = ((index * index) >> 5) as u8;
        index += 1;
    }
    text
};

fn message(tag: u32, capacity: usize) -> &'static [u8] {
    let mut random = Rng::with_seed(tag.into());
    &TEXT[random.usize(..1000)..][..random.usize(..2 * capacity) >> random.u32(..6)]
}

/// What has become of one writer's messages.
#[derive(Default)]
struct Account {
    /// For each message that was begun, the reader that has read it.
    read_by: Vec<Option<usize>>,
    in_doubt: Vec<Range<u64>>,
}

/// Every writer that there has been, and a count of the readers.
#[derive(Default)]
pub(super) struct Ledger {
    accounts: Vec<Account>,
    readers: usize,
}

/// The two lanes of one id. Each is opened when it is first used.
struct Lanes {
    capacity: usize,
    account: usize,
    writer: Option<Writer>,
    outgoing: Option<Outgoing<'static>>,
    written: bool,
    reader: Option<(usize, Reader)>,
    /// The tag of the last message that was read.
    last: Option<u32>,
    read: bool,
}

pub(super) struct User {
    peer: Name,
    lanes: Vec<Lanes>,
    ending: bool,
    pub(super) freed: usize,
}

impl User {
    pub(super) fn new(peer: Name, capacities: &[usize], ledger: &mut Ledger) -> Self {
        let lanes = capacities.iter().map(|&capacity| {
            ledger.accounts.push(Account::default());
            let account = ledger.accounts.len() - 1;
            Lanes {
                capacity,
                account,
                writer: None,
                outgoing: None,
                written: false,
                reader: None,
                last: None,
                read: false,
            }
        });
        Self { peer, lanes: lanes.collect(), ending: false, freed: 0 }
    }

    pub(super) fn write(&mut self, protocol: &mut Protocol, random: &mut Rng, ledger: &mut Ledger) {
        let id = random.usize(..self.lanes.len());
        let lane = &mut self.lanes[id];
        if lane.written {
            return;
        }
        let writer = lane.writer.get_or_insert_with(|| {
            let (writer, tap) = Tap::new(Builder::new(lane.capacity), &Doorbell::new()).unwrap();
            protocol.open_writer(&self.peer, id as u64, tap);
            writer
        });
        let begun = &mut ledger.accounts[lane.account].read_by;
        for _ in 0..random.u32(1..6) {
            let tag = (lane.account << 16 | begun.len()) as u32;
            let bytes = message(tag, lane.capacity);
            if let Some(outgoing) = &mut lane.outgoing {
                if writer.advance(outgoing, Look::Everything) == Ok(true) {
                    lane.outgoing = None;
                }
            } else if self.ending {
                lane.writer = None;
                lane.written = true;
                return;
            } else if bytes.len() > writer.max_in_place() {
                lane.outgoing = Some(Outgoing::new(tag, bytes));
                begun.push(None);
            } else if let Ok(mut slot) = writer.try_reserve(bytes.len()) {
                slot.copy_from_slice(bytes);
                slot.set_tag(tag);
                slot.commit();
                begun.push(None);
            }
        }
    }

    pub(super) fn read(
        &mut self,
        protocol: &mut Protocol,
        random: &mut Rng,
        ledger: &mut Ledger,
        is_damaged: bool,
    ) {
        let id = random.usize(..self.lanes.len());
        let lane = &mut self.lanes[id];
        let (name, reader) = lane.reader.get_or_insert_with(|| {
            let (feed, reader) = Feed::new(Builder::new(lane.capacity), &Doorbell::new()).unwrap();
            protocol.open_reader(&self.peer, id as u64, feed);
            ledger.readers += 1;
            (ledger.readers, reader)
        });
        for _ in 0..random.u32(1..8) {
            match reader.try_recv() {
                Err(RecvError::Corrupt(corrupt)) => panic!("{corrupt}"),
                _ if is_damaged => {}
                Err(RecvError::Empty) => {}
                Err(RecvError::Gone(Gone::Closed)) if self.ending => lane.read = true,
                Err(error) => panic!("{error}"),
                Ok(received) => {
                    let tag = received.tag();
                    assert!(*received == *message(tag, lane.capacity), "a message is damaged");
                    let last = lane.last.replace(tag);
                    let follows = |last| tag == last + 1 || tag >> 16 > last >> 16;
                    assert!(last.is_none_or(follows), "{tag:x} follows {last:x?}");
                    let read_by = &mut ledger.accounts[tag as usize >> 16].read_by;
                    assert_eq!(read_by[tag as usize & 0xffff].replace(*name), None, "read twice");
                }
            }
        }
    }

    pub(super) fn doubt(&self, in_doubt: Vec<InDoubt>, ledger: &mut Ledger) {
        for InDoubt { lane, messages } in in_doubt {
            ledger.accounts[self.lanes[lane as usize].account].in_doubt.push(messages);
        }
    }

    /// Has each writer finish its message and leave.
    pub(super) fn end(&mut self) {
        self.ending = true;
    }

    pub(super) fn is_ending(&self) -> bool {
        self.ending
    }

    pub(super) fn is_done(&self) -> bool {
        self.freed == 2 * self.lanes.len() && self.lanes.iter().all(|lane| lane.read)
    }

    /// Checks that each message written here was read or is in doubt, and that none is in doubt
    /// that the living reader, on the `far` side, has read.
    pub(super) fn audit(&self, ledger: &Ledger, far: &Self) {
        for (lane, far) in self.lanes.iter().zip(&far.lanes) {
            let Account { read_by, in_doubt } = &ledger.accounts[lane.account];
            let living = far.reader.as_ref().map(|(name, _)| *name);
            for (number, reader) in (0..).zip(read_by) {
                let doubted = in_doubt.iter().any(|range| range.contains(&number));
                assert!(doubted || reader.is_some(), "message {number} is lost");
                assert!(!doubted || *reader != living, "message {number} is doubted for nothing");
            }
        }
    }
}
