//! Each setting has its effect, and a bad one is named.

use std::time::Duration;

use eyewall_net::{Builder, Error, MAX_LANES, MAX_NAME, Wait, lane};

use crate::{
    relay::{Mode, Relay},
    rig::*,
};

on_both_drivers! {
    a_busy_port_is_an_error_of_its_own,
    receive_buffers_bound_what_is_taken_at_once,
    the_transfer_limit_is_shared_out_among_peers,
    every_way_of_waiting_delivers,
    the_longest_names_work,
    the_most_receive_buffers_work,
}

#[test]
fn bad_settings_are_named() {
    let message = |builder: Builder| builder.bind().unwrap_err().to_string();
    let a = || Builder::new("a");
    for count in [0, 3, 1 << 16] {
        let expected = format!("receive_buffers must be a power of two up to 32768, not {count}");
        assert_eq!(message(a().receive_buffers(count)), expected);
    }
    assert_eq!(message(a().transfer_limit(0)), "transfer_limit must be at least 1, not 0");
    assert!(message(a().socket_buffer(usize::MAX)).starts_with("socket_buffer must"));
    assert!(message(a().silence_timeout(Duration::MAX)).starts_with("silence_timeout must"));
    assert!(message(a().handshake_timeout(Duration::ZERO)).starts_with("handshake_timeout must"));
    assert!(matches!(Builder::new("").bind(), Err(Error::InvalidName(_))));

    let endpoint = a().transfer_limit(usize::MAX).bind().unwrap();
    for address in ["", "localhost", ":80", "localhost:0", "localhost:65536", "::1:80", "a b:80"] {
        assert!(
            matches!(endpoint.connect("b", address), Err(Error::InvalidAddress(_))),
            "{address}"
        );
    }
    let open = |peer: &str, capacity| endpoint.writer(peer, 1, lane::Builder::new(capacity));
    assert!(matches!(open("a", 64), Err(Error::OwnName(_))));
    assert!(matches!(open(&"b".repeat(MAX_NAME + 1), 64), Err(Error::InvalidName(_))));
    assert!(matches!(open("b", 100), Err(Error::Capacity(_))));
    open("b", 64).unwrap();
    endpoint.flush("b", Duration::MAX).unwrap();
}

#[test]
fn the_number_of_lanes_is_limited() {
    let (endpoint, _idle) = Builder::new("a").bind_driven().unwrap();
    let open = |id| endpoint.reader("b", id as u64, lane::Builder::new(64)).map(drop);
    (0..MAX_LANES).try_for_each(open).unwrap();
    assert!(matches!(open(MAX_LANES), Err(Error::TooManyLanes)));
}

#[test]
fn calls_that_wait_for_an_idle_engine_are_limited() {
    let (endpoint, mut engine) = Builder::new("a").bind_driven().unwrap();
    let fill = || (0..1 << 18).take_while(|_| endpoint.give_up("b").is_ok()).count();
    assert_eq!(fill(), 131_072);
    assert!(matches!(endpoint.give_up("b"), Err(Error::Backlog)));
    assert!(matches!(endpoint.connect("b", endpoint.local_addr()), Err(Error::Backlog)));
    assert!(matches!(endpoint.flush("b", Duration::ZERO), Err(Error::Backlog)));
    engine.flush("b", LONG_WAIT).unwrap();
    assert_eq!(fill(), 131_072);
    drop(engine);
    assert!(matches!(endpoint.give_up("b"), Err(Error::Stopped)));
}

fn a_busy_port_is_an_error_of_its_own(rig: Rig) {
    let a = rig.bind("a");
    let second = rig.builder("b").listen(a.local_addr()).bind_timeout(Duration::ZERO).bind();
    assert!(matches!(second, Err(Error::AddressInUse(address)) if address == a.local_addr()));
}

fn receive_buffers_bound_what_is_taken_at_once(rig: Rig) {
    let peak = |buffers| {
        let builder = |name| rig.builder(name).socket_buffer(1 << 20).receive_buffers(buffers);
        let (a, (b, mut engine)) =
            (builder("a").bind().unwrap(), builder("b").bind_driven().unwrap());
        a.connect("b", b.local_addr()).unwrap();
        let (mut writer, mut reader) = lane(&a, &b, 1, 1 << 22);
        writer.send(&vec![0; 2_000_000]).unwrap();
        // Between turns the bytes pile up in the socket.
        eventually(|| engine.turn(Duration::ZERO).is_ok() && reader.try_recv().is_ok());
        b.counters().peak_receive_buffers
    };
    assert_eq!([peak(1), peak(2)], [1, 2]);
}

fn the_transfer_limit_is_shared_out_among_peers(rig: Rig) {
    for (batches, peers, share) in [(1, 1, 65_536), (3, 1, 196_608), (3, 2, 98_304)] {
        let (a, b, other) = (
            rig.builder("a").transfer_limit(batches).bind().unwrap(),
            rig.bind("b"),
            rig.bind("c"),
        );
        let relay = Relay::to(b.local_addr(), Mode::Forward);
        a.connect("b", relay.address).unwrap();
        if peers == 2 {
            a.connect("c", other.local_addr()).unwrap();
        }
        let (mut writer, mut reader) = lane(&a, &b, 1, 1 << 20);
        writer.send(b"first").unwrap();
        a.flush("b", LONG_WAIT).unwrap();
        eventually(|| a.counters().peers == peers);

        relay.set(Mode::LoseAnswers);
        writer.send(&vec![0; 500_000]).unwrap();
        eventually(|| a.counters().transfer_stalls > 0);
        assert_eq!((a.counters().peak_in_flight, a.counters().bytes_sent), (share, 16 + share));
        relay.reset();
        assert_eq!([5, 500_000].map(|_| reader.recv().unwrap().len()), [5, 500_000]);
    }
}

fn every_way_of_waiting_delivers(rig: Rig) {
    for wait in [Wait::Sleep, Wait::Yield, Wait::Spin] {
        let (a, b) = rig.pair_with(|builder| builder.wait(wait));
        let (mut writer, mut reader) = lane(&a, &b, 1, 1 << 16);
        writer.reserve(3).unwrap().commit();
        assert_eq!(reader.recv().unwrap().len(), 3);
        stream(&mut writer, &mut reader, 0..50, 5000);
        assert_eq!(a.counters().sleeps > 0, wait == Wait::Sleep);
    }
}

fn the_longest_names_work(rig: Rig) {
    let names = ["é\n".repeat(MAX_NAME / 3), "b".repeat(MAX_NAME)];
    let (a, b) = (rig.bind(&names[0]), rig.bind(&names[1]));
    a.connect(&names[1], b.local_addr()).unwrap();
    assert_eq!([connected(&b), connected(&a)], names);
    assert!(!log().contains("é\né"), "a name has broken a line of the log");
}

fn the_most_receive_buffers_work(rig: Rig) {
    let (a, b) = (rig.bind("a"), rig.builder("b").receive_buffers(1 << 15).bind().unwrap());
    a.connect("b", b.local_addr()).unwrap();
    let (mut writer, mut reader) = lane(&a, &b, 1, 4096);
    stream(&mut writer, &mut reader, 0..10, 1000);
}
