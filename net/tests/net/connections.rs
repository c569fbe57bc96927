//! Finding peers, losing them, and leaving.

use std::{
    net::{Ipv4Addr, Ipv6Addr, TcpListener},
    sync::mpsc,
    thread,
    time::Duration,
};

use eyewall_net::{
    Disconnect, Endpoint, Error, Event, Gone, Look,
    lane::{RecvError, SendError},
};

use crate::rig::*;

on_both_drivers! {
    the_dialler_may_start_first,
    peers_that_all_dial_keep_one_connection_a_pair,
    peers_are_found_by_ipv6_and_by_name,
    a_flush_returns_when_the_peer_has_everything,
    a_close_delivers_and_ends_every_lane,
    a_close_that_cannot_deliver_times_out,
    a_drop_frees_the_port_and_ends_the_lanes_here,
    giving_a_peer_up_ends_its_lanes,
    an_endpoint_whose_engine_has_stopped_says_so,
    an_idle_endpoint_rests,
    a_callback_hears_the_events_and_may_panic,
    one_thread_can_drive_both_ends,
    an_engine_can_change_between_spinning_and_waiting_at_any_time,
    an_engine_that_unwinds_under_traffic_frees_its_port,
}

fn the_dialler_may_start_first(rig: Rig) {
    let (a, address) = (rig.bind("a"), rig.bind("b").local_addr());
    a.connect("b", address).unwrap();
    let mut writer = writer(&a, "b", 1, 4096);
    send_all(&mut writer, 0..10, 100);
    assert!(matches!(
        a.flush("b", Duration::from_millis(50)),
        Err(Error::TimedOut { lane: 1, .. })
    ));
    let expected =
        format!(r#"cannot reach "b" at {address}, and still trying: connection refused"#);
    assert_eq!(event(&a, Some).to_string(), expected);
    let b = rig.builder("b").listen(address).bind().unwrap();
    expect_all(&mut reader(&b, "a", 1, 4096), 0..10, 100);
}

fn peers_that_all_dial_keep_one_connection_a_pair(rig: Rig) {
    let names = ["0", "1", "2", "3", "10"];
    let endpoints = names.map(|name| rig.bind(name));
    let pairs =
        || (0..5).flat_map(|from| (0..5).map(move |to| (from, to))).filter(|(from, to)| from != to);
    pairs().for_each(|(from, to)| {
        endpoints[from].connect(names[to], endpoints[to].local_addr()).unwrap()
    });
    for (from, to) in pairs() {
        let mut reader = reader(&endpoints[to], names[from], 1, 4096);
        stream(&mut writer(&endpoints[from], names[to], 1, 4096), &mut reader, 0..20, 1000);
    }
    for counters in endpoints.iter().map(Endpoint::counters) {
        assert_eq!((counters.connects, counters.disconnects, counters.refusals), (4, 0, 0));
    }
}

fn peers_are_found_by_ipv6_and_by_name(rig: Rig) {
    let by_name = rig.builder("b").listen((Ipv4Addr::LOCALHOST, 0)).bind().unwrap();
    let mut listeners = vec![(format!("localhost:{}", by_name.local_addr().port()), by_name)];
    match rig.builder("b").listen((Ipv6Addr::LOCALHOST, 0)).bind() {
        Ok(b) => listeners.push((b.local_addr().to_string(), b)),
        Err(error) => assert!(TcpListener::bind("[::1]:0").is_err(), "{error}"),
    }
    for (address, b) in listeners {
        let a = rig.bind("a");
        a.connect("b", address).unwrap();
        let (mut writer, mut reader) = lane(&a, &b, 1, 4096);
        stream(&mut writer, &mut reader, 0..10, 100);
    }
}

fn a_flush_returns_when_the_peer_has_everything(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, mut reader) = lane(&a, &b, 1, 1 << 22);
    for _ in 0..20 {
        (0..30).for_each(|_| writer.reserve(30_000).unwrap().commit());
        a.flush("b", LONG_WAIT).unwrap();
        (0..30).for_each(|_| drop(reader.try_recv().unwrap()));
    }

    let mut unheard = crate::rig::writer(&a, "b", 2, 4096);
    unheard.send(b"too late").unwrap();
    let _mismatched = crate::rig::reader(&b, "a", 2, 8192);
    assert!(matches!(a.flush("b", LONG_WAIT), Err(Error::Undelivered { lane: 2, .. })));
    a.flush("b", LONG_WAIT).unwrap();
}

