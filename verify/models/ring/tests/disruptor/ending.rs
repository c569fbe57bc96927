//! Closing and breaking a ring, and what is left in a channel.

use std::{iter, rc::Rc, sync::Arc};

use loom::{cell::Cell, thread};
use loom_ring::{
    Gone::Closed,
    Wait::{Sleep, Spin},
    channel,
    disruptor::{RecvError, ReserveError},
};

use crate::rig::*;

#[test]
fn closing_wakes_a_stage_and_delivers_everything_first() {
    model(3, || {
        let (mut producer, mut consumer) = ends(single(1, Sleep));
        let producing = thread::spawn(move || send(&mut producer, 1).unwrap());
        assert_eq!(recv(&mut consumer), Ok(1));
        assert_eq!(recv(&mut consumer), Err(RecvError::Gone(Closed)));
        producing.join().unwrap();
    });
}

#[test]
fn closing_wakes_a_stage_whose_leader_is_idle() {
    model(3, || {
        let mut graph = single(1, Sleep);
        let front = graph.consumer(&[]).unwrap();
        let mut back = graph.consumer(&[front.stage()]).unwrap();
        let (producer, _) = graph.start().unwrap();
        let closing = thread::spawn(move || drop(producer));
        assert_eq!(recv(&mut back), Err(RecvError::Gone(Closed)));
        closing.join().unwrap();
    });
}

#[test]
fn the_last_producer_to_leave_closes_the_ring_behind_them_all() {
    let early = outcomes(2, || {
        let (producer, mut consumer) = ends(multi(2, Spin));
        let producers = [producer.clone(), producer]
            .map(|mut producer| thread::spawn(move || assert!(try_send(&mut producer, 1))));
        let (early, end) = take_ready(&mut consumer);
        assert!(end == RecvError::Empty || early.len() == 2);
        producers.into_iter().for_each(|producer| producer.join().unwrap());
        let (late, end) = take_ready(&mut consumer);
        assert_eq!((early.len() + late.len(), end), (2, RecvError::Gone(Closed)));
        early.len()
    });
    assert_eq!(early, [0, 1, 2]);
}

#[test]
fn a_stage_that_sees_the_end_sees_all_that_the_producers_did() {
    let ended = outcomes(3, || {
        let (producer, mut consumer) = ends(multi(1, Spin));
        let leaving = [producer.clone(), producer].map(|producer| {
            let done = Rc::new(Cell::new(false));
            let finish = done.clone();
            let leave = move || {
                finish.set(true);
                drop(producer);
            };
            (done, thread::spawn(leave))
        });
        let ended = take_ready(&mut consumer).1 == RecvError::Gone(Closed);
        assert!(!ended || leaving.iter().all(|(done, _)| done.get()));
        leaving.into_iter().for_each(|(_, thread)| thread.join().unwrap());
        ended
    });
    assert_eq!(ended, [false, true]);
}

#[test]
fn a_send_that_races_with_a_close_is_either_refused_or_delivered() {
    let delivered = outcomes(4, || {
        let (mut producer, mut consumer) = ends(multi(2, Spin));
        let closer = producer.clone();
        let sending = thread::spawn(move || {
            (Vec::from_iter((1..=2).filter(|&number| try_send(&mut producer, number))), producer)
        });
        closer.close();
        let received = Vec::from_iter(iter::from_fn(|| recv(&mut consumer).ok()));
        assert_eq!(received, sending.join().unwrap().0);
        received.len()
    });
    assert_eq!(delivered, [0, 1, 2]);
}

#[test]
fn a_stage_that_leaves_wakes_a_producer_that_sleeps_on_another() {
    model(3, || {
        let mut graph = single(1, Sleep);
        let [_idle, leaving] = [(); 2].map(|()| graph.consumer(&[]).unwrap());
        let (mut producer, _) = graph.start().unwrap();
        send(&mut producer, 1).unwrap();
        let leaving = thread::spawn(move || drop(leaving));
        assert_eq!(send(&mut producer, 2), Err(ReserveError::Gone(Closed)));
        leaving.join().unwrap();
    });
}

#[test]
fn a_stage_that_leaves_hands_on_what_it_finished_and_no_more() {
    for wait in [Spin, Sleep] {
        model(2, move || {
            let mut graph = single(2, wait);
            let mut front = graph.consumer(&[]).unwrap();
            let mut back = graph.consumer(&[front.stage()]).unwrap();
            let (mut producer, _) = graph.start().unwrap();
            (1..=2).for_each(|number| send(&mut producer, number).unwrap());
            let leaving = thread::spawn(move || assert_eq!(recv(&mut front), Ok(1)));
            assert_eq!(recv(&mut back), Ok(1));
            assert_eq!(recv(&mut back), Err(RecvError::Broken(Closed)));
            leaving.join().unwrap();
        });
    }
}

#[test]
fn a_stage_that_is_stranded_hands_on_what_it_finished_before_the_news() {
    model(3, || {
        let mut graph = single(2, Spin);
        let mut front = graph.consumer(&[]).unwrap();
        let mut middle = graph.consumer(&[front.stage()]).unwrap();
        let mut back = graph.consumer(&[middle.stage()]).unwrap();
        let (mut producer, _) = graph.start().unwrap();
        (1..=2).for_each(|number| send(&mut producer, number).unwrap());
        assert_eq!(recv(&mut front), Ok(1));
        drop(front);
        let stranded = thread::spawn(move || (take_ready(&mut middle), middle));
        assert_eq!(recv(&mut back), Ok(1));
        assert_eq!(recv(&mut back), Err(RecvError::Broken(Closed)));
        stranded.join().unwrap();
    });
}

/// The receiver's leaving can make a sender give up a slot that it has claimed, which then holds a
/// value of the last lap.
#[test]
fn a_channel_drops_each_value_once_whichever_end_leaves_first() {
    for has_rival in [false, true] {
        model(3, move || {
            let value = Arc::new(());
            let (mut sender, mut receiver) =
                channel::Builder::new(1).wait(Spin).multi_producer().unwrap();
            sender.send(value.clone()).unwrap();
            let second = value.clone();
            let rival = has_rival.then(|| sender.clone());
            let sending = thread::spawn(move || drop((sender.try_send(second), rival)));
            let first = receiver.recv().unwrap();
            drop(receiver);
            sending.join().unwrap();
            assert_eq!(Arc::strong_count(&value), 2);
            drop(first);
        });
    }
}
