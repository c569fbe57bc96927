//! Slow, stalled and broken connections: faults that users of other transports have met.

use std::{net::TcpListener, sync::Barrier, thread, time::Duration};

use eyewall_net::{
    Disconnect, Endpoint,
    lane::{SendError, Writer},
};

use crate::{
    relay::{Mode, Relay},
    rig::*,
};

on_both_drivers! {
    short_sends_keep_every_byte_in_order,
    running_out_of_receive_buffers_loses_nothing_and_does_not_spin,
    resets_at_any_byte_lose_and_double_nothing,
    a_stopped_consumer_keeps_its_connection_and_holds_up_no_other_lane,
    a_sender_out_of_credit_resumes_when_the_receiver_restarts,
    a_sender_out_of_credit_resumes_when_its_grant_is_lost,
    a_dead_or_mute_peer_holds_up_no_other,
    a_large_message_does_not_starve_small_ones,
    heartbeats_find_a_silent_peer,
}

fn relayed(a: &Endpoint, b: &Endpoint, mode: Mode) -> Relay {
    let relay = Relay::to(b.local_addr(), mode);
    a.connect("b", relay.address).unwrap();
    relay
}

/// Sends messages of 8 bytes until the lane is full, and says how many.
fn fill(writer: &mut Writer) -> u64 {
    (0u64..).find(|number| writer.try_send(&number.to_le_bytes()).is_err()).unwrap()
}

fn short_sends_keep_every_byte_in_order(rig: Rig) {
    let [a, b] = ["a", "b"].map(|name| rig.builder(name).socket_buffer(4096).bind().unwrap());
    let _relay = relayed(&a, &b, Mode::Throttle);
    let (mut writer, mut reader) = lane(&a, &b, 1, 1 << 19);
    thread::scope(|scope| {
        scope.spawn(|| {
            send_all(&mut writer, 0..12, 256 << 10);
            send_all(&mut writer, 0..300, 16);
        });
        expect_all(&mut reader, 0..12, 256 << 10);
        expect_all(&mut reader, 0..300, 16);
    });
    assert_eq!(a.counters().connects, 1);
}

fn running_out_of_receive_buffers_loses_nothing_and_does_not_spin(rig: Rig) {
    const CAPACITY: usize = 1 << 20;
    let (b, meter) = Meter::bind(rig.builder("b").receive_buffers(1));
    let (address, start) = (b.local_addr(), Barrier::new(8));
    let names: Vec<_> = (0..8).map(|index| format!("sender {index}")).collect();
    let mut readers: Vec<_> = names.iter().map(|name| reader(&b, name, 1, CAPACITY)).collect();
    thread::scope(|scope| {
        for name in &names {
            scope.spawn(|| {
                let sender = rig.bind(name);
                let mut writer = writer(&sender, "b", 1, CAPACITY);
                sender.connect("b", address).unwrap();
                connected(&sender);
                start.wait();
                send_all(&mut writer, 0..100, 100_000);
                sender.flush("b", LONG_WAIT).unwrap();
                assert_eq!(sender.counters().disconnects, 0);
            });
        }
        // The consumer is paused until every lane is about full.
        eventually(|| readers.iter().all(|reader| reader.backlog() > CAPACITY - 200_000));
        meter.recv().unwrap().expect_rest();
        readers.iter_mut().for_each(|reader| expect_all(reader, 0..100, 100_000));
    });
    assert!(b.counters().receive_stalls > 0);
    assert_eq!(b.counters().connects, 8);
}

fn resets_at_any_byte_lose_and_double_nothing(rig: Rig) {
    let (a, b) = (rig.bind("a"), rig.bind("b"));
    let _relay = relayed(&a, &b, Mode::ResetWithin(60_000));
    let (mut there, mut arrived) = lane(&a, &b, 1, 1 << 14);
    let (mut back, mut returned) = (writer(&b, "a", 1, 1024), reader(&a, "b", 1, 1024));
    thread::scope(|scope| {
        scope.spawn(|| stream(&mut there, &mut arrived, 0..100, 20_000));
        stream(&mut back, &mut returned, 0..3000, 40);
    });
    let counters = a.counters();
    assert!(counters.connects > 10 && counters.violations + counters.restarts == 0, "{counters:?}");
}

