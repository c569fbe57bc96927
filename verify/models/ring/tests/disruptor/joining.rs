//! Readers that join a running ring, and leave it.

use loom::thread;
use loom_ring::{
    Wait::{Sleep, Spin},
    disruptor::{Graph, Producer, Producers},
    with_membarrier,
};

use crate::rig::*;

/// One thread runs the producer and the graph's only stage flat out while a reader joins. What `rival`
/// makes of the producer lives until the end.
fn join<P: Producers, R>(
    mut graph: Graph<u32, P>,
    rival: fn(&Producer<u32, P>) -> R,
    behind_mut: bool,
) {
    let mut stage: Box<dyn FnMut() + Send> = if behind_mut {
        let mut stage = graph.consumer_mut(&[]).unwrap();
        Box::new(move || {
            if let Ok(mut batch) = stage.try_recv() {
                batch[0] += 10;
                batch.consume();
            }
        })
    } else {
        let mut stage = graph.consumer(&[]).unwrap();
        Box::new(move || drop(take_ready(&mut stage)))
    };
    let (mut producer, ring) = graph.start().unwrap();
    let _rival = rival(&producer);
    let mut step = move |number| {
        let sent = try_send(&mut producer, number);
        stage();
        sent
    };
    assert!(step(0));
    let running = thread::spawn(move || ((1..=3).take_while(|&number| step(number)).count(), step));

    let mut reader = ring.reader().unwrap();
    let mut check = || {
        if let Ok(batch) = reader.try_recv() {
            let number = batch.sequence().wrapping_add(1) as u32;
            assert_eq!(*batch, [number + if behind_mut { 10 } else { 0 }]);
        }
    };
    check();
    let _running = running.join().unwrap();
    check();
}

#[test]
fn a_reader_that_joins_is_never_lapped() {
    for behind_mut in [false, true] {
        let each_kind_of_claim = || {
            model(3, move || join(single(1, Spin), no_rival, behind_mut));
            model(3, move || join(multi(1, Spin), no_rival, behind_mut));
            model(3, move || join(multi(1, Spin), Producer::clone, behind_mut));
        };
        each_kind_of_claim();
        with_membarrier(each_kind_of_claim);
    }
}

#[test]
fn a_reader_that_leaves_frees_a_producer_that_sleeps_on_it() {
    model(4, || {
        let mut graph = single(1, Sleep);
        let mut stage = graph.consumer(&[]).unwrap();
        let (mut producer, ring) = graph.start().unwrap();
        let mut reader = ring.reader().unwrap();
        send(&mut producer, 1).unwrap();
        assert_eq!(recv(&mut stage), Ok(1));
        let leaving = thread::spawn(move || assert_eq!(*reader.recv().unwrap(), [1]));
        send(&mut producer, 2).unwrap();
        leaving.join().unwrap();
    });
}