fn a_close_delivers_and_ends_every_lane(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut there, mut arrived) = lane(&a, &b, 1, 1 << 22);
    let (mut back, _returned) = (writer(&b, "a", 1, 4096), reader(&a, "b", 1, 4096));
    send_all(&mut there, 0..100, 30_000);
    a.close(LONG_WAIT).unwrap();
    assert_eq!(there.send(b"more"), Err(SendError::Gone(Gone::Closed)));
    expect_all(&mut arrived, 0..100, 30_000);
    assert_eq!(arrived.recv().unwrap_err(), RecvError::Gone(Gone::Closed));
    assert_eq!(disconnected(&b), Disconnect::Closed);
    assert_eq!(back.send(b"more"), Err(SendError::Gone(Gone::Closed)));
    b.close(LONG_WAIT).unwrap();

    // Both at once, with nothing written.
    let (a, b) = rig.pair();
    let _lanes = (lane(&a, &b, 1, 4096), writer(&b, "a", 1, 4096), reader(&a, "b", 1, 4096));
    thread::scope(|scope| [a, b].map(|it| drop(scope.spawn(|| it.close(LONG_WAIT).unwrap()))));
}

fn a_close_that_cannot_deliver_times_out(rig: Rig) {
    let (a, _b) = rig.pair();
    writer(&a, "b", 9, 4096).send(b"nobody reads this").unwrap();
    let error = a.close(Duration::from_millis(50)).unwrap_err();
    assert_eq!(error.to_string(), r#"timed out before peer "b" had all of lane 9"#);
}

fn a_drop_frees_the_port_and_ends_the_lanes_here(rig: Rig) {
    let (a, mut b) = rig.pair();
    let (address, mut writer) = (b.local_addr(), writer(&a, "b", 1, 1 << 20));
    for _ in 0..10 {
        let (mut reader, mut back) =
            (reader(&b, "a", 1, 1 << 20), crate::rig::writer(&b, "a", 1, 64));
        while reader.try_recv().is_err() {
            let _ = writer.try_send(&[0; 20_000]);
        }
        drop(b);
        b = rig.builder("b").listen(address).bind_timeout(Duration::ZERO).bind().unwrap();
        while reader.recv().is_ok() {}
        assert_eq!(reader.recv().unwrap_err(), RecvError::Gone(Gone::Died));
        assert_eq!(back.send(b""), Err(SendError::Gone(Gone::Died)));
    }
}

fn giving_a_peer_up_ends_its_lanes(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, mut reader) = (writer(&a, "b", 1, 4096), reader(&a, "b", 1, 4096));
    connected(&b);
    a.give_up("b").unwrap();
    assert_eq!(disconnected(&a), Disconnect::GivenUp);
    assert_eq!(reader.recv().unwrap_err(), RecvError::Gone(Gone::Died));
    assert_eq!(writer.send(b""), Err(SendError::Gone(Gone::Died)));
    assert_eq!(a.counters().lanes, 0);
}

fn an_endpoint_whose_engine_has_stopped_says_so(rig: Rig) {
    let ((a, mut engine), b) = (rig.builder("a").bind_driven().unwrap(), rig.bind("b"));
    b.connect(a.name(), a.local_addr()).unwrap();
    let _open = writer(&a, "b", 1, 4096);
    eventually(|| engine.turn(Duration::ZERO).is_ok() && a.counters().peers == 1);
    thread::scope(|scope| {
        let events = scope.spawn(|| std::iter::from_fn(|| a.next_event(Duration::MAX)).count());
        drop(engine);
        assert_eq!(events.join().unwrap(), 1);
    });
    for id in [1, 2, 2] {
        let opened = a.writer("b", id, eyewall_net::lane::Builder::new(64));
        assert!(matches!(opened, Err(Error::Stopped)), "{opened:?}");
    }
    assert_eq!((a.counters().lanes, a.counters().peers), (0, 0));
}

fn an_idle_endpoint_rests(rig: Rig) {
    let ((a, meter), b) = (Meter::bind(rig.builder("a")), rig.bind("b"));
    a.connect("b", b.local_addr()).unwrap();
    let (mut writer, mut reader) = lane(&a, &b, 1, 4096);
    stream(&mut writer, &mut reader, 0..10, 100);
    let (meter, before) = (meter.recv().unwrap(), a.counters().sleeps);
    meter.expect_rest();
    assert!(a.counters().sleeps - before < 20, "it keeps napping");
    drop(b);
    meter.expect_rest();
}

