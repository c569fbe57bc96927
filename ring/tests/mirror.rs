//! The corner cases of taps and feeds, which a transport's own tests seldom reach.

use eyewall_ring::{
    Doorbell, Look,
    lane::{
        Builder, Corrupt, Outgoing, Reader, RecvError, Writer,
        mirror::{Feed, Tap},
    },
};
use proptest::{prelude::*, test_runner::RngSeed};

const CAPACITY: usize = 256;

fn tap() -> (Writer, Tap) {
    Tap::new(Builder::new(CAPACITY), &Doorbell::new()).unwrap()
}

fn feed() -> (Feed, Reader) {
    Feed::new(Builder::new(CAPACITY), &Doorbell::new()).unwrap()
}

/// Moves all that there is room for, a byte at a time, and carries the credit back.
fn pump(tap: &mut Tap, feed: &mut Feed) {
    tap.follow(Look::Everything);
    feed.follow(Look::Everything);
    while feed.received() < tap.written().min(feed.limit()) {
        feed.write(tap.bytes(feed.received(), 1)).unwrap();
    }
    tap.release(feed.limit().saturating_sub(CAPACITY as u64)).unwrap();
}

/// Sends `bytes`, and gives the next message that the reader gets.
fn cross(ends: (&mut Writer, &mut Tap, &mut Feed, &mut Reader), bytes: &[u8]) -> Option<Vec<u8>> {
    let (mut message, mut sent) = (Outgoing::new(0, bytes), false);
    (0..100).find_map(|_| {
        sent = sent || ends.0.advance(&mut message, Look::Everything).unwrap();
        pump(ends.1, ends.2);
        ends.3.try_recv().ok().map(|message| message.to_vec())
    })
}

#[test]
fn a_feed_at_any_offset_can_turn_to_a_stream_at_any_other() {
    let offsets = || (0..CAPACITY / 8).map(|words| (words, 8 * words as u64));
    for ((old, _), (new, start)) in offsets().flat_map(|old| offsets().map(move |new| (old, new))) {
        let ((mut writer, mut tap), (mut feed, mut reader)) = (tap(), feed());
        feed.write(&vec![0; 8 * old]).unwrap();
        (0..new).for_each(|_| writer.send(&[]).unwrap());
        tap.follow(Look::Batches);
        assert_eq!(tap.skip(start), 0..new as u64);
        feed.restart(start).unwrap();
        (0..old).for_each(|_| assert!(reader.try_recv().unwrap().is_empty()));
        let received = cross((&mut writer, &mut tap, &mut feed, &mut reader), &[7; 120]);
        assert_eq!(received, Some(vec![7; 120]));
    }
}

#[test]
fn the_halves_of_two_large_messages_are_never_joined() {
    let (mut feed, mut reader) = feed();
    let [(mut first, mut first_tap), (mut second, mut second_tap)] = [tap(), tap()];
    first.advance(&mut Outgoing::new(0, &[1; 300]), Look::Everything).unwrap();
    pump(&mut first_tap, &mut feed);

    // The second stream starts after the record that opens its message.
    second.send(&[2; 160]).unwrap();
    second_tap.follow(Look::Batches);
    assert_eq!(second_tap.skip(1), 0..1);
    feed.restart(second_tap.released()).unwrap();
    let received = cross((&mut second, &mut second_tap, &mut feed, &mut reader), b"whole");
    assert_eq!(received.as_deref(), Some(&b"whole"[..]));
}

#[test]
fn a_tap_lends_and_releases_only_what_is_written() {
    let (mut writer, mut tap) = tap();
    (0..2).for_each(|_| writer.send(&[1; 8]).unwrap());
    assert_eq!(tap.bytes(0, 8), []);
    tap.follow(Look::Batches);
    for position in [1, 8, 40, u64::MAX] {
        assert_eq!(tap.release(position), Err(Corrupt::Sequence));
    }
    tap.release(16).unwrap();
    assert_eq!(
        [0, 16, 31, 32, u64::MAX].map(|at| tap.bytes(at, usize::MAX).len()),
        [0, 16, 1, 0, 0]
    );
    assert_eq!(tap.skip(u64::MAX), 1..2);
}

#[test]
fn a_feed_goes_back_to_the_start_of_a_bad_record() {
    let (mut feed, mut reader) = feed();
    assert_eq!(feed.write(&[0; CAPACITY + 1]), Err(Corrupt::Sequence));
    assert_eq!(feed.write(&[[0; 8], [0xff; 8]].concat()), Err(Corrupt::Record));
    assert_eq!(feed.received(), 8);
    assert!(reader.try_recv().unwrap().is_empty());
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::Empty);
}

#[test]
fn a_tap_names_its_unreleased_messages_and_keeps_them() {
    let (mut writer, mut tap) = tap();
    for _ in 0..3 {
        writer.send(&[1; 8]).unwrap();
    }
    tap.follow(Look::Batches);
    tap.release(16).unwrap();
    assert_eq!((tap.unreleased_messages(), tap.released()), (1..3, 16));
    assert_eq!(tap.skip(tap.written()), 1..3);
    assert!(tap.unreleased_messages().is_empty());
}

/// A call that safe code can make on a feed, whatever came before it.
#[derive(Clone, Debug)]
enum Call {
    /// Writes the first `take` bytes of a record whose header has this kind and length.
    Write {
        kind: u64,
        len: usize,
        take: usize,
    },
    Restart {
        words: u64,
    },
    Follow(Look),
}

impl Call {
    fn any() -> impl Strategy<Value = Self> {
        let kind = prop_oneof![3 => Just(0), 1 => 0..4u64];
        let take = prop_oneof![5 => Just(usize::MAX), 1 => 0..64usize];
        let write = (kind, 0..100usize, take);
        prop_oneof![
            6 => write.prop_map(|(kind, len, take)| Self::Write { kind, len, take }),
            2 => (0..100u64).prop_map(|words| Self::Restart { words }),
            2 => Just(Self::Follow(Look::Everything)),
            1 => Just(Self::Follow(Look::Batches)),
        ]
    }

    fn make(&self, feed: &mut Feed, filler: u8) {
        match *self {
            Self::Write { kind, len, take } => {
                let mut record = (kind << 30 | len as u64).to_le_bytes().to_vec();
                record.resize(8 + len.next_multiple_of(8), filler);
                record.truncate(take);
                // The feed refuses many of these, and must survive that too.
                let _ = feed.write(&record);
            }
            Self::Restart { words } => feed.restart(8 * words).unwrap(),
            Self::Follow(look) => assert_eq!(feed.follow(look), None),
        }
        assert!(feed.received() <= feed.limit());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: if cfg!(miri) { 2 } else { 256 },
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_calls_on_a_feed_change_a_message_that_is_borrowed(
        rounds in prop::collection::vec(prop::collection::vec(Call::any(), 0..12), 40),
    ) {
        let (mut feed, mut reader) = feed();
        for (round, calls) in rounds.iter().enumerate() {
            let borrowed = reader.try_recv().ok();
            let before = borrowed.as_deref().map(<[u8]>::to_vec);
            for call in calls {
                call.make(&mut feed, round as u8);
                prop_assert_eq!(borrowed.as_deref(), before.as_deref());
            }
        }
    }
}
