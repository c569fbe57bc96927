//! What the ends of a ring and of a channel say about their backlog.

use eyewall_ring::{channel, disruptor::Builder};

use crate::rig::*;

#[test]
fn each_stage_has_its_own_backlog_and_the_producer_has_the_largest() {
    let mut graph = Builder::new(8).first_sequence(u64::MAX - 2).single_producer(|| 0).unwrap();
    let mut first = graph.consumer(&[]).unwrap();
    let mut second = graph.consumer(&[first.stage()]).unwrap();
    let (mut producer, _) = graph.start().unwrap();
    assert_eq!([producer.backlog(), first.backlog(), second.backlog()], [0, 0, 0]);

    producer.reserve_batch(8).unwrap().publish();
    assert_eq!([producer.backlog(), first.backlog(), second.backlog()], [8, 8, 8]);

    take_ready(&mut first);
    second.try_recv().unwrap().consume_first(1);
    assert_eq!([producer.backlog(), first.backlog(), second.backlog()], [7, 0, 7]);
}

#[test]
fn a_reader_counts_in_the_backlog_until_it_leaves() {
    let mut graph = single(8);
    let mut stage = graph.consumer(&[]).unwrap();
    let (mut producer, ring) = graph.start().unwrap();
    send(&mut producer, 1).unwrap();
    let reader = ring.reader().unwrap();
    send(&mut producer, 2).unwrap();

    take_ready(&mut stage);
    assert_eq!([producer.backlog(), reader.backlog()], [1, 1]);

    drop(reader);
    assert_eq!(producer.backlog(), 0);
}

#[test]
fn a_dropped_claim_of_many_producers_counts_until_it_is_skipped() {
    let (mut producer, mut consumer) = ends(multi(8));
    drop(producer.reserve_batch(3).unwrap());
    assert_eq!([producer.backlog(), consumer.backlog()], [3, 3]);

    assert_eq!(take_ready(&mut consumer).0, []);
    assert_eq!([producer.backlog(), consumer.backlog()], [0, 0]);
}

#[test]
fn a_channel_counts_its_unreceived_values_also_after_it_has_closed() {
    let (mut sender, mut receiver) = channel::bounded(4).unwrap();
    for number in 0..3 {
        sender.send(number).unwrap();
    }
    receiver.recv().unwrap();
    assert_eq!([sender.backlog(), receiver.backlog()], [2, 2]);

    sender.close();
    receiver.recv().unwrap();
    assert_eq!(receiver.backlog(), 1);
}