fn a_callback_hears_the_events_and_may_panic(rig: Rig) {
    let (sender, events) = mpsc::channel();
    let callback = move |event| {
        sender.send(event).unwrap();
        std::panic::resume_unwind(Box::new(()));
    };
    let (a, b) = (rig.builder("a").on_event(callback).bind().unwrap(), rig.bind("b"));
    b.connect("a", a.local_addr()).unwrap();
    assert!(matches!(events.recv(), Ok(Event::Connected { peer, .. }) if peer == "b"));
    drop(b);
    assert!(matches!(events.recv(), Ok(Event::Disconnected { reason: Disconnect::Broken(_), .. })));
    assert_eq!(a.next_event(Duration::ZERO), None);
}

fn one_thread_can_drive_both_ends(rig: Rig) {
    let [(a, mut near), (b, mut far)] = ["a", "b"].map(|it| rig.builder(it).bind_driven().unwrap());
    a.connect("b", b.local_addr()).unwrap();
    let (mut writer, mut reader) = lane(&a, &b, 1, 4096);
    for number in 0..200 {
        let mut sent = false;
        while !reader.ready(Look::Everything).unwrap() {
            sent = sent || writer.try_send(&message(number, 2000)).is_ok();
            near.turn(Duration::ZERO).unwrap();
            far.turn(Duration::ZERO).unwrap();
        }
        expect_all(&mut reader, number..number + 1, 2000);
    }
    drop(b);
    far.turn(LONG_WAIT).unwrap();
    assert!(matches!(far.turn(LONG_WAIT), Err(Error::Stopped)));

    let b = rig.bind("b");
    a.connect("b", b.local_addr()).unwrap();
    while a.counters().restarts == 0 {
        near.turn(LONG_WAIT).unwrap();
    }
    let mut reader = crate::rig::reader(&b, "a", 1, 4096);
    writer.send(b"flushed").unwrap();
    near.flush("b", LONG_WAIT).unwrap();
    assert_eq!(*reader.try_recv().unwrap(), *b"flushed");
    near.close(LONG_WAIT).unwrap();
    assert_eq!(reader.recv().unwrap_err(), RecvError::Gone(Gone::Closed));
    assert!(matches!(a.connect("b", b.local_addr()), Err(Error::Stopped)));
}

fn an_engine_can_change_between_spinning_and_waiting_at_any_time(rig: Rig) {
    let (a, (b, mut engine)) = (rig.bind("a"), rig.builder("b").bind_driven().unwrap());
    a.connect("b", b.local_addr()).unwrap();
    let (mut writer, mut reader) = lane(&a, &b, 1, 1 << 20);
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..200 {
        let longest = if random.bool() { 100 } else { 400_000 };
        (0..random.u32(..600)).for_each(|_| _ = engine.turn(Duration::ZERO).unwrap());
        let timeout = if random.bool() { Duration::ZERO } else { Duration::from_millis(1) };
        let message = message(number, longest);
        while writer.try_send(&message).is_err() {
            engine.turn(timeout).unwrap();
        }
        while !reader.ready(Look::Everything).unwrap() {
            engine.turn(timeout).unwrap();
        }
        expect_all(&mut reader, number..number + 1, longest);
    }
    assert_eq!(b.counters().connects, 1);
}

fn an_engine_that_unwinds_under_traffic_frees_its_port(rig: Rig) {
    let (a, address) = (rig.bind("a"), rig.bind("b").local_addr());
    a.connect("b", address).unwrap();
    let mut writer = writer(&a, "b", 1, 1 << 22);
    thread::spawn(move || while writer.send(&[0; 50_000]).is_ok() {});
    for _ in 0..5 {
        let unwinding = thread::spawn(move || {
            let builder = rig.builder("b").listen(address).bind_timeout(Duration::ZERO);
            let (b, mut engine) = builder.bind_driven().unwrap();
            let mut reader = reader(&b, "a", 1, 1 << 22);
            while reader.try_recv().is_err() {
                engine.turn(Duration::from_millis(1)).unwrap();
            }
            std::panic::resume_unwind(Box::new(42));
        });
        assert_eq!(unwinding.join().unwrap_err().downcast_ref(), Some(&42));
    }
    assert!(!log().contains("leaking"));
}
