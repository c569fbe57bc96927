//! One sender, and receivers that come, go, lag and die.

use std::thread;

use eyewall_shm::{Builder, Error, Gone, RecvError, SendError};

use crate::{
    child::{Child, PATIENCE, in_child},
    fixture::{Place, message, next, why_gone},
};

fn builder() -> Builder {
    Builder::one_to_many(3).capacity(256)
}

#[test]
fn each_process_sees_every_message() {
    in_child(|path, _| {
        let mut receiver = builder().open_path::<[u8]>(path).unwrap().receiver().unwrap();
        (0..500).for_each(|n| assert_eq!(next(&mut receiver).unwrap().1, n));
        assert_eq!(why_gone(next(&mut receiver)), Gone::Closed);
    });
    let place = Place::new();
    let children = [(); 3].map(|()| Child::spawn(&place.path));
    let channel = builder().open_path::<[u8]>(&place.path).unwrap();
    let mut sender = channel.sender().unwrap();
    assert!(matches!(channel.sender(), Err(Error::Taken { end: "sender", limit: 1, .. })));
    sender.wait_for_receivers(3, PATIENCE).unwrap();
    (0..500).for_each(|n| sender.send_timeout(&message(n), PATIENCE).unwrap());
    drop((sender, channel));
    children.into_iter().for_each(Child::finish);
    assert!(place.is_empty());
}

#[test]
fn a_lossy_receiver_at_a_breakpoint_holds_nobody_back_and_learns_what_it_missed() {
    in_child(|path, link| {
        let mut receiver = builder().open_path::<u128>(path).unwrap().lossy_receiver().unwrap();
        let borrowed = receiver.recv().unwrap();
        link.pause();
        assert_eq!(*borrowed, 0);
        drop(borrowed);
        (1..8).for_each(|n| assert_eq!(*receiver.recv().unwrap(), n));
        assert_eq!(receiver.recv().unwrap_err(), RecvError::Lagged { missed: 992 });
        link.tell(0);
        assert_eq!(receiver.recv().unwrap().sequence(), 1000);
    });
    let place = Place::new();
    let channel = builder().open_path::<u128>(&place.path).unwrap();
    let (mut sender, mut sibling) = (channel.sender().unwrap(), channel.receiver().unwrap());
    let mut child = Child::spawn(&place.path);
    sender.wait_for_receivers(2, PATIENCE).unwrap();
    for n in 0..1000 {
        sender.try_send(&n).unwrap();
        assert_eq!(*sibling.try_recv().unwrap(), n);
        if n == 0 {
            child.link.hear();
            child.stop();
        }
    }
    child.signal(nix::sys::signal::Signal::SIGCONT);
    child.link.tell(0);
    child.link.hear();
    sender.send(&1000).unwrap();
    child.finish();
}

#[test]
fn a_dead_receiver_holds_nobody_back_and_its_successor_starts_afresh() {
    in_child(|path, link| {
        let _receiver = builder().open_path::<u128>(path).unwrap().receiver().unwrap();
        link.pause();
    });
    let place = Place::new();
    let channel = builder().open_path::<u128>(&place.path).unwrap();
    let mut child = Child::spawn(&place.path);
    child.link.hear();
    let (mut sender, mut sibling) = (channel.sender().unwrap(), channel.receiver().unwrap());
    for n in 0..100 {
        if n == 8 {
            assert_eq!(sender.try_send(&n), Err(SendError::Full));
            child.kill();
        }
        sender.send_timeout(&n, PATIENCE).unwrap();
        assert_eq!(*sibling.try_recv().unwrap(), n);
    }
    let mut successor = channel.receiver().unwrap();
    sender.try_send(&100).unwrap();
    assert_eq!(successor.try_recv().unwrap().sequence(), 100);
}

#[test]
fn a_newcomer_gets_nothing_that_was_meant_for_its_predecessor() {
    let channel = Builder::one_to_many(1).capacity(256).anonymous::<u128>().unwrap();
    let mut sender = channel.sender().unwrap();
    sender.send(&0).unwrap();
    let cut_off = channel.lossy_receiver().unwrap();
    (1..20).for_each(|n| sender.send(&n).unwrap());
    drop(cut_off);

    let second = channel.lossy_receiver().unwrap();
    let in_flight = sender.reserve(1).unwrap();
    drop(second);
    let mut third = channel.receiver().unwrap();
    in_flight.publish();
    sender.send(&21).unwrap();
    assert_eq!(third.try_recv().unwrap().sequence(), 21);
    assert_eq!(third.try_recv().unwrap_err(), RecvError::Empty);
}

#[test]
fn what_a_lossy_receiver_gets_and_misses_adds_up_before_the_sender_is_gone() {
    let channel = builder().anonymous::<u64>().unwrap();
    let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.lossy_receiver().unwrap());
    let sending = thread::spawn(move || {
        for first in (0..60_000).step_by(3) {
            let mut slot = sender.try_reserve(3).unwrap();
            slot.copy_from_slice(&[first, first + 1, first + 2]);
            slot.commit();
        }
    });
    let mut expected = 0;
    let end = loop {
        match receiver.recv_timeout(PATIENCE) {
            Ok(number) => {
                assert_eq!((*number, number.sequence()), (expected, expected));
                expected += 1;
            }
            Err(RecvError::Lagged { missed }) => expected += missed,
            Err(other) => break other,
        }
    };
    assert_eq!((why_gone::<()>(Err(end)), expected), (Gone::Closed, 60_000));
    sending.join().unwrap();
}

#[test]
fn every_receiver_hears_of_the_senders_death_and_then_from_its_successor() {
    in_child(|path, link| {
        let mut sender = builder().open_path::<u64>(path).unwrap().sender().unwrap();
        sender.reserve(2).unwrap().commit();
        link.pause();
    });
    let place = Place::new();
    let channel = builder().open_path::<u64>(&place.path).unwrap();
    let receivers = [channel.receiver().unwrap(), channel.lossy_receiver().unwrap()];
    let mut child = Child::spawn(&place.path);
    child.link.hear();
    child.kill();
    let mut successor = channel.sender().unwrap();
    successor.send(&7).unwrap();
    for mut receiver in receivers {
        assert_eq!(receiver.try_recv_batch().unwrap().len(), 2);
        assert_eq!(why_gone(receiver.try_recv()), Gone::Died);
        let first = receiver.try_recv().unwrap();
        assert_eq!((first.sender(), first.sequence(), *first), (successor.id(), 0, 7));
    }
}
