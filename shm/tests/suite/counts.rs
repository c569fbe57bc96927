//! Every message is received, counted as skipped or reported as missed, and only one of these.

use std::{collections::HashMap, thread};

use eyewall_shm::{
    Builder, Channel, Gone, Payload, Receiver, RecvError, Selector, Sender, SenderId,
};
use fastrand::Rng;
use zerocopy::IntoBytes;

use crate::{child::PATIENCE, fixture::why_gone};

/// Follows one receiver. Messages are numbered across all the channel's senders.
struct Account<T: Payload + ?Sized> {
    receiver: Receiver<T>,
    /// The first message that was sent after it joined.
    first: u64,
    /// The first message that it has not been told of.
    next: u64,
    has_had_earlier_message: bool,
}

/// A channel, and the number of each sender's first message.
struct World<T: Payload + ?Sized> {
    channel: Channel<T>,
    sender: Option<Sender<T>>,
    first_numbers: HashMap<SenderId, u64>,
    sent: u64,
    keeps_latest: bool,
}

impl<T: Payload + ?Sized> World<T> {
    /// Sends a slot of `len` items, which hold this many `messages`, if there is room.
    fn send(&mut self, len: usize, messages: u64, random: &mut Rng) {
        let sender = self.sender.get_or_insert_with(|| self.channel.sender().unwrap());
        self.first_numbers.entry(sender.id()).or_insert(self.sent);
        if let Ok(mut slot) = sender.try_reserve(len) {
            slot.as_mut_bytes().fill(0);
            if random.bool() {
                slot.commit()
            } else {
                slot.publish()
            }
            self.sent += messages;
        }
    }

    /// Makes one call to receive, and checks its outcome. Returns false if it found nothing.
    fn receive(&self, account: &mut Account<T>, wants_latest: bool, keeps: bool) -> bool {
        let number = |sender, sequence| self.first_numbers[&sender] + sequence;
        let outcome = if wants_latest {
            account.receiver.try_recv_latest().map(|latest| {
                let number = number(latest.sender(), latest.sequence());
                if number < account.first {
                    assert!(!std::mem::replace(&mut account.has_had_earlier_message, true));
                    assert_eq!((number + 1, latest.skipped()), (account.next, 0));
                } else {
                    assert_eq!(number, account.next + latest.skipped());
                    account.next = number + 1;
                }
                assert_eq!(account.next, self.sent, "the message is not the newest");
            })
        } else {
            account.receiver.try_recv().map(|message| {
                assert_eq!(number(message.sender(), message.sequence()), account.next);
                if keeps { message.keep() } else { account.next += 1 }
            })
        };
        match outcome {
            Ok(()) | Err(RecvError::Gone { why: Gone::Closed, .. }) => {}
            Err(RecvError::Lagged { missed }) if !wants_latest && missed > 0 => {
                account.next += missed;
            }
            Err(RecvError::Empty) => {
                if !wants_latest || self.keeps_latest {
                    assert_eq!(account.next, self.sent);
                }
                return false;
            }
            Err(error) => panic!("{error:?}"),
        }
        true
    }
}

/// `choose` returns the length of a slot, and the number of messages in it.
fn check_random_calls<T: Payload + ?Sized>(capacity: usize, choose: fn(&mut Rng) -> (usize, u64)) {
    for seed in 0..40 {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let version = if seed % 8 == 0 { 1 } else { 2 };
        let builder = Builder::one_to_many(2).capacity(capacity).layout_version(version);
        let mut world = World::<T> {
            channel: builder.anonymous().unwrap(),
            sender: None,
            first_numbers: HashMap::new(),
            sent: 0,
            keeps_latest: version == 2,
        };
        let mut selector = Selector::new().unwrap();
        let mut accounts: [Option<Account<T>>; 2] = [None, None];
        for _ in 0..300 {
            match (random.u8(..24), &mut accounts[random.usize(..2)]) {
                (0, account) => *account = None,
                (1..4, _) => world.sender = None,
                (4..10, _) => {
                    for _ in 0..[1, 2, 12][random.usize(..3)] {
                        let (len, messages) = choose(&mut random);
                        world.send(len, messages, &mut random);
                    }
                }
                (10..12, Some(account)) => _ = selector.try_wait(&mut [&mut account.receiver]),
                (12..16, Some(account)) => _ = world.receive(account, true, false),
                (call, Some(account)) => {
                    for _ in 0..random.usize(1..6) {
                        world.receive(account, false, call == 16);
                    }
                }
                (call, vacant) => {
                    let channel = &world.channel;
                    let claimed =
                        if call < 13 { channel.receiver() } else { channel.lossy_receiver() };
                    *vacant = Some(Account {
                        receiver: claimed.unwrap(),
                        first: world.sent,
                        next: world.sent,
                        has_had_earlier_message: false,
                    });
                }
            }
        }
        for account in accounts.iter_mut().flatten() {
            while world.receive(account, false, false) {}
        }
        assert!(world.sent > 50);
    }
}

#[test]
fn any_mix_of_calls_senders_and_joins_counts_byte_messages_exactly() {
    check_random_calls::<[u8]>(4096, |random| ([0, 700, 1100, 2000][random.usize(..4)], 1));
}

fn batch(random: &mut Rng) -> (usize, u64) {
    let len = random.usize(1..=3);
    (len, len as u64)
}

#[test]
fn any_mix_of_calls_senders_and_joins_counts_batches_exactly() {
    check_random_calls::<u64>(128, batch);
    check_random_calls::<[u8; 1200]>(8192, batch);
}

#[test]
fn what_was_skipped_before_a_senders_exit_is_reported_to_a_plain_receive() {
    let channel = Builder::one_to_one().capacity(256).anonymous::<u8>().unwrap();
    for numbers in [0..3, 3..4] {
        let mut sender = channel.sender().unwrap();
        numbers.for_each(|number| sender.send(&number).unwrap());
    }
    let mut receiver = channel.receiver().unwrap();
    assert_eq!(why_gone(receiver.try_recv_latest()), Gone::Closed);
    assert_eq!(receiver.try_recv().unwrap_err(), RecvError::Lagged { missed: 3 });
    assert_eq!(*receiver.try_recv().unwrap(), 3);
}

#[test]
fn against_running_senders_that_replace_each_other_batches_are_counted_exactly() {
    const SENDERS: u64 = 20;
    const BATCHES: u64 = 500;
    let channel = Builder::one_to_many(1).capacity(256).anonymous::<u64>().unwrap();
    let mut viewer = channel.lossy_receiver().unwrap();
    let sending = thread::spawn(move || {
        let mut numbers = 0..;
        for _ in 0..SENDERS {
            let mut sender = channel.sender().unwrap();
            for _ in 0..BATCHES {
                let mut slot = sender.try_reserve(3).unwrap();
                slot.fill_with(|| numbers.next().unwrap());
                slot.publish();
            }
        }
    });
    let mut random = Rng::with_seed(1);
    let mut next = 0;
    while next < 3 * BATCHES * SENDERS {
        let outcome = if random.bool() {
            viewer.recv_latest_timeout(PATIENCE).map(|latest| (*latest, latest.skipped()))
        } else {
            viewer.recv_timeout(PATIENCE).map(|message| (*message, 0))
        };
        match outcome {
            Ok((number, skipped)) => {
                assert_eq!(number, next + skipped);
                next = number + 1;
            }
            Err(RecvError::Lagged { missed }) => next += missed,
            Err(error) => assert_eq!(why_gone::<()>(Err(error)), Gone::Closed),
        }
    }
    assert_eq!(next, 3 * BATCHES * SENDERS);
    sending.join().unwrap();
}
