//! Receiving only the newest message.

use std::thread;

use eyewall_shm::{Builder, Gone, Receiver, RecvError, Selector, Sender};
use pollster::block_on;

use crate::{
    child::PATIENCE,
    fixture::{frame, why_gone},
};

/// One length that is copied into the lanes, and one that is written in the arena.
const LENGTHS: [usize; 2] = [1001, 3000];

fn builder() -> Builder {
    Builder::one_to_many(3).capacity(16 << 10)
}

/// Takes the newest frame, checks it, and returns its sequence number and how many were skipped.
fn newest(receiver: &mut Receiver, len: usize) -> Result<(u64, u64), RecvError> {
    let latest = receiver.try_recv_latest()?;
    assert_eq!(*latest, frame(latest.sequence(), len));
    Ok((latest.sequence(), latest.skipped()))
}

#[test]
fn a_slow_viewer_gets_the_last_of_thirty_frames_and_the_count_that_it_skipped() {
    for len in LENGTHS {
        let channel = builder().anonymous::<[u8]>().unwrap();
        let (mut sender, mut viewer) =
            (channel.sender().unwrap(), channel.lossy_receiver().unwrap());
        let mut next = 0;
        for count in [30, 1, 3, 30] {
            for number in next..next + count {
                sender.try_send(&frame(number, len)).unwrap();
            }
            next += count;
            assert_eq!(newest(&mut viewer, len), Ok((next - 1, count - 1)));
            assert_eq!(newest(&mut viewer, len), Err(RecvError::Empty));
            assert_eq!(viewer.try_recv().unwrap_err(), RecvError::Empty);
        }
    }
}

#[test]
fn a_late_joiner_gets_the_last_message_even_if_its_sender_has_left() {
    for len in LENGTHS {
        let channel = builder().anonymous::<[u8]>().unwrap();
        let mut sender = channel.sender().unwrap();
        assert_eq!(newest(&mut channel.receiver().unwrap(), len), Err(RecvError::Empty));
        for number in 0..20 {
            sender.try_send(&frame(number, len)).unwrap();
        }
        let mut late = channel.receiver().unwrap();
        assert_eq!(late.try_recv().unwrap_err(), RecvError::Empty);
        assert_eq!(newest(&mut late, len), Ok((19, 0)));
        let id = sender.id();
        drop(sender);
        assert_eq!(why_gone(newest(&mut late, len)), Gone::Closed);

        let mut later = channel.lossy_receiver().unwrap();
        let last = block_on(later.recv_latest_async()).unwrap();
        assert_eq!((last.sender(), last.sequence()), (id, 19));
        // A new sender leaves the borrowed message alone.
        drop(late);
        let mut successor = channel.sender().unwrap();
        for number in 100..150 {
            successor.try_send(&frame(number, len)).unwrap();
        }
        assert_eq!(*last, frame(19, len));
    }
}

#[test]
fn a_receiver_that_joins_while_the_last_message_is_being_written_gets_it() {
    let channel = builder().anonymous::<u64>().unwrap();
    let mut sender = channel.sender().unwrap();
    let mut slot = sender.reserve(1).unwrap();
    let mut joiner = channel.receiver().unwrap();
    let mut selector = Selector::new().unwrap();
    assert_eq!(selector.try_wait(&mut [&mut joiner]), None);
    let waiting = thread::spawn(move || *joiner.recv_latest_timeout(PATIENCE).unwrap());
    slot[0] = 7;
    slot.publish();
    assert_eq!(waiting.join().unwrap(), 7);
}

