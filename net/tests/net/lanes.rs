//! Opening, using and ending lanes.

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Wake},
    thread,
    time::Duration,
};

use eyewall_net::{
    Doorbell, Error, Event, Gone, Interest, Wait,
    lane::{self, RecvError, SendError},
};

use crate::rig::*;

on_both_drivers! {
    messages_of_all_sizes_cross_in_both_directions,
    either_end_may_be_opened_first,
    a_commit_that_is_never_flushed_arrives,
    a_rare_commit_arrives_beside_a_busy_lane,
    room_freed_in_mid_batch_reaches_the_writer,
    a_dropped_writer_delivers_and_then_frees_both_sides,
    a_dropped_reader_turns_the_writer_away,
    a_writers_panic_reaches_the_reader,
    thousands_of_lanes_share_one_connection,
    different_capacities_end_the_lane_and_say_so,
    a_readers_max_message_holds,
    lanes_can_be_waited_on_together,
    lanes_work_from_async_code,
    a_forgotten_slot_sends_nothing_and_a_forgotten_message_comes_again,
}

fn commit(writer: &mut lane::Writer, bytes: &[u8]) {
    let mut slot = writer.reserve_timeout(bytes.len(), LONG_WAIT).unwrap();
    slot.copy_from_slice(bytes);
    slot.commit();
}

fn messages_of_all_sizes_cross_in_both_directions(rig: Rig) {
    let (a, b) = (rig.bind("a"), rig.bind("b"));
    b.connect("a", a.local_addr()).unwrap();
    assert_eq!((connected(&a), connected(&b), a.driver()), ("b".into(), "a".into(), rig.driver));
    let (mut there, mut arrived) = lane(&a, &b, 1, 1 << 18);
    let (mut back, mut returned) = (writer(&b, "a", 1, 4096), reader(&a, "b", 1, 4096));
    thread::scope(|scope| {
        scope.spawn(|| stream(&mut there, &mut arrived, 0..200, 1 << 19));
        stream(&mut back, &mut returned, 0..300, 6000);
    });
}

fn either_end_may_be_opened_first(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut early_writer, mut early_reader) = (writer(&a, "b", 1, 4096), reader(&b, "a", 2, 4096));
    early_writer.send(b"one").unwrap();
    // Once this has crossed, so have the other lanes' announcements.
    let (mut marker, mut marked) = lane(&a, &b, 3, 4096);
    stream(&mut marker, &mut marked, 0..1, 8);
    assert_eq!(*reader(&b, "a", 1, 4096).recv().unwrap(), *b"one");
    writer(&a, "b", 2, 4096).send(b"two").unwrap();
    assert_eq!(*early_reader.recv().unwrap(), *b"two");
}

fn a_commit_that_is_never_flushed_arrives(rig: Rig) {
    // No heartbeat comes to the rescue.
    let (a, b) = rig.pair_with(|it| it.silence_timeout(100 * LONG_WAIT));
    let (mut writer, mut reader) = lane(&a, &b, 1, 1 << 16);
    // The pauses catch the engine spinning, napping and asleep.
    for pause in (0..1000).step_by(5) {
        thread::sleep(Duration::from_micros(pause));
        commit(&mut writer, &pause.to_le_bytes());
        assert_eq!(*reader.recv_timeout(LONG_WAIT).unwrap(), pause.to_le_bytes());
    }
}

fn a_rare_commit_arrives_beside_a_busy_lane(rig: Rig) {
    let (a, b) = rig.pair();
    let ((mut busy, mut drain), (mut rare, mut watch)) =
        (lane(&a, &b, 1, 1 << 20), lane(&a, &b, 2, 4096));
    thread::scope(|scope| {
        scope.spawn(move || while busy.send(&[0; 30_000]).is_ok() {});
        for number in 0..20 {
            commit(&mut rare, &[number]);
            while watch.try_recv().map(|it| assert_eq!(*it, [number])).is_err() {
                drain.recv_timeout(LONG_WAIT).unwrap();
            }
        }
        drop(drain);
    });
}

fn room_freed_in_mid_batch_reaches_the_writer(rig: Rig) {
    let (a, b) = rig.pair_with(|it| it.silence_timeout(100 * LONG_WAIT));
    let (mut writer, mut reader) = lane(&a, &b, 1, 4096);
    while writer.try_send(&[0; 8]).is_ok() {}
    for _ in 0..20 {
        reader.recv().unwrap();
        writer.send_timeout(&[0; 8], LONG_WAIT).unwrap();
        assert_eq!(writer.try_send(&[0; 8]), Err(SendError::Full));
    }
}

fn a_dropped_writer_delivers_and_then_frees_both_sides(rig: Rig) {
    let (a, b) = rig.pair();
    // The second round uses the id again.
    for round in 0..2 {
        let (mut writer, mut reader) = lane(&a, &b, 7, 4096);
        assert!(matches!(a.writer("b", 7, lane::Builder::new(64)), Err(Error::LaneInUse { .. })));
        commit(&mut writer, &[round]);
        drop(writer);
        assert_eq!(*reader.recv().unwrap(), [round]);
        assert_eq!(reader.recv().unwrap_err(), RecvError::Gone(Gone::Closed));
        eventually(|| a.counters().lanes + b.counters().lanes == 0);
    }
    a.flush("b", LONG_WAIT).unwrap();
}

