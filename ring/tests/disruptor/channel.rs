//! The channel: each value is received, handed back or dropped, exactly once.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use eyewall_ring::{
    Gone,
    channel::{self, Builder, RecvError, SendError},
};

use crate::rig::*;

/// The numbers of the values that have been dropped.
#[derive(Clone, Default)]
struct Dropped(Arc<Mutex<Vec<u32>>>);

struct Value {
    number: u32,
    panics: bool,
    dropped: Dropped,
}

impl Dropped {
    fn value(&self, number: u32, panics: bool) -> Value {
        Value { number, panics, dropped: self.clone() }
    }

    fn sorted(&self) -> Vec<u32> {
        let mut numbers = self.0.lock().unwrap().clone();
        numbers.sort_unstable();
        numbers
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        self.dropped.0.lock().unwrap().push(self.number);
        assert!(!self.panics, "on purpose");
    }
}

#[test]
fn a_refused_value_is_handed_back() {
    let (mut sender, receiver) = Builder::new(1).single_producer().unwrap();
    sender.send("first").unwrap();
    assert_eq!(sender.try_send("full"), Err(SendError::Full("full")));
    assert_eq!(sender.send_timeout("late", Duration::ZERO), Err(SendError::TimedOut("late")));
    drop_in_panic(receiver);
    assert_eq!(sender.send("lost"), Err(SendError::Gone("lost", Gone::Panicked)));
}

#[test]
fn dropping_the_receiver_drops_what_was_sent_while_a_sender_lives() {
    let dropped = Dropped::default();
    let (mut sender, mut receiver) = channel::bounded(4).unwrap();
    for number in 0..6 {
        sender.send(dropped.value(number, false)).unwrap();
        if number < 3 {
            assert_eq!(receiver.recv().unwrap().number, number);
        }
    }
    drop(receiver);
    assert_eq!(dropped.sorted(), [0, 1, 2, 3, 4, 5]);
    drop(sender);
    assert_eq!(dropped.sorted(), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_destructor_that_panics_has_nothing_dropped_twice_or_never() {
    for panicking in [&[1][..], &[0, 2]] {
        let dropped = Dropped::default();
        let (mut sender, receiver) = channel::bounded(4).unwrap();
        for number in 0..4 {
            sender.send(dropped.value(number, panicking.contains(&number))).unwrap();
        }
        assert!(catch_unwind(AssertUnwindSafe(|| drop(receiver))).is_err());
        assert_eq!(catch_unwind(AssertUnwindSafe(|| drop(sender))).is_err(), panicking.len() == 2);
        assert_eq!(dropped.sorted(), [0, 1, 2, 3]);
    }
}

#[test]
fn each_value_is_dropped_once_when_an_end_leaves_in_mid_stream() {
    in_time(|| {
        for round in 0..200 {
            let dropped = Dropped::default();
            let (sender, mut receiver) = channel::bounded(8).unwrap();
            let senders = [0, 50].map(|first| {
                let (mut sender, dropped) = (sender.clone(), dropped.clone());
                let send = move |number| sender.send(dropped.value(number, false)).is_ok();
                thread::spawn(move || (first..first + 50).map(send).filter(|&sent| sent).count())
            });
            (0..round % 20).for_each(|_| drop(receiver.recv().unwrap()));
            let drained = (round % 2 == 0).then(|| {
                sender.clone().close();
                round % 20 + std::iter::from_fn(|| receiver.recv().ok()).count()
            });
            drop((receiver, sender));
            let sent: usize = senders.into_iter().map(|sender| sender.join().unwrap()).sum();
            assert!(drained.is_none_or(|received| received == sent));
            assert_eq!(dropped.sorted(), Vec::from_iter(0..100));
        }
    });
}

#[test]
fn a_fast_stream_from_three_senders_keeps_each_ones_order() {
    in_time(|| {
        for wait in EVERY_WAIT {
            let (sender, mut receiver) = Builder::new(4096).wait(wait).multi_producer().unwrap();
            for (mut sender, index) in std::iter::repeat_n(sender, 3).zip(0..) {
                thread::spawn(move || (0..30_000).try_for_each(|n| sender.send((index, n))));
            }
            let mut next = [0; 3];
            while let Ok((index, number)) = receiver.recv() {
                assert_eq!(number, next[index]);
                next[index] += 1;
            }
            assert_eq!((next, receiver.recv()), ([30_000; 3], Err(RecvError::Gone(Gone::Closed))));
        }
    });
}
