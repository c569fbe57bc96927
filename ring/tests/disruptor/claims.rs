//! Reserving, publishing and giving up slots, and the limits on them.

use std::{thread, time::Duration};

use eyewall_ring::{
    Gone, Wait,
    disruptor::{BuildError, Builder, Graph, MAX_CAPACITY, Producers, RecvError, ReserveError},
};

use crate::rig::*;

#[test]
fn a_bad_capacity_or_cap_is_refused() {
    for capacity in [0, 3, 1000, MAX_CAPACITY + 1, MAX_CAPACITY * 2, usize::MAX] {
        let refused = Builder::new(capacity).single_producer(|| 0);
        assert_eq!(refused.unwrap_err(), BuildError::Capacity(capacity));
    }
    for len in [0, 9] {
        let refused = Builder::new(8).max_batch(len).multi_producer(|| 0);
        assert_eq!(refused.unwrap_err(), BuildError::MaxBatch { len, limit: 8 });
    }
    assert_eq!(single(8).start().unwrap_err(), BuildError::NoStage);
}

#[test]
#[ignore = "makes 2^30 events"]
fn the_largest_ring_takes_the_largest_claim() {
    let builder = Builder::new(MAX_CAPACITY).max_batch(MAX_CAPACITY);
    let mut graph = builder.single_producer(|| ()).unwrap();
    let mut consumer = graph.consumer(&[]).unwrap();
    graph.start().unwrap().0.try_reserve_batch(MAX_CAPACITY).unwrap().publish();
    assert_eq!(consumer.try_recv().unwrap().len(), MAX_CAPACITY);
}

#[test]
fn a_ring_that_no_machine_could_hold_is_refused() {
    let refused = eyewall_ring::channel::bounded::<[u8; 1 << 18]>(MAX_CAPACITY);
    assert_eq!(refused.err(), Some(BuildError::OutOfMemory(MAX_CAPACITY)));
}

#[test]
fn a_batch_larger_than_the_ring_is_refused_at_once() {
    fn check<P: Producers>(graph: Graph<u64, P>) {
        let (mut producer, _consumer) = ends(graph);
        for len in [9, usize::MAX / 2 + 1, usize::MAX] {
            let refused = producer.reserve_batch(len).err();
            assert_eq!(refused, Some(ReserveError::TooLarge { len, limit: 8 }));
        }
        producer.reserve_batch(0).unwrap().publish();
        producer.reserve_batch(8).unwrap().publish();
    }
    in_time(|| {
        check(single(8));
        check(multi(8));
    });
}

#[test]
fn a_full_or_empty_ring_times_out_under_every_wait() {
    in_time(|| {
        for wait in EVERY_WAIT {
            for timeout in [Duration::ZERO, Duration::from_millis(2)] {
                let graph = Builder::new(2).wait(wait).multi_producer(|| 0).unwrap();
                let (mut producer, mut consumer) = ends(graph);
                assert_eq!(consumer.recv_timeout(timeout).unwrap_err(), RecvError::TimedOut);
                producer.reserve_timeout(timeout).unwrap().publish();
                let refused = producer.reserve_batch_timeout(2, timeout).unwrap_err();
                assert_eq!(refused, ReserveError::TimedOut);
                producer.reserve_timeout(Duration::MAX).unwrap().publish();
                assert_eq!(producer.try_reserve().unwrap_err(), ReserveError::Full);
                assert_eq!(consumer.recv_timeout(Duration::MAX).unwrap().sequence(), 0);
            }
        }
    });
}

#[test]
fn a_claim_that_is_given_up_is_never_seen_and_later_laps_work() {
    for panics in [false, true] {
        let (mut quitter, mut consumer) = ends(multi(4));
        let mut other = quitter.clone();
        let mut slot = quitter.reserve().unwrap();
        *slot = 666;
        send(&mut other, 1).unwrap();
        assert_eq!(consumer.try_recv().unwrap_err(), RecvError::Empty);
        if panics {
            drop_in_panic(slot);
            drop_in_panic(quitter);
        } else {
            drop(slot);
        }
        for number in 1..20 {
            assert_eq!(take_ready(&mut consumer), (vec![number], RecvError::Empty));
            send(&mut other, number + 1).unwrap();
        }
    }
}

