//! Who is refused, and what bad bytes can do: no more than end their own connection.

use std::time::Duration;

use eyewall_net::{Builder, Disconnect, Error, Event, Refusal, lane::RecvError};

use crate::{raw::*, rig::*};

on_both_drivers! {
    another_identity_secret_or_name_is_refused_on_both_sides,
    garbage_closes_only_its_own_connection,
    refusals_do_not_flood_the_log,
    a_peer_that_lies_about_its_records_cannot_harm_a_reader,
    a_peer_that_lies_about_what_it_has_cannot_harm_a_writer,
    unfinished_handshakes_are_bounded_and_displace_nobody,
    a_hello_has_up_to_1024_bytes,
    a_handshake_that_stalls_times_out,
    plain_text_keeps_to_loopback_unless_told_otherwise,
    a_flood_of_refusals_does_not_push_other_events_out,
}

fn another_identity_secret_or_name_is_refused_on_both_sides(rig: Rig) {
    let member = |name| rig.builder(name).identity("word-count").secret("open sesame");
    for (stranger, dialled, reason) in [
        (member("a").identity("word-count 2"), "b", Refusal::Identity),
        (member("a").secret("open barley"), "b", Refusal::Secret),
        (member("a").secret(""), "b", Refusal::Secret),
        (member("a"), "c", Refusal::Name),
    ] {
        assert!(!format!("{stranger:?}").contains("open"));
        let (a, b) = (stranger.bind().unwrap(), member("b").bind().unwrap());
        a.connect(dialled, b.local_addr()).unwrap();
        assert_eq!([refused(&a), refused(&b)], [reason.clone(), reason]);
        assert_eq!(b.counters().connects, 0);
        let friend = member("friend").bind().unwrap();
        friend.connect("b", b.local_addr()).unwrap();
        assert_eq!(connected(&b), "friend");
    }
    assert!(!log().contains("sesame"));
}

fn refusals_do_not_flood_the_log(rig: Rig) {
    let name = format!("flooded-{}", rig.driver);
    let endpoint = rig.bind(&name);
    for _ in 0..50 {
        let mut raw = Raw::dial(endpoint.local_addr());
        raw.send(b"EYEWALL\x02");
        event(&endpoint, |event| matches!(event, Event::Refused { .. }).then_some(()));
    }
    assert_eq!(log().lines().filter(|line| line.contains(&name)).count(), 20);
    assert_eq!(endpoint.counters().refusals, 50);
}

fn garbage_closes_only_its_own_connection(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, mut reader) = lane(&a, &b, 1, 4096);
    let after_preamble = |frame: Vec<u8>| [PREAMBLE, &frame].concat();
    for (bytes, reason) in [
        (b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec(), Refusal::Protocol),
        (b"EYEWALL\x02".to_vec(), Refusal::Version(2)),
        (after_preamble(frame(200, 0, 0, 0, 0)), Refusal::Protocol),
        (after_preamble(frame(HELLO, 0, 0, 0, 4 << 30)), Refusal::Protocol),
        (after_preamble([frame(HELLO, 0, 0, 0, 100), vec![0xff; 100]].concat()), Refusal::Protocol),
        (after_preamble(frame(WELCOME, 0, 0, 0, 0)), Refusal::Protocol),
        (after_preamble(frame(OFFER, 1, 1, 0, 4096)), Refusal::Protocol),
    ] {
        let (before, mut raw) = (a.counters().refusals, Raw::dial(a.local_addr()));
        raw.send(&bytes);
        raw.expect_hang_up();
        assert_eq!((refused(&a), a.counters().refusals), (reason, before + 1));
        stream(&mut writer, &mut reader, 0..5, 1000);
    }

    Raw::dial(a.local_addr()).send(&after_preamble(frame(HELLO, 0, 0, 0, 100))[..20]);
    assert_eq!(refused(&a), Refusal::Protocol);

    let bad = [frame(200, 0, 0, 0, 0), frame(DATA, 1, 1, 0, 4 << 30), frame(WELCOME, 0, 0, 0, 0)];
    for (count, bytes) in (1..).zip(bad) {
        let mut raw = Raw::greet(a.local_addr(), "raw");
        raw.send(&bytes);
        raw.expect_hang_up();
        assert_eq!(a.counters().violations, count);
    }
    stream(&mut writer, &mut reader, 0..5, 1000);
    assert_eq!(b.counters().disconnects, 0);
}

fn a_peer_that_lies_about_its_records_cannot_harm_a_reader(rig: Rig) {
    let a = rig.bind("a");
    let data = |position, words: &[[u8; 8]]| {
        [frame(DATA, 1, 1, position, 8 * words.len() as u64), words.concat()].concat()
    };
    let (record, large, fragment) = ("a record of an impossible length", 2, 3);
    let lies = [
        (data(16, &[header(0, (1 << 30) - 1)]), record),
        (data(16, &[header(0, 233)]), record),
        (data(16, &[header(large, 0)]), record),
        (data(16, &[header(large, 8), 4u64.to_le_bytes(), header(fragment, 8), [0; 8]]), record),
        (data(16, &[[0; 8]; 40]), "data beyond its credit"),
        (data(24, &[[0; 8]]), "a frame out of order"),
        (data(u64::MAX, &[[0; 8]]), "a frame out of order"),
        (
            [data(16, &[header(0, 8)]), frame(END, 1, 1, 24, 0)].concat(),
            "the end of a lane within a record",
        ),
        (frame(END, 2, 1, 16, 0), "a frame for a lane that it has not offered"),
        (frame(END, 1, 2, 16, 0), "a frame for a lane that is not open"),
        (frame(OFFER, 2, 1, u64::MAX - 7, 256), "an offer at no record"),
        (frame(OFFER, 2, 1, 4, 256), "an offer at no record"),
    ];
    for (index, (lie, rule)) in lies.into_iter().enumerate() {
        let name = format!("raw {index}");
        let (mut reader, mut raw) = (reader(&a, &name, 1, 256), Raw::greet(a.local_addr(), &name));
        raw.send(&frame(OFFER, 1, 1, 0, 256));
        raw.expect(ACK);
        raw.send(&[data(0, &[header(0, 4), *b"good\0\0\0\0"]), lie].concat());
        assert_eq!(disconnected(&a), Disconnect::Violation(rule));
        assert_eq!(*reader.try_recv().unwrap(), *b"good");
        assert_eq!(reader.try_recv().unwrap_err(), RecvError::Empty);
    }
}

