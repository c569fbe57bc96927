//! Peers that come back as new processes, or as old ones.

use std::thread;

use eyewall_net::{Endpoint, Error, Event, Look, Refusal, lane::Outgoing};

use crate::rig::*;

on_both_drivers! {
    a_new_reader_starts_at_a_message_and_the_writer_hears_what_is_in_doubt,
    a_new_writer_carries_on_after_the_last_whole_message,
    lanes_that_are_kept_open_outlive_their_ends,
    a_process_that_was_replaced_cannot_come_back,
    a_replaced_process_that_outlives_its_successor_starts_afresh,
    a_peer_that_was_given_up_sends_nothing_twice,
    a_flush_tells_of_a_message_that_a_restart_cut_short,
}

fn in_doubt(endpoint: &Endpoint) -> Vec<(u64, std::ops::Range<u64>)> {
    event(endpoint, |event| match event {
        Event::Restarted { in_doubt, .. } => {
            Some(in_doubt.into_iter().map(|it| (it.lane, it.messages)).collect())
        }
        _ => None,
    })
}

fn a_new_reader_starts_at_a_message_and_the_writer_hears_what_is_in_doubt(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, mut old) = lane(&a, &b, 1, 4096);
    // Messages 0 to 2 are read, which the writer knows once it has its quarter of the lane back.
    (0..5).for_each(|_| writer.send(&[0; 400]).unwrap());
    (0..3).for_each(|_| drop(old.recv().unwrap()));
    eventually(|| writer.backlog() == 2 * 408);
    // Messages 3 and 4 arrive and are not read. Message 5 is cut short.
    let mut large = Outgoing::new(0, &[5; 10_000]);
    assert!(!writer.advance(&mut large, Look::Everything).unwrap());
    a.flush("b", LONG_WAIT).unwrap();
    drop(b);

    let b = rig.bind("b");
    a.connect("b", b.local_addr()).unwrap();
    let mut new = reader(&b, "a", 1, 4096);
    assert_eq!(in_doubt(&a), [(1, 3..6)]);
    thread::scope(|scope| {
        scope.spawn(|| {
            eventually(|| writer.advance(&mut large, Look::Everything).unwrap());
            send_all(&mut writer, 0..100, 5000);
        });
        expect_all(&mut new, 0..100, 5000);
    });
}

fn a_new_writer_carries_on_after_the_last_whole_message(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut old, mut reader) = lane(&a, &b, 1, 4096);
    send_all(&mut old, 0..3, 300);
    assert!(!old.advance(&mut Outgoing::new(0, &[5; 10_000]), Look::Everything).unwrap());
    a.flush("b", LONG_WAIT).unwrap();
    drop(a);

    let a = rig.bind("a");
    a.connect("b", b.local_addr()).unwrap();
    assert_eq!(in_doubt(&b), []);
    thread::scope(|scope| {
        scope.spawn(|| send_all(&mut writer(&a, "b", 1, 4096), 0..100, 5000));
        expect_all(&mut reader, 0..3, 300);
        expect_all(&mut reader, 0..100, 5000);
    });
}

fn lanes_that_are_kept_open_outlive_their_ends(rig: Rig) {
    let b = rig.bind("b");
    let (mut writer, mut reader) = (writer(&b, "a", 1, 4096), reader(&b, "a", 1, 4096));
    for life in 0..3 {
        let (a, kept) = (rig.bind("a"), eyewall_net::lane::Builder::new(4096).keep_open(true));
        a.connect("b", b.local_addr()).unwrap();
        a.writer("b", 1, kept.clone()).unwrap().send(&[life]).unwrap();
        assert_eq!(*reader.recv().unwrap(), [life]);
        writer.send(&[life]).unwrap();
        assert_eq!(*a.reader("b", 1, kept).unwrap().recv().unwrap(), [life]);
    }
}

fn a_process_that_was_replaced_cannot_come_back(rig: Rig) {
    let (old, b) = rig.pair();
    connected(&b);
    let new = rig.bind("a");
    new.connect("b", b.local_addr()).unwrap();
    assert_eq!(refused(&b), Refusal::Superseded);
    let (mut writer, mut reader) = lane(&new, &b, 1, 4096);
    stream(&mut writer, &mut reader, 0..10, 100);
    assert_eq!(b.counters().restarts, 1);
    assert_eq!(refused(&old), Refusal::Superseded);
}

fn a_replaced_process_that_outlives_its_successor_starts_afresh(rig: Rig) {
    let (old, b) = rig.pair();
    let (mut there, mut arrived) = lane(&old, &b, 1, 4096);
    let (mut back, mut returned) = (writer(&b, "a", 1, 4096), reader(&old, "b", 1, 4096));
    send_all(&mut there, 0..3, 100);
    old.flush("b", LONG_WAIT).unwrap();
    stream(&mut back, &mut returned, 0..3, 100);

    // The second successor replaces the first, which still runs. They leave in that order.
    let successors = [1, 2].map(|count| {
        let new = rig.bind("a");
        new.connect("b", b.local_addr()).unwrap();
        eventually(|| b.counters().restarts == count);
        stream(&mut back, &mut reader_kept_open(&new), 3..6, 100);
        new
    });
    drop(successors);

    eventually(|| b.counters().restarts >= 3);
    send_all(&mut back, 6..9, 100);
    assert_eq!(in_doubt(&old), [(1, 0..3)]);
    send_all(&mut there, 3..6, 100);
    expect_all(&mut arrived, 0..6, 100);
    expect_all(&mut returned, 6..9, 100);
    assert_eq!((old.counters().violations, b.counters().violations), (0, 0));
}

fn reader_kept_open(a: &Endpoint) -> eyewall_net::lane::Reader {
    a.reader("b", 1, eyewall_net::lane::Builder::new(4096).keep_open(true)).unwrap()
}

fn a_peer_that_was_given_up_sends_nothing_twice(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, mut old) = lane(&a, &b, 1, 4096);
    send_all(&mut writer, 0..3, 100);
    a.flush("b", LONG_WAIT).unwrap();
    b.give_up("a").unwrap();
    eventually(|| b.counters().lanes == 0 && a.counters().connects > 1);
    expect_all(&mut old, 0..3, 100);
    stream(&mut writer, &mut reader(&b, "a", 1, 4096), 3..6, 100);
    assert_eq!(in_doubt(&a), [(1, 0..3)]);
}

fn a_flush_tells_of_a_message_that_a_restart_cut_short(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, _unread) = lane(&a, &b, 1, 4096);
    assert!(!writer.advance(&mut Outgoing::new(0, &[5; 10_000]), Look::Everything).unwrap());
    a.flush("b", LONG_WAIT).unwrap();
    let new = rig.bind("b");
    a.connect("b", new.local_addr()).unwrap();
    drop(b);
    assert_eq!(in_doubt(&a), [(1, 0..1)]);
    assert!(matches!(a.flush("b", LONG_WAIT), Err(Error::Undelivered { lane: 1, .. })));
}
