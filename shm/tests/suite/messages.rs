//! What goes in comes out: lengths, types, batches, order and fairness.

use std::{
    io,
    os::fd::AsFd,
    process::{self, Stdio},
    thread,
    time::Duration,
};

use eyewall_shm::{Builder, Error, Gone, Receiver, RecvError, SendError};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::{
    child::{Child, PATIENCE, in_child},
    fixture::{Place, message, next, why_gone},
};

#[test]
fn two_programs_meet_by_name_whichever_starts_first() {
    let builder = Builder::one_to_one().capacity(256);
    in_child(|name, link| {
        let mut sender = builder.open::<[u8]>(name).unwrap().sender().unwrap();
        link.tell(0);
        (0..500).for_each(|n| sender.send_timeout(&message(n), PATIENCE).unwrap());
        sender.drain_timeout(PATIENCE).unwrap();
    });
    let name = format!("meeting, ü {}", process::id());
    let is_listed = || eyewall_shm::list().unwrap().iter().any(|entry| entry.name() == Some(&name));
    for receiver_first in [false, true] {
        let open = || builder.open::<[u8]>(&name).unwrap().receiver().unwrap();
        let early = receiver_first.then(open);
        let mut child = Child::spawn(&name);
        child.link.hear();
        assert!(is_listed());
        let mut receiver = early.unwrap_or_else(open);
        (0..500).for_each(|n| assert_eq!(next(&mut receiver).unwrap().1, n));
        assert_eq!(why_gone(next(&mut receiver)), Gone::Closed);
        child.finish();
        drop(receiver);
        assert!(!is_listed());
    }
}

#[test]
fn an_anonymous_channel_reaches_a_child_by_socket_or_by_inheritance() {
    let builder = Builder::one_to_one();
    in_child(|way, link| {
        let channel = match way {
            "socket" => builder.adopt_from::<u64>(&link.0),
            _ => builder.adopt(io::stdin().as_fd().try_clone_to_owned().unwrap()),
        };
        channel.unwrap().sender().unwrap().send(&(way.len() as u64)).unwrap();
    });
    let channel = builder.anonymous::<u64>().unwrap();
    let mut receiver = channel.receiver().unwrap();
    for way in ["socket", "inheritance"] {
        let child = Child::spawn_with(way, |command| {
            if way != "socket" {
                command.stdin(Stdio::from(channel.descriptor().unwrap()));
            }
        });
        let child = child.unwrap();
        if way == "socket" {
            channel.share_over(&child.link.0).unwrap();
        }
        assert_eq!(*receiver.recv_timeout(PATIENCE).unwrap(), way.len() as u64);
        assert_eq!(why_gone(receiver.recv_timeout(PATIENCE)), Gone::Closed);
    }
    let named = builder.open_path::<u64>(&Place::new().path).unwrap();
    assert!(matches!(named.descriptor(), Err(Error::Unsealed)));
}

#[test]
fn every_length_up_to_the_limit_arrives_and_the_next_is_refused() {
    let channel = Builder::one_to_one().capacity(512).anonymous::<[u8]>().unwrap();
    let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    assert_eq!(sender.max_len(), 240);
    for len in 0..=240 {
        sender.try_send(&vec![len as u8; len]).unwrap();
        let received = receiver.try_recv().unwrap();
        assert_eq!((received.sequence(), &*received), (len as u64, &vec![len as u8; len][..]));
    }
    for len in [241, usize::MAX] {
        assert_eq!(sender.reserve(len).unwrap_err(), SendError::TooLarge { len, limit: 240 });
    }
}

#[test]
fn only_what_is_committed_is_sent_and_numbered() {
    let channel = Builder::one_to_one().anonymous::<u16>().unwrap();
    let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    drop(sender.reserve(5).unwrap());
    sender.reserve(0).unwrap().publish();
    let mut slot = sender.reserve(5).unwrap();
    slot.copy_from_slice(&[1, 2, 3, 4, 5]);
    slot.truncate(3);
    slot.truncate(usize::MAX);
    slot.commit();
    assert_eq!(sender.reserve(1).unwrap().sequence(), 3);

    std::mem::forget(receiver.recv_timeout(PATIENCE).unwrap());
    assert_eq!(*receiver.try_recv().unwrap(), 1);
    let rest = receiver.try_recv_batch().unwrap();
    assert_eq!((rest.sequence(), &*rest), (1, &[2, 3][..]));
    drop(rest);
    assert_eq!(receiver.try_recv().unwrap_err(), RecvError::Empty);
}

