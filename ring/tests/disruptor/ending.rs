//! Closing, dropping and panicking, and who hears of each.

use std::{
    sync::{Arc, mpsc},
    thread,
};

use eyewall_ring::{
    Gone::{Closed, Panicked},
    Wait,
    disruptor::{Builder, JoinError, RecvError, ReserveError},
};

use crate::rig::*;

#[test]
fn a_shutdown_before_the_consumer_has_run_still_drains() {
    in_time(|| {
        let mut graph = single(8);
        let consumer = graph.consumer(&[]).unwrap();
        let (mut producer, mut ring) = graph.start().unwrap();
        (1..=3).for_each(|number| send(&mut producer, number).unwrap());
        producer.close();
        let (log, handled) = mpsc::channel();
        ring.spawn("late", consumer, move |&number, _, _| Ok(log.send(number)?)).unwrap();
        ring.join().unwrap();
        assert_eq!(Vec::from_iter(handled.try_iter()), [1, 2, 3]);
    });
}

#[test]
fn producers_that_wait_on_a_full_ring_hear_how_the_consumer_left() {
    in_time(|| {
        for (how, why) in [("fails", Closed), ("is dropped", Closed), ("panics", Panicked)] {
            let mut graph = Builder::new(1).wait(Wait::Sleep).multi_producer(|| 0).unwrap();
            let consumer = graph.consumer(&[]).unwrap();
            let (mut producer, mut ring) = graph.start().unwrap();
            send(&mut producer, 0).unwrap();
            let (log, waiting) = mpsc::channel();
            let producers = [producer.clone(), producer].map(|mut producer| {
                let log = log.clone();
                thread::spawn(move || {
                    log.send(producer.try_reserve().err()).unwrap();
                    send(&mut producer, 1)
                })
            });
            assert!(waiting.iter().take(2).all(|error| error == Some(ReserveError::Full)));
            match how {
                "fails" => ring.spawn(how, consumer, |_, _, _| Err("no".into())).unwrap(),
                "panics" => drop_in_panic(consumer),
                _ => drop(consumer),
            }
            for producer in producers {
                assert_eq!(producer.join().unwrap(), Err(ReserveError::Gone(why)), "{how}");
            }
        }
    });
}

#[test]
fn a_stage_that_panics_is_heard_of_before_beside_and_behind_it() {
    let mut graph = single(8);
    let mut before = graph.consumer(&[]).unwrap();
    let [mut failing, mut beside] = [(); 2].map(|()| graph.consumer(&[before.stage()]).unwrap());
    let mut behind = graph.consumer(&[beside.stage(), failing.stage()]).unwrap();
    let mut far_behind = graph.consumer(&[behind.stage()]).unwrap();
    let (mut producer, ring) = graph.start().unwrap();
    let mut reader = ring.reader().unwrap();
    (1..=3).for_each(|number| send(&mut producer, number).unwrap());
    before.try_recv().unwrap().consume_first(2);
    failing.try_recv().unwrap().consume_first(1);
    drop_in_panic(failing);

    let broken = RecvError::Broken(Panicked);
    assert_eq!(send(&mut producer, 4), Err(ReserveError::Gone(Panicked)));
    assert_eq!(take_ready(&mut before), (vec![3], broken));
    assert_eq!(take_ready(&mut beside), (vec![1, 2, 3], broken));
    assert_eq!(take_ready(&mut reader), (vec![1, 2, 3], broken));
    assert_eq!(take_ready(&mut behind), (vec![1], broken));
    assert_eq!(take_ready(&mut far_behind), (vec![1], broken));
}

#[test]
fn a_stage_that_leaves_a_closed_ring_early_strands_only_those_behind_it() {
    let mut graph = single(8);
    let [leaving, mut beside] = [(); 2].map(|()| graph.consumer(&[]).unwrap());
    let mut behind = graph.consumer(&[leaving.stage()]).unwrap();
    send(&mut graph.start().unwrap().0, 1).unwrap();
    drop(leaving);
    assert_eq!(take_ready(&mut behind), (vec![], RecvError::Broken(Closed)));
    assert_eq!(take_ready(&mut beside), (vec![1], RecvError::Gone(Closed)));
}

#[test]
fn a_producers_panic_reaches_every_stage_after_the_last_event() {
    let mut graph = multi(8);
    let mut front = graph.consumer(&[]).unwrap();
    let mut back = graph.consumer(&[front.stage()]).unwrap();
    let (mut producer, _) = graph.start().unwrap();
    drop_in_panic(producer.clone());
    send(&mut producer, 1).unwrap();
    drop(producer);
    assert_eq!(take_ready(&mut front), (vec![1], RecvError::Gone(Panicked)));
    assert_eq!(take_ready(&mut back), (vec![1], RecvError::Gone(Panicked)));
}

#[test]
fn closing_stops_the_other_producers_and_waits_for_their_claims() {
    let (mut producer, mut consumer) = ends(multi(8));
    let closer = producer.clone();
    let mut slot = producer.reserve().unwrap();
    closer.close();
    assert_eq!(consumer.try_recv().unwrap_err(), RecvError::Empty);
    *slot = 1;
    slot.publish();
    assert_eq!(send(&mut producer, 2), Err(ReserveError::Gone(Closed)));
    assert_eq!(take_ready(&mut consumer), (vec![1], RecvError::Gone(Closed)));
}

#[test]
fn join_names_the_cause_and_a_failed_batch_goes_no_further() {
    in_time(|| {
        for panics in [false, true] {
            let mut graph = single(8);
            let journal = graph.consumer(&[]).unwrap();
            let apply = graph.consumer(&[journal.stage()]).unwrap();
            let (mut producer, mut ring) = graph.start().unwrap();
            producer.reserve_batch(3).unwrap().publish();
            let (log, applied) = mpsc::channel();
            ring.spawn("apply", apply, move |_, sequence, _| Ok(log.send(sequence)?)).unwrap();
            ring.spawn("journal", journal, move |_, sequence, end_of_batch| match end_of_batch {
                true if panics => panic!("torn at {sequence}"),
                true => Err("disk full".into()),
                false => Ok(()),
            })
            .unwrap();
            let expected = match panics {
                true => r#"stage "journal" panicked: torn at 2"#,
                false => r#"stage "journal" failed at event 2: disk full"#,
            };
            assert_eq!(ring.join().unwrap_err().to_string(), expected);
            assert_eq!(applied.iter().count(), 0);
        }
    });
}

#[test]
fn join_tells_of_a_producer_that_panicked() {
    in_time(|| {
        let mut graph = single(8);
        let consumer = graph.consumer(&[]).unwrap();
        let (producer, mut ring) = graph.start().unwrap();
        ring.spawn("only", consumer, |_, _, _| Ok(())).unwrap();
        drop_in_panic(producer);
        let error = ring.join().unwrap_err();
        assert!(matches!(error, JoinError::Stopped { cause: RecvError::Gone(Panicked), .. }));
    });
}

#[test]
fn the_events_are_dropped_with_the_last_handle() {
    let event = Arc::new(());
    let mut graph = Builder::new(8).single_producer(|| event.clone()).unwrap();
    let consumer = graph.consumer(&[]).unwrap();
    drop(graph.start().unwrap());
    assert_eq!(Arc::strong_count(&event), 9);
    drop(consumer);
    assert_eq!(Arc::strong_count(&event), 1);
}