#[test]
fn a_newcomer_is_not_told_of_a_message_that_its_predecessor_was_to_miss() {
    let channel = Builder::one_to_many(1).capacity(64).anonymous::<u64>().unwrap();
    let (mut sender, stalled) = (channel.sender().unwrap(), channel.lossy_receiver().unwrap());
    for number in 0..5 {
        sender.send(&number).unwrap();
    }
    let mut slot = sender.reserve(1).unwrap();
    drop(stalled);
    let mut newcomer = channel.lossy_receiver().unwrap();
    slot[0] = 5;
    slot.publish();
    assert_eq!(newcomer.try_recv().unwrap_err(), RecvError::Empty);
    let latest = newcomer.try_recv_latest().unwrap();
    assert_eq!((*latest, latest.skipped()), (5, 0));
}

#[test]
fn a_senders_last_message_comes_before_its_exit_and_skips_are_counted_across_senders() {
    let channel = builder().anonymous::<[u8]>().unwrap();
    let mut viewer = channel.lossy_receiver().unwrap();
    let send_thirty_and_leave = || {
        let mut sender = channel.sender().unwrap();
        for number in 0..30 {
            sender.try_send(&frame(number, 3000)).unwrap();
        }
    };
    send_thirty_and_leave();
    assert_eq!(newest(&mut viewer, 3000), Ok((29, 29)));
    assert_eq!(why_gone(newest(&mut viewer, 3000)), Gone::Closed);

    send_thirty_and_leave();
    send_thirty_and_leave();
    assert_eq!(why_gone(newest(&mut viewer, 3000)), Gone::Closed);
    assert_eq!(newest(&mut viewer, 3000), Ok((29, 59)));
    assert_eq!(why_gone(newest(&mut viewer, 3000)), Gone::Closed);
}

#[test]
fn the_newest_of_a_batch_is_found_in_every_shape_and_layout() {
    let old_broadcast = Builder::one_to_many(1).layout_version(1);
    for builder in [Builder::one_to_one(), Builder::one_to_many(1), old_broadcast] {
        let channel = builder.capacity(256).anonymous::<u32>().unwrap();
        let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
        for first in (0..600).step_by(6) {
            for start in [first, first + 3] {
                let mut slot = sender.try_reserve(3).unwrap();
                slot.copy_from_slice(&[start, start + 1, start + 2]);
                slot.commit();
            }
            assert_eq!(*receiver.try_recv().unwrap(), first);
            let latest = receiver.try_recv_latest().unwrap();
            assert_eq!((*latest, latest.skipped()), (first + 5, 4));
        }
    }
}

#[test]
fn several_senders_each_have_a_newest_message() {
    let channel = Builder::many_to_one(2).capacity(256).anonymous::<u32>().unwrap();
    let mut senders = [channel.sender().unwrap(), channel.sender().unwrap()];
    for number in 0..7 {
        senders[number as usize % 2].send(&number).unwrap();
    }
    let mut receiver = channel.receiver().unwrap();
    let mut newest =
        [(); 2].map(|()| receiver.try_recv_latest().map(|it| (*it, it.skipped())).unwrap());
    newest.sort();
    assert_eq!(newest, [(5, 2), (6, 3)]);
}

#[test]
fn against_a_running_sender_every_message_is_whole_and_every_count_exact() {
    const COUNT: u64 = 20_000;
    for len in [24, 3000] {
        let channel = builder().anonymous::<[u8]>().unwrap();
        let (mut sender, mut viewer) =
            (channel.sender().unwrap(), channel.lossy_receiver().unwrap());
        sender.send(&frame(0, len)).unwrap();
        assert_eq!(newest(&mut viewer, len), Ok((0, 0)));
        let sending = thread::spawn(move || {
            for number in 1..COUNT {
                sender.try_send(&frame(number, len)).unwrap();
            }
        });
        let mut next = 1;
        while next < COUNT {
            let latest = viewer.recv_latest_timeout(PATIENCE).unwrap();
            assert_eq!(latest.sequence(), next + latest.skipped());
            assert_eq!(*latest, frame(latest.sequence(), len));
            next = latest.sequence() + 1;
        }
        assert_eq!(why_gone(viewer.recv_timeout(PATIENCE)), Gone::Closed);
        sending.join().unwrap();
    }
}