#[test]
fn a_forgotten_claim_is_given_up_at_its_producers_next_move() {
    let (mut producer, mut consumer) = ends(multi(4));
    let mut other = producer.clone();
    std::mem::forget(producer.reserve_batch(2).unwrap());
    send(&mut producer, 1).unwrap();
    assert_eq!(take_ready(&mut consumer).0, [1]);

    std::mem::forget(producer.reserve().unwrap());
    send(&mut other, 2).unwrap();
    drop((producer, other));
    assert_eq!(take_ready(&mut consumer), (vec![2], RecvError::Gone(Gone::Closed)));
}

#[test]
fn two_producers_get_everything_through_the_smallest_rings_without_spinning() {
    in_time(|| {
        for capacity in [1, 2, 4] {
            let graph = Builder::new(capacity).wait(Wait::Sleep).multi_producer(|| 0).unwrap();
            let (producer, mut consumer) = ends(graph);
            for (mut producer, parity) in [(producer.clone(), 0), (producer, 1)] {
                thread::spawn(move || {
                    (0..1000).try_for_each(|n| send(&mut producer, 2 * n + parity))
                });
            }
            let (mut events, end) = take_all(&mut consumer);
            events.sort_by_key(|number| number % 2);
            let sent = (0..2000).step_by(2).chain((1..2000).step_by(2));
            assert_eq!((events, end), (sent.collect(), RecvError::Gone(Gone::Closed)));
        }
    });
}

#[test]
fn sequences_run_on_across_two_to_the_32_and_the_end() {
    fn check<P: Producers>(mut graph: Graph<u64, P>, first: u64) {
        let front = graph.consumer(&[]).unwrap();
        let mut back = graph.consumer(&[front.stage()]).unwrap();
        let (mut producer, mut ring) = graph.start().unwrap();
        let check = |&event: &u64, sequence, _| match event == sequence {
            true => Ok(()),
            false => Err("the wrong sequence".into()),
        };
        ring.spawn("front", front, check).unwrap();
        let sent = move || (0..1200).map(move |n| first.wrapping_add(n));
        thread::spawn(move || sent().try_for_each(|sequence| send(&mut producer, sequence)));
        assert_eq!(take_all(&mut back), (sent().collect(), RecvError::Gone(Gone::Closed)));
        ring.join().unwrap();
    }
    in_time(|| {
        for edge in [1 << 32, 1 << 63, 0_u64] {
            let first = edge.wrapping_sub(101);
            let builder = Builder::new(8).first_sequence(first);
            check(builder.clone().single_producer(|| 0).unwrap(), first);
            check(builder.multi_producer(|| 0).unwrap(), first);
        }
    });
}

#[test]
fn handles_and_guards_can_be_printed_whatever_they_carry() {
    struct Opaque;

    let mut graph = Builder::new(4).single_producer(|| Opaque).unwrap();
    let mut consumer = graph.consumer(&[]).unwrap();
    assert_eq!(format!("{graph:?}"), "Graph { stages: 1, .. }");
    let (mut producer, ring) = graph.start().unwrap();
    producer.reserve().unwrap().publish();
    assert_eq!(format!("{producer:?}"), "Producer { capacity: 4, .. }");
    assert_eq!(format!("{ring:?}"), "Ring { threads: 0, .. }");
    assert_eq!(format!("{consumer:?}"), "Consumer { sequence: 0, .. }");
    assert_eq!(format!("{:?}", producer.reserve()), "Ok(Slot { sequence: 1, .. })");
    assert_eq!(format!("{:?}", producer.reserve_batch(2)), "Ok(Claim { sequence: 1, len: 2, .. })");
    assert_eq!(format!("{:?}", consumer.recv()), "Ok(Batch { sequence: 0, len: 1, .. })");
    let ends = eyewall_ring::channel::bounded::<Opaque>(2).unwrap();
    assert_eq!(format!("{ends:?}"), "(Sender { capacity: 2, .. }, Receiver { .. })");
}