fn a_stopped_consumer_keeps_its_connection_and_holds_up_no_other_lane(rig: Rig) {
    const TIMEOUT: Duration = Duration::from_millis(400);
    let (a, b) = rig.pair_with(|builder| builder.silence_timeout(TIMEOUT));
    let ((mut stalled, mut stopped), (mut writer, mut reader)) =
        (lane(&a, &b, 1, 4096), lane(&a, &b, 2, 4096));
    let sent = fill(&mut stalled);
    assert_eq!(stalled.send_timeout(b"more", 10 * TIMEOUT), Err(SendError::TimedOut));
    assert_eq!(b.counters().bytes_received, 4096);
    stream(&mut writer, &mut reader, 0..200, 1000);
    (0..sent).for_each(|number| assert_eq!(*stopped.recv().unwrap(), number.to_le_bytes()));
    assert_eq!((a.counters().disconnects, b.counters().disconnects), (0, 0));
}

fn a_sender_out_of_credit_resumes_when_the_receiver_restarts(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, _unread) = lane(&a, &b, 1, 4096);
    fill(&mut writer);
    a.flush("b", LONG_WAIT).unwrap();
    let address = b.local_addr();
    drop(b);
    let b = rig.builder("b").listen(address).bind().unwrap();
    stream(&mut writer, &mut reader(&b, "a", 1, 4096), 0..100, 1000);
}

fn a_sender_out_of_credit_resumes_when_its_grant_is_lost(rig: Rig) {
    let [a, b] =
        ["a", "b"].map(|it| rig.builder(it).silence_timeout(100 * LONG_WAIT).bind().unwrap());
    let relay = relayed(&a, &b, Mode::Forward);
    let (mut writer, mut reader) = lane(&a, &b, 1, 4096);
    let sent = fill(&mut writer);
    a.flush("b", LONG_WAIT).unwrap();
    relay.set(Mode::LoseAnswers);
    (0..sent).for_each(|_| drop(reader.recv().unwrap()));
    eventually(|| relay.lost() > 0);
    assert_eq!(writer.try_send(b"more"), Err(SendError::Full));
    relay.reset();
    stream(&mut writer, &mut reader, 0..100, 1000);
}

fn a_dead_or_mute_peer_holds_up_no_other(rig: Rig) {
    let a = rig.builder("a").transfer_limit(1).bind().unwrap();
    let [b, dead, frozen] = ["b", "dead", "frozen"].map(|name| rig.bind(name));
    let (mute, relay) =
        (TcpListener::bind((rig.ip, 0)).unwrap(), Relay::to(frozen.local_addr(), Mode::Forward));
    let addresses = [b.local_addr(), dead.local_addr(), relay.address, mute.local_addr().unwrap()];
    for (name, address) in ["b", "dead", "frozen", "mute"].into_iter().zip(addresses) {
        a.connect(name, address).unwrap();
    }
    let mut stuck = ["dead", "frozen", "mute"].map(|name| writer(&a, name, 1, 1 << 18));
    let mut readers = [&dead, &frozen].map(|peer| reader(peer, "a", 1, 1 << 18));
    stuck.iter_mut().zip(&mut readers).for_each(|(writer, reader)| stream(writer, reader, 0..1, 8));
    drop(dead);
    relay.set(Mode::Pause);
    stuck.iter_mut().for_each(|writer| _ = fill(writer));
    let (mut writer, mut reader) = lane(&a, &b, 1, 1 << 18);
    stream(&mut writer, &mut reader, 0..200, 50_000);
}

fn a_large_message_does_not_starve_small_ones(rig: Rig) {
    let (a, b) = (rig.bind("a"), rig.bind("b"));
    let ((mut large, mut slow), (mut small, mut quick)) =
        (lane(&a, &b, 1, 1 << 24), lane(&a, &b, 2, 4096));
    large.send(&vec![1; 8_000_000]).unwrap();
    small.send(b"small").unwrap();
    // Every connection dies well before the large message is through.
    let relay = relayed(&a, &b, Mode::ResetWithin(400_000));
    assert_eq!(*quick.recv().unwrap(), *b"small");
    assert!(b.counters().bytes_received < 4_000_000);
    relay.reset();
    assert_eq!(slow.recv().unwrap().len(), 8_000_000);
}

fn heartbeats_find_a_silent_peer(rig: Rig) {
    let (a, b) = (
        rig.builder("a").silence_timeout(Duration::from_millis(300)).bind().unwrap(),
        rig.bind("b"),
    );
    let relay = relayed(&a, &b, Mode::Forward);
    let (mut writer, mut reader) = lane(&a, &b, 1, 4096);
    stream(&mut writer, &mut reader, 0..10, 100);
    relay.set(Mode::Pause);
    send_all(&mut writer, 10..20, 100);
    assert_eq!(disconnected(&a), Disconnect::Silent);
    relay.set(Mode::Forward);
    expect_all(&mut reader, 10..20, 100);
}