fn a_peer_that_lies_about_what_it_has_cannot_harm_a_writer(rig: Rig) {
    let a = rig.bind("a");
    let too_much = [(24, 256), (u64::MAX, u64::MAX), (16, 256 + 24), (16, 256 + 8), (0, 256 + 16)];
    let too_little = [(16, 8), (16, 248)];
    for (index, (received, limit)) in too_much.into_iter().chain(too_little).enumerate() {
        let name = format!("raw {index}");
        let (mut writer, mut raw) = (writer(&a, &name, 1, 256), Raw::greet(a.local_addr(), &name));
        writer.send(b"8 bytes.").unwrap();
        let (stream, _) = raw.expect(OFFER);
        raw.send(&frame(ACK, stream, 1, 0, 256));
        assert_eq!(raw.expect(DATA).1, [header(0, 8), *b"8 bytes."].concat());
        raw.send(&frame(ACK, stream, 1, received, limit));
        assert!(matches!(disconnected(&a), Disconnect::Violation(_)));
        assert_eq!(writer.backlog(), 16);
    }
}

fn unfinished_handshakes_are_bounded_and_displace_nobody(rig: Rig) {
    let (a, b) = rig.pair_with(|builder| builder.handshake_timeout(100 * LONG_WAIT));
    connected(&a);
    let mut silent: Vec<_> = (0..64).map(|_| Raw::dial(a.local_addr())).collect();
    let late = rig.bind("late");
    late.connect("a", a.local_addr()).unwrap();
    assert_eq!((refused(&a), connected(&a)), (Refusal::Busy, "late".into()));
    silent.remove(0).expect_hang_up();
    assert_eq!((a.counters().refusals, b.counters().disconnects), (1, 0));
}

fn a_hello_has_up_to_1024_bytes(rig: Rig) {
    let a = rig.builder("a").handshake_timeout(100 * LONG_WAIT).bind().unwrap();
    // The first is read to its end. The second is refused with none of it sent.
    for (len, sent, reason) in [(1024, 1024, Refusal::Identity), (1025, 0, Refusal::Protocol)] {
        let mut raw = Raw::dial(a.local_addr());
        raw.send(&[PREAMBLE, &frame(HELLO, 0, 0, 0, len), &foreign_hello()[..sent]].concat());
        raw.expect_hang_up();
        assert_eq!(refused(&a), reason);
    }
}

fn a_handshake_that_stalls_times_out(rig: Rig) {
    let a = rig.builder("a").handshake_timeout(Duration::from_millis(50)).bind().unwrap();
    let mut raw = Raw::dial(a.local_addr());
    raw.send(PREAMBLE);
    raw.expect_hang_up();
    assert_eq!(refused(&a), Refusal::TimedOut);

    let mute = std::net::TcpListener::bind((rig.ip, 0)).unwrap();
    a.connect("mute", mute.local_addr().unwrap()).unwrap();
    assert_eq!([refused(&a), refused(&a)], [Refusal::TimedOut, Refusal::TimedOut]);
}

fn plain_text_keeps_to_loopback_unless_told_otherwise(rig: Rig) {
    let b = Builder::new("b").driver(rig.driver).bind().unwrap();
    assert!(b.local_addr().ip().is_loopback());
    assert!(matches!(rig.builder("a").listen(([0, 0, 0, 0], 0)).bind(), Err(Error::Insecure(_))));

    // Linux takes a dial to 0.0.0.0 to this host, and the name "0" stands for it.
    let (a, port) = (rig.bind("a"), b.local_addr().port());
    assert!(matches!(a.connect("b", format!("0.0.0.0:{port}")), Err(Error::Insecure(_))));
    a.connect("b", format!("0:{port}")).unwrap();
    assert_eq!(refused(&a), Refusal::Insecure);

    let a = rig.builder("a").insecure(true).bind().unwrap();
    a.connect("b", format!("0.0.0.0:{port}")).unwrap();
    assert_eq!(connected(&a), "b");
}

fn a_flood_of_refusals_does_not_push_other_events_out(rig: Rig) {
    let (a, b) = rig.pair();
    connected(&b);
    for _ in 0..1030 {
        let mut raw = Raw::dial(a.local_addr());
        raw.send(b"?");
        raw.expect_hang_up();
    }
    assert_eq!(a.counters().events_dropped, 7);
    assert!(matches!(a.next_event(Duration::ZERO), Some(Event::Connected { .. })));
}