#[test]
fn over_aligned_and_large_types_lie_in_place() {
    #[derive(Debug, FromBytes, IntoBytes, KnownLayout, Immutable)]
    #[repr(C, align(128))]
    struct Line([u8; 128]);

    let channel = Builder::one_to_one().capacity(2048).anonymous::<Line>().unwrap();
    let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    for round in 0..50 {
        let mut slot = sender.try_reserve(1 + round % sender.max_len()).unwrap();
        slot.iter_mut().for_each(|line| line.0.fill(round as u8));
        slot.publish();
        let batch = receiver.try_recv_batch().unwrap();
        assert_eq!(batch.len(), 1 + round % 7);
        assert!(batch.iter().all(|line| line.0 == [round as u8; 128]));
    }
    let large = Builder::one_to_one().anonymous::<[u8; 1 << 20]>().unwrap();
    assert_eq!(large.sender().unwrap().try_reserve(1).unwrap().len(), 1);
    let tight = Builder::one_to_one().capacity(256).anonymous::<Line>();
    assert!(matches!(tight, Err(Error::OutOfRange { min: 512, .. })));
}

#[test]
fn a_full_or_empty_channel_refuses_or_times_out() {
    let channel = Builder::one_to_one().capacity(64).anonymous::<u128>().unwrap();
    let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    for moment in [Duration::ZERO, Duration::from_millis(2)] {
        assert_eq!(receiver.recv_timeout(moment).unwrap_err(), RecvError::TimedOut);
        (0..2).for_each(|n| sender.try_send(&n).unwrap());
        assert_eq!(sender.try_send(&2), Err(SendError::Full));
        assert_eq!(sender.send_timeout(&2, moment), Err(SendError::TimedOut));
        assert_eq!(sender.drain_timeout(moment), Err(SendError::TimedOut));
        (0..2).for_each(|n| assert_eq!(*receiver.recv().unwrap(), n));
        sender.drain().unwrap();
    }
}

#[test]
fn a_busy_sender_does_not_starve_another_even_of_an_unflushed_batch() {
    let channel = Builder::many_to_one(3).anonymous::<u64>().unwrap();
    let mut receiver = channel.receiver().unwrap();
    let (mut busy, mut quiet) = (channel.sender().unwrap(), channel.sender().unwrap());
    (0..10_000).for_each(|n| busy.send(&n).unwrap());
    for _ in 0..20 {
        quiet.reserve(1).unwrap().commit();
        let turn = (0..=64).position(|_| receiver.recv().unwrap().sender() == quiet.id());
        assert!(turn.is_some());
    }
}

#[test]
fn each_departure_is_reported_once_in_its_place_among_the_messages() {
    let channel = Builder::one_to_one().anonymous::<[u8]>().unwrap();
    let mut ids = Vec::new();
    for (messages, panics) in [(2, false), (0, false), (1, true)] {
        let mut sender = channel.sender().unwrap();
        ids.push(sender.id());
        let sending = thread::spawn(move || {
            (0..messages).for_each(|n| sender.send(&message(n)).unwrap());
            assert!(!panics, "a panic that the test asks for");
        });
        assert_eq!(sending.join().is_err(), panics);
    }
    let gone = |n: usize, why| Err(RecvError::Gone { sender: ids[n], why });
    let history = [
        Ok((ids[0], 0)),
        Ok((ids[0], 1)),
        gone(0, Gone::Closed),
        gone(1, Gone::Closed),
        Ok((ids[2], 0)),
        gone(2, Gone::Panicked),
    ];
    // Each step is read by a new receiver, which goes on where the last one stopped.
    history.into_iter().for_each(|step| assert_eq!(next(&mut channel.receiver().unwrap()), step));
    assert_eq!(channel.receiver().unwrap().try_recv().unwrap_err(), RecvError::Empty);
}

#[test]
fn a_receiver_far_behind_gets_every_message_and_the_last_32_departures() {
    let channel = Builder::one_to_one().anonymous::<u64>().unwrap();
    let mut receiver = channel.receiver().unwrap();
    (0..100).for_each(|n| channel.sender().unwrap().send(&n).unwrap());
    for n in 0..100 {
        assert_eq!(*receiver.try_recv().unwrap(), n);
        if n >= 68 {
            assert_eq!(why_gone(receiver.try_recv()), Gone::Closed);
        }
    }
}

