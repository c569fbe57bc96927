//! Models of a broadcast's shipped ends with an arena and a latest message.

use loom::thread;

use crate::{
    Channel, Receiver, RecvError, Sender,
    rig::{model, spawn},
};

/// An arena that cannot grow past its two blocks, and one that can.
const FIXED: u64 = 128;
const GROWING: u64 = 1024;

#[test]
fn a_block_is_written_again_only_after_its_receiver_has_released_it() {
    model(1, || {
        let channel = Channel::with_arena(FIXED);
        let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
        for number in 1..=2 {
            sender.send(&number).unwrap();
        }
        let sending = spawn(move || (sender.send(&3).unwrap(), sender));
        for number in 1..=3 {
            let message = receiver.recv().unwrap();
            thread::yield_now();
            assert_eq!(*message, number);
        }
        sending.join().unwrap();
    });
}

#[test]
fn a_pin_keeps_the_sender_out_and_dropping_it_wakes_the_sender() {
    model(2, || {
        let channel = Channel::with_arena(FIXED);
        let mut sender = channel.sender().unwrap();
        sender.send(&1).unwrap();
        let mut joiner = channel.receiver().unwrap();
        let latest = joiner.try_recv_latest().unwrap();
        sender.send(&2).unwrap();
        let sending = spawn(move || (sender.send(&3).unwrap(), sender));
        thread::yield_now();
        assert_eq!(*latest, 1);
        drop(latest);
        let _sender = sending.join().unwrap();
        assert_eq!([(); 2].map(|()| *joiner.try_recv().unwrap()), [2, 3]);
    });
}

#[test]
fn a_viewer_reaches_the_last_message_and_counts_all_before_it() {
    model(1, || {
        let channel = Channel::with_arena(GROWING);
        let (mut sender, mut viewer) =
            (channel.sender().unwrap(), channel.lossy_receiver().unwrap());
        for number in 0..3 {
            sender.try_send(&number).unwrap();
        }
        let sending = spawn(move || (sender.try_send(&3).unwrap(), sender));
        let mut next = 0;
        while next < 4 {
            let latest = viewer.recv_latest().unwrap();
            thread::yield_now();
            assert_eq!(latest.sequence(), next + latest.skipped());
            assert_eq!(*latest, latest.sequence().into());
            next = latest.sequence() + 1;
        }
        let _sender = sending.join().unwrap();
        assert_eq!(viewer.try_recv_latest().unwrap_err(), RecvError::Empty);
    });
}

#[test]
fn a_receiver_that_joins_during_a_send_gets_that_message_once() {
    model(2, || {
        let channel = Channel::with_latest(256);
        let mut sender = channel.sender().unwrap();
        let sending = spawn(move || (sender.try_send(&7).unwrap(), sender));
        let mut joiner = channel.receiver().unwrap();
        assert_eq!(*joiner.recv_latest().unwrap(), 7);
        let _sender = sending.join().unwrap();
        assert_eq!(joiner.try_recv().unwrap_err(), RecvError::Empty);
    });
}

/// Receives until the account reaches `total`, starting with a call for the newest message. The
/// messages are their own numbers, counted across all senders.
fn account_for(viewer: &mut Receiver<u64>, total: u64) {
    let mut next = 0;
    let mut wants_latest = true;
    while next < total {
        let outcome = if wants_latest {
            viewer.recv_latest().map(|latest| (*latest, latest.skipped()))
        } else {
            viewer.recv().map(|message| (*message, 0))
        };
        match outcome {
            Ok((number, skipped)) => {
                assert_eq!(number, next + skipped);
                next = number + 1;
                wants_latest = false;
            }
            Err(RecvError::Lagged { missed }) => next += missed,
            Err(error) => assert!(matches!(error, RecvError::Gone { .. }), "{error}"),
        }
    }
    assert_eq!(next, total);
}

fn send_pair(sender: &mut Sender<u64>, first: u64) {
    let mut slot = sender.try_reserve(2).unwrap();
    slot.copy_from_slice(&[first, first + 1]);
    slot.publish();
}

#[test]
fn a_gap_that_spans_two_senders_is_counted_exactly_while_the_second_sends() {
    model(2, || {
        let channel = Channel::with_latest(64);
        let mut viewer = channel.lossy_receiver().unwrap();
        let mut first = channel.sender().unwrap();
        for number in [0, 2, 4] {
            send_pair(&mut first, number);
        }
        drop(first);
        let mut second = channel.sender().unwrap();
        send_pair(&mut second, 6);
        let sending = spawn(move || (send_pair(&mut second, 8), second));
        account_for(&mut viewer, 10);
        let _sender = sending.join().unwrap();
        assert_eq!(viewer.try_recv().unwrap_err(), RecvError::Empty);
    });
}

#[test]
fn a_first_batch_that_is_being_delivered_is_counted_whole() {
    model(2, || {
        let channel = Channel::with_latest(64);
        let (mut sender, mut viewer) = (channel.sender().unwrap(), channel.receiver().unwrap());
        let sending = spawn(move || (send_pair(&mut sender, 0), sender));
        account_for(&mut viewer, 2);
        let _sender = sending.join().unwrap();
        assert_eq!(viewer.try_recv().unwrap_err(), RecvError::Empty);
    });
}
