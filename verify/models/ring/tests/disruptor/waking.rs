//! Threads and tasks that sleep at each kind of edge. Nobody closes the ring until all is done,
//! since that would wake whoever had been missed.

use loom::{future::block_on, thread};
use loom_ring::{
    Wait::Sleep,
    disruptor::{Graph, Producer, Producers},
    with_membarrier,
};

use crate::rig::*;

/// What `rival` makes of the producer lives until the end.
fn take_turns<P: Producers, R>(graph: Graph<u32, P>, rival: fn(&Producer<u32, P>) -> R) {
    let (mut producer, mut consumer) = ends(graph);
    let _rival = rival(&producer);
    let producing = thread::spawn(move || {
        (1..=2).for_each(|number| send(&mut producer, number).unwrap());
        producer
    });
    (1..=2).for_each(|number| assert_eq!(recv(&mut consumer), Ok(number)));
    producing.join().unwrap();
}

#[test]
fn a_producer_and_a_stage_wake_each_other() {
    model(2, || take_turns(single(1, Sleep), no_rival));
    model(2, || take_turns(multi(1, Sleep), no_rival));
    model(2, || take_turns(multi(1, Sleep), Producer::clone));
    with_membarrier(|| model(2, || take_turns(single(1, Sleep), no_rival)));
}

#[test]
fn a_stage_sleeps_on_each_of_its_leaders_in_turn() {
    model(2, || {
        let mut graph = single(1, Sleep);
        let mut sides = [(); 2].map(|()| graph.consumer(&[]).unwrap());
        let mut last = graph.consumer(&[sides[0].stage(), sides[1].stage()]).unwrap();
        let (mut producer, _) = graph.start().unwrap();
        send(&mut producer, 1).unwrap();
        let leading = thread::spawn(move || {
            sides.iter_mut().for_each(|side| assert_eq!(recv(side), Ok(1)));
            sides
        });
        assert_eq!(recv(&mut last), Ok(1));
        leading.join().unwrap();
    });
}

#[test]
fn a_cancelled_claim_wakes_the_stage_that_frees_its_slot() {
    model(2, || {
        let (mut producer, mut consumer) = ends(multi(1, Sleep));
        let producing = thread::spawn(move || {
            *producer.reserve().unwrap() = 666;
            send(&mut producer, 1).unwrap();
            producer
        });
        assert_eq!(recv(&mut consumer), Ok(1));
        producing.join().unwrap();
    });
}

#[test]
fn two_sleeping_producers_both_get_their_turn() {
    model(1, || {
        let (producer, mut consumer) = ends(multi(1, Sleep));
        let rivals = [1, 2].map(|number| {
            let mut producer = producer.clone();
            thread::spawn(move || (send(&mut producer, number).unwrap(), producer))
        });
        assert_eq!(recv(&mut consumer).unwrap() + recv(&mut consumer).unwrap(), 3);
        drop(rivals.map(|rival| rival.join().unwrap()));
    });
}

#[test]
fn two_tasks_wake_each_other() {
    model(2, || {
        let (mut producer, mut consumer) = ends(single(1, Sleep));
        let producing = thread::spawn(move || {
            for number in 1..=2 {
                let mut slot = block_on(producer.reserve_async()).unwrap();
                *slot = number;
                slot.publish();
            }
            producer
        });
        for number in 1..=2 {
            let batch = block_on(consumer.recv_async()).unwrap();
            assert_eq!(*batch, [number]);
            batch.consume();
        }
        producing.join().unwrap();
    });
}
