//! What a sender learns when its reader, or the reader's endpoint, has left.

use std::{ops::Range, time::Duration};

use eyewall_net::{
    Disconnect, Endpoint, Error, Event, Gone, Refusal,
    lane::{Reader, SendError, Writer},
};

use crate::rig::*;

on_both_drivers! {
    the_sender_learns_which_messages_a_dropped_reader_left_unread,
    the_sender_learns_which_messages_a_closed_endpoint_left_unread,
    a_drain_waits_for_the_reader_and_a_lane_that_was_read_reports_nothing,
    a_drain_is_not_held_up_by_padding_after_the_last_message,
    a_drain_is_not_held_up_by_a_large_message_that_was_given_up,
    a_writer_to_a_client_that_has_left_ends_with_gone,
    a_reader_waits_for_the_next_client_and_is_freed_when_dropped,
    a_superseded_process_never_counts_a_connection_whatever_its_name,
}

fn unread(endpoint: &Endpoint) -> Range<u64> {
    event(endpoint, |event| match event {
        Event::Unread { lane: 1, messages, .. } => Some(messages),
        _ => None,
    })
}

/// A lane on which 100 messages have arrived and one has been read.
fn read_one_of_a_hundred(a: &Endpoint, b: &Endpoint) -> (Writer, Reader) {
    let (mut writer, mut reader) = lane(a, b, 1, 1 << 16);
    send_all(&mut writer, 0..100, 100);
    a.flush("b", LONG_WAIT).unwrap();
    expect_all(&mut reader, 0..1, 100);
    (writer, reader)
}

#[track_caller]
fn expect_all_but_one_unread(a: &Endpoint) {
    let error = a.drain("b", LONG_WAIT).unwrap_err();
    assert!(matches!(&error, Error::Unread { lane: 1, messages, .. } if *messages == (1..100)));
    assert_eq!(unread(a), 1..100);
    a.drain("b", LONG_WAIT).unwrap();
}

fn the_sender_learns_which_messages_a_dropped_reader_left_unread(rig: Rig) {
    let (a, b) = rig.pair();
    let (_writer, reader) = read_one_of_a_hundred(&a, &b);
    drop(reader);
    expect_all_but_one_unread(&a);
}

fn the_sender_learns_which_messages_a_closed_endpoint_left_unread(rig: Rig) {
    let (a, b) = rig.pair();
    let _ends = read_one_of_a_hundred(&a, &b);
    b.close(LONG_WAIT).unwrap();
    expect_all_but_one_unread(&a);
}

fn a_drain_waits_for_the_reader_and_a_lane_that_was_read_reports_nothing(rig: Rig) {
    let (a, b) = rig.pair_with(|builder| builder.silence_timeout(100 * LONG_WAIT));
    let (writer, mut reader) = read_one_of_a_hundred(&a, &b);
    let drained = a.drain("b", Duration::from_millis(30));
    assert!(matches!(drained, Err(Error::TimedOut { lane: 1, .. })), "{drained:?}");
    expect_all(&mut reader, 1..99, 100);
    assert!(a.drain("b", Duration::from_millis(30)).is_err());
    expect_all(&mut reader, 99..100, 100);
    a.drain("b", LONG_WAIT).unwrap();

    drop((writer, reader));
    eventually(|| a.counters().lanes == 0);
    a.drain("b", LONG_WAIT).unwrap();
    let mut events = std::iter::from_fn(|| a.next_event(Duration::ZERO));
    assert!(!events.any(|event| matches!(event, Event::Unread { .. })));
}

fn a_drain_is_not_held_up_by_padding_after_the_last_message(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, mut reader) = lane(&a, &b, 1, 256);
    for _ in 0..2 {
        writer.send(&[0; 100]).unwrap();
    }
    assert_eq!(writer.try_send(&[0; 100]), Err(SendError::Full));
    for _ in 0..2 {
        reader.recv_timeout(LONG_WAIT).unwrap();
    }
    a.drain("b", LONG_WAIT).unwrap();
}

fn a_drain_is_not_held_up_by_a_large_message_that_was_given_up(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, mut reader) = lane(&a, &b, 1, 256);
    assert_eq!(writer.send_timeout(&[0; 1000], Duration::ZERO), Err(SendError::TimedOut));
    a.flush("b", LONG_WAIT).unwrap();
    assert!(reader.try_recv().is_err());
    a.drain("b", LONG_WAIT).unwrap();
}

/// A server "b", whose client "a" has come and closed.
fn server_whose_client_has_left(rig: Rig) -> Endpoint {
    let (client, server) = rig.pair();
    connected(&client);
    client.close(LONG_WAIT).unwrap();
    assert_eq!(disconnected(&server), Disconnect::Closed);
    server
}

fn a_writer_to_a_client_that_has_left_ends_with_gone(rig: Rig) {
    let server = server_whose_client_has_left(rig);
    let mut late = writer(&server, "a", 1, 4096);
    eventually(|| server.counters().lanes == 0);
    assert_eq!(late.send(b"too late"), Err(SendError::Gone(Gone::Closed)));

    let client = rig.bind("a");
    client.connect("b", server.local_addr()).unwrap();
    connected(&server);
    let mut reader = reader(&client, "b", 1, 4096);
    stream(&mut writer(&server, "a", 1, 4096), &mut reader, 0..10, 100);
    server.close(LONG_WAIT).unwrap();
}

fn a_reader_waits_for_the_next_client_and_is_freed_when_dropped(rig: Rig) {
    let server = server_whose_client_has_left(rig);
    drop(reader(&server, "a", 1, 4096));
    eventually(|| server.counters().lanes == 0);

    let mut reader = reader(&server, "a", 1, 4096);
    let client = rig.bind("a");
    client.connect("b", server.local_addr()).unwrap();
    stream(&mut writer(&client, "b", 1, 4096), &mut reader, 0..10, 100);
}

fn a_superseded_process_never_counts_a_connection_whatever_its_name(rig: Rig) {
    for name in ["c", "z"] {
        let server = rig.bind("server");
        let [old, _new] = [(); 2].map(|()| {
            let client = rig.bind(name);
            client.connect("server", server.local_addr()).unwrap();
            connected(&client);
            connected(&server);
            client
        });
        for _ in 0..3 {
            assert_eq!(refused(&old), Refusal::Superseded);
        }
        assert_eq!(old.counters().connects, 1, "as {name}");
    }
}