fn send_frames(sender: &mut Sender, numbers: std::ops::Range<u64>, len: usize) {
    for number in numbers {
        sender.try_send(&frame(number, len)).unwrap();
    }
}

/// Reads up to a gap, and returns how many messages were received or reported as missed.
fn read_past_gap(receiver: &mut Receiver) -> u64 {
    let mut received = 0;
    loop {
        match receiver.try_recv() {
            Ok(_) => received += 1,
            Err(RecvError::Lagged { missed }) => return received + missed,
            Err(error) => panic!("expected a gap, not {error:?}"),
        }
    }
}

#[test]
fn what_was_reported_as_missed_is_neither_returned_nor_counted_again() {
    for len in LENGTHS {
        let channel = builder().anonymous::<[u8]>().unwrap();
        let (mut sender, mut viewer) =
            (channel.sender().unwrap(), channel.lossy_receiver().unwrap());
        send_frames(&mut sender, 0..30, len);
        assert_eq!(read_past_gap(&mut viewer), 30);
        assert_eq!(newest(&mut viewer, len), Err(RecvError::Empty));
        send_frames(&mut sender, 30..32, len);
        assert_eq!(newest(&mut viewer, len), Ok((31, 1)));

        // This gap ends among the messages of a successor.
        send_frames(&mut sender, 32..62, len);
        drop(sender);
        let mut successor = channel.sender().unwrap();
        send_frames(&mut successor, 0..5, len);
        assert_eq!(read_past_gap(&mut viewer), 35);
        assert_eq!(why_gone(newest(&mut viewer, len)), Gone::Closed);
        assert_eq!(newest(&mut viewer, len), Err(RecvError::Empty));
        send_frames(&mut successor, 5..8, len);
        assert_eq!(newest(&mut viewer, len), Ok((7, 2)));
    }
}

#[test]
fn a_gap_that_only_a_selector_has_seen_counts_as_skipped() {
    let channel = builder().anonymous::<[u8]>().unwrap();
    let (mut sender, mut viewer) = (channel.sender().unwrap(), channel.lossy_receiver().unwrap());
    send_frames(&mut sender, 0..30, 3000);
    for _ in 0..5 {
        drop(viewer.try_recv().unwrap());
    }
    assert_eq!(Selector::new().unwrap().try_wait(&mut [&mut viewer]), Some(0));
    assert_eq!(newest(&mut viewer, 3000), Ok((29, 24)));
}

#[test]
fn against_a_running_sender_any_mix_of_calls_accounts_for_each_message_once() {
    const COUNT: u64 = 20_000;
    for len in LENGTHS {
        let channel = builder().anonymous::<[u8]>().unwrap();
        let (mut sender, mut viewer) =
            (channel.sender().unwrap(), channel.lossy_receiver().unwrap());
        send_frames(&mut sender, 0..1, len);
        drop(viewer.try_recv().unwrap());
        let sending = thread::spawn(move || send_frames(&mut sender, 1..COUNT, len));
        let mut random = fastrand::Rng::with_seed(1);
        let mut next = 1;
        while next < COUNT {
            let outcome = if random.u8(..8) == 0 {
                viewer.recv_latest_timeout(PATIENCE).map(|it| (it.sequence(), it.skipped()))
            } else {
                viewer.recv_timeout(PATIENCE).map(|it| (it.sequence(), 0))
            };
            match outcome {
                Ok((sequence, skipped)) => {
                    assert_eq!(sequence, next + skipped);
                    next = sequence + 1;
                }
                Err(RecvError::Lagged { missed }) => next += missed,
                Err(error) => panic!("{error:?} before message {next}"),
            }
        }
        assert_eq!(next, COUNT);
        assert_eq!(why_gone(viewer.recv_timeout(PATIENCE)), Gone::Closed);
        sending.join().unwrap();
    }
}