fn a_dropped_reader_turns_the_writer_away(rig: Rig) {
    let (a, b) = rig.pair();
    drop(reader(&b, "a", 1, 4096));
    let mut writer = writer(&a, "b", 1, 4096);
    let refused = std::iter::repeat_with(|| writer.send(b"anybody?")).find_map(Result::err);
    assert_eq!(refused, Some(SendError::Gone(Gone::Closed)));
    eventually(|| a.counters().lanes + b.counters().lanes == 0);
}

fn a_writers_panic_reaches_the_reader(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, mut reader) = lane(&a, &b, 1, 4096);
    let panicking = thread::spawn(move || {
        commit(&mut writer, b"last words");
        std::panic::resume_unwind(Box::new(()));
    });
    assert!(panicking.join().is_err());
    assert_eq!(*reader.recv().unwrap(), *b"last words");
    assert_eq!(reader.recv().unwrap_err(), RecvError::Gone(Gone::Panicked));
}

fn thousands_of_lanes_share_one_connection(rig: Rig) {
    let (a, b) = rig.pair();
    let ids = (0..3000).map(|id: u64| id.wrapping_mul(0x9e37_79b9_7f4a_7c15)).chain([u64::MAX]);
    let mut lanes: Vec<_> = ids.map(|id| (id, lane(&a, &b, id, 4096))).collect();
    lanes.iter_mut().for_each(|(id, (writer, _))| commit(writer, &message(*id, 2000)));
    for (id, (_, reader)) in &mut lanes {
        assert_eq!(*reader.recv().unwrap(), message(*id, 2000));
    }
    drop(lanes);
    eventually(|| a.counters().lanes + b.counters().lanes == 0);
    assert_eq!(a.counters().connects, 1);
}

fn different_capacities_end_the_lane_and_say_so(rig: Rig) {
    let (a, b) = rig.pair();
    let (writer, mut reader) = (writer(&a, "b", 1, 4096), reader(&b, "a", 1, 8192));
    let capacities = |event| match event {
        Event::Mismatched { lane: 1, ours, theirs, .. } => Some((ours, theirs)),
        _ => None,
    };
    assert_eq!((event(&a, capacities), event(&b, capacities)), ((4096, 8192), (8192, 4096)));
    assert_eq!(reader.recv().unwrap_err(), RecvError::Gone(Gone::Died));
    assert_eq!(writer.check_reader(), Err(SendError::Gone(Gone::Died)));
}

fn a_readers_max_message_holds(rig: Rig) {
    let (a, b) = rig.pair();
    let mut writer = writer(&a, "b", 1, 4096);
    let mut reader = b.reader("a", 1, lane::Builder::new(4096).max_message(10_000)).unwrap();
    thread::spawn(move || [10_001, 10_000].map(|len| writer.send(&vec![7; len]).unwrap()));
    assert_eq!(reader.recv().unwrap_err(), RecvError::TooLarge { len: 10_001, limit: 10_000 });
    assert_eq!(*reader.recv().unwrap(), [7; 10_000]);
}

fn lanes_can_be_waited_on_together(rig: Rig) {
    let (a, b) = rig.pair();
    let doorbell = Doorbell::new();
    let shared = lane::Builder::new(4096).reader_doorbell(doorbell.clone());
    let mut readers = [0, 1, 2].map(|id| b.reader("a", id, shared.clone()).unwrap());
    let mut writers = [0, 1, 2].map(|id| writer(&a, "b", id, 4096));
    for chosen in [2, 0, 1] {
        commit(&mut writers[chosen], b"here");
        let ready = |look| readers.iter_mut().position(|reader| reader.ready(look).unwrap());
        assert_eq!(doorbell.wait_until(Wait::Sleep, Interest::DATA, None, ready), Some(chosen));
        assert_eq!(*readers[chosen].take().unwrap(), *b"here");
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, mut future) = (Arc::new(Unpark(thread::current())).into(), pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => thread::park(),
        }
    }
}

fn lanes_work_from_async_code(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, mut reader) = lane(&a, &b, 1, 4096);
    thread::spawn(move || {
        (0..100).for_each(|it| block_on(writer.send_async(&message(it, 9000))).unwrap())
    });
    (0..100).for_each(|it| assert_eq!(*block_on(reader.recv_async()).unwrap(), message(it, 9000)));
}

#[allow(clippy::forget_non_drop, reason = "it must stay so if the guard gains a destructor")]
fn a_forgotten_slot_sends_nothing_and_a_forgotten_message_comes_again(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, mut reader) = lane(&a, &b, 1, 256);
    for number in 0..50 {
        std::mem::forget(writer.reserve_timeout(100, LONG_WAIT).unwrap());
        send_all(&mut writer, number..number + 1, 100);
        std::mem::forget(reader.recv_timeout(LONG_WAIT).unwrap());
        expect_all(&mut reader, number..number + 1, 100);
    }

    // Guards outlast both endpoints.
    send_all(&mut writer, 0..1, 100);
    let (held, mut slot) = (reader.recv_timeout(LONG_WAIT).unwrap(), writer.reserve(8).unwrap());
    drop((a, b));
    slot.fill(1);
    slot.publish();
    assert_eq!(*held, message(0, 100));
}