#[test]
fn a_sender_hears_once_that_its_receiver_left_and_goes_on_for_the_next() {
    let channel = Builder::one_to_one().anonymous::<u64>().unwrap();
    let mut sender = channel.sender().unwrap();
    sender.send(&1).unwrap();
    drop(channel.receiver().unwrap());
    assert_eq!(sender.send(&2), Err(SendError::Gone(Gone::Closed)));
    sender.send(&3).unwrap();
    let mut receiver = channel.receiver().unwrap();
    assert_eq!([(); 2].map(|()| *receiver.try_recv().unwrap()), [1, 3]);
    drop(receiver);
    assert_eq!(sender.drain(), Ok(()));
}

#[test]
fn ends_are_limited_by_the_shape() {
    let channel = Builder::many_to_one(256).capacity(64).anonymous::<[u8]>().unwrap();
    let receiver = channel.receiver().unwrap();
    assert!(matches!(channel.receiver(), Err(Error::Taken { end: "receiver", limit: 1, .. })));
    assert!(matches!(channel.lossy_receiver(), Err(Error::WrongShape { .. })));
    let mut senders: Vec<_> = (0..256).map(|_| channel.sender().unwrap()).collect();
    assert_eq!((receiver.senders(), senders[0].receivers()), (256, 1));
    assert!(matches!(channel.sender(), Err(Error::Taken { end: "sender", limit: 256, .. })));
    senders.swap_remove(100);
    channel.sender().unwrap();
    for builder in [Builder::many_to_one(0), Builder::one_to_many(257)] {
        assert!(matches!(builder.anonymous::<[u8]>(), Err(Error::OutOfRange { .. })));
    }
    assert!(matches!(
        Builder::one_to_one().capacity(1000).anonymous::<u8>(),
        Err(Error::Capacity(_))
    ));
}

#[test]
fn a_drain_succeeds_once_all_is_released_though_a_later_slot_was_given_up() {
    for builder in [Builder::one_to_one(), Builder::one_to_many(1)] {
        let channel = builder.capacity(64).anonymous::<u64>().unwrap();
        let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
        for n in 0..2 {
            sender.send(&n).unwrap();
            assert_eq!(*receiver.recv().unwrap(), n);
        }
        // This pads the rest of the lap.
        drop(sender.reserve(1).unwrap());
        assert_eq!(sender.drain_timeout(Duration::ZERO), Ok(()));
        drop(receiver);
        assert_eq!(sender.drain_timeout(Duration::ZERO), Ok(()));
    }
}

#[test]
fn a_message_that_is_kept_comes_again_also_to_a_successor() {
    let channel = Builder::one_to_one().anonymous::<u64>().unwrap();
    let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    let mut batch = sender.reserve(3).unwrap();
    batch.copy_from_slice(&[0, 1, 2]);
    batch.publish();
    receiver.try_recv_batch().unwrap().keep();
    assert_eq!(*receiver.try_recv().unwrap(), 0);
    receiver.try_recv().unwrap().keep();
    drop(receiver);
    assert_eq!(*channel.receiver().unwrap().try_recv_batch().unwrap(), [1, 2]);
}

#[test]
fn a_message_that_is_held_in_a_panic_goes_to_the_successor() {
    /// Receives while its thread unwinds, which must still make progress.
    struct Tidy(Receiver<u64>);

    impl Drop for Tidy {
        fn drop(&mut self) {
            drop(self.0.try_recv());
        }
    }

    let channel = Builder::one_to_one().anonymous::<u64>().unwrap();
    let mut sender = channel.sender().unwrap();
    (0..2).for_each(|n| sender.send(&n).unwrap());
    let mut receiver = channel.receiver().unwrap();
    let handling = thread::spawn(move || assert_ne!(*receiver.recv().unwrap(), 0, "on purpose"));
    assert!(handling.join().is_err());

    let mut successor = channel.receiver().unwrap();
    let again = successor.try_recv().unwrap();
    assert_eq!(*again, 0);
    again.keep();
    let tidying = thread::spawn(move || {
        let _tidy = Tidy(successor);
        panic!("on purpose");
    });
    assert!(tidying.join().is_err());
    assert_eq!(*channel.receiver().unwrap().try_recv().unwrap(), 1);
}
