//! The lane's promises, one at a time.

use std::{
    pin::pin,
    task::{Context, Waker},
    thread,
    time::Duration,
};

use eyewall_ring::{
    Doorbell, Gone, Look, Wait,
    lane::{
        Builder, CapacityError, Outgoing, Reader, RecvError, SendError, Writer,
        mirror::{Feed, Tap},
    },
};

const TIMEOUT: Duration = Duration::from_secs(30);

fn lane(capacity: usize) -> (Writer, Reader) {
    Builder::new(capacity).build().unwrap()
}

fn bytes(len: usize, salt: u8) -> Vec<u8> {
    (0..len).map(|index| (index % 251) as u8 ^ salt).collect()
}

#[test]
fn a_capacity_is_a_power_of_two_within_limits() {
    for capacity in [0, 32, 65, 1 << 31, usize::MAX] {
        assert_eq!(Builder::new(capacity).build().unwrap_err(), CapacityError::Invalid(capacity));
    }
    assert_eq!(lane(1 << 30).0.max_in_place(), (1 << 29) - 8);
}

#[test]
fn every_length_crosses_threads_aligned_under_every_wait() {
    for wait in [Wait::Spin, Wait::Yield, Wait::Sleep, Wait::Adaptive] {
        // A spinning pair that shares a core moves one lap in each time slice.
        let capacity = if wait == Wait::Spin { 4096 } else { 256 };
        let (mut writer, mut reader) = Builder::new(capacity).wait(wait).build().unwrap();
        let lengths = (0..200).chain([2040, 2041, 10_000]);
        thread::scope(|scope| {
            let sent = lengths.clone();
            scope.spawn(move || sent.for_each(|len| writer.send(&bytes(len, len as u8)).unwrap()));
            for len in lengths {
                let message = reader.recv_timeout(TIMEOUT).unwrap();
                assert_eq!(*message, bytes(len, len as u8));
                assert!(len == 0 || message.as_ptr().addr().is_multiple_of(8));
            }
        });
    }
}

#[test]
fn limits_are_refused_just_past_and_met_just_under() {
    let (mut writer, mut reader) = Builder::new(64).max_message(32).build().unwrap();
    for len in [25, usize::MAX] {
        assert_eq!(writer.reserve(len).unwrap_err(), SendError::TooLarge { len, limit: 24 });
    }
    assert_eq!(writer.send(&[0; 33]), Err(SendError::TooLarge { len: 33, limit: 32 }));
    thread::spawn(move || writer.send(&[1; 32]).unwrap());
    assert_eq!(*reader.recv_timeout(TIMEOUT).unwrap(), [1; 32]);
}

#[test]
fn the_longest_message_is_64_mib_unless_that_is_changed() {
    let ((mut writer, mut reader), limit) = (lane(1 << 20), 64 << 20);
    let bytes = vec![7; limit + 1];
    assert_eq!(writer.send(&bytes), Err(SendError::TooLarge { len: limit + 1, limit }));
    thread::scope(|scope| {
        scope.spawn(|| writer.send_timeout(&bytes[..limit], TIMEOUT).unwrap());
        assert!(*reader.recv_timeout(TIMEOUT).unwrap() == bytes[..limit]);
    });
}

#[test]
fn a_full_or_empty_lane_refuses_or_times_out() {
    let (mut writer, mut reader) = lane(64);
    let moment = Duration::from_millis(1);
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::Empty);
    assert_eq!(reader.recv_timeout(moment).unwrap_err(), RecvError::TimedOut);
    (0..2).for_each(|n| writer.try_send(&[n; 24]).unwrap());
    assert_eq!((writer.backlog(), reader.backlog(), writer.is_drained()), (64, 64, Ok(false)));
    assert_eq!(writer.try_send(&[]), Err(SendError::Full));
    assert_eq!(writer.reserve_timeout(0, moment).unwrap_err(), SendError::TimedOut);
    (0..2).for_each(|n| assert_eq!(*reader.recv_timeout(Duration::MAX).unwrap(), [n; 24]));
    assert_eq!((writer.backlog(), reader.backlog(), writer.is_drained()), (0, 0, Ok(true)));
}

#[test]
fn a_commit_is_hidden_from_a_light_look_but_never_stranded() {
    let (mut writer, mut reader) = lane(4096);
    writer.reserve(3).unwrap().commit();
    assert!(!reader.glance() && !reader.ready(Look::Batches).unwrap());
    assert_eq!(reader.recv_timeout(TIMEOUT).unwrap().len(), 3);
    assert!(!reader.glance());
}

#[test]
fn a_large_message_that_times_out_or_is_cancelled_delivers_nothing() {
    let (mut writer, mut reader) = lane(64);
    assert_eq!(writer.send_timeout(&[1; 100], Duration::ZERO), Err(SendError::TimedOut));
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::Empty);
    let mut context = Context::from_waker(Waker::noop());
    assert!(pin!(writer.send_async(&[2; 100])).poll(&mut context).is_pending());
    assert!(pin!(reader.recv_async()).poll(&mut context).is_pending());
    assert!(reader.is_assembling());
    writer.send(b"next").unwrap();
    assert_eq!(*reader.try_recv().unwrap(), *b"next");
    assert!(!reader.is_assembling());
}

#[test]
fn large_messages_that_interrupt_each_other_are_never_spliced() {
    let (mut writer, mut reader) = lane(64);
    let texts = [bytes(100, 1), bytes(100, 2)];
    let mut outgoing = [0, 1].map(|n| Outgoing::new(n, &texts[n as usize]));
    for message in &mut outgoing {
        assert!(!writer.advance(message, Look::Everything).unwrap());
        assert!(!reader.ready(Look::Everything).unwrap());
    }
    for (n, message) in outgoing.iter_mut().enumerate() {
        while !writer.advance(message, Look::Everything).unwrap() {
            assert!(!reader.ready(Look::Everything).unwrap());
        }
        let received = reader.try_recv().unwrap();
        assert_eq!((received.tag(), &*received), (n as u32, &texts[n][..]));
    }
    assert!(writer.advance(&mut outgoing[0], Look::Everything).unwrap());
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::Empty);
}

#[test]
fn a_deferred_large_message_waits_in_the_lane() {
    let (mut writer, mut reader) = lane(256);
    writer.send(b"small").and(writer.send(&[3; 130])).unwrap();
    reader.defer_large(true);
    assert_eq!(*reader.try_recv().unwrap(), *b"small");
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::Empty);
    reader.defer_large(false);
    assert_eq!(*reader.try_recv().unwrap(), [3; 130]);
}

#[test]
fn async_ends_wake_each_other() {
    let (mut writer, mut reader) = lane(64);
    thread::spawn(move || {
        pollster::block_on(async {
            for len in 0..100 {
                writer.send_async(&bytes(len, 0)).await.unwrap();
                writer.reserve_async(0).await.unwrap().commit();
            }
        });
    });
    for len in (0..100).flat_map(|len| [len, 0]) {
        assert_eq!(*pollster::block_on(reader.recv_async()).unwrap(), bytes(len, 0));
    }
    assert_eq!(pollster::block_on(reader.recv_async()).unwrap_err(), RecvError::Gone(Gone::Closed));
}

#[test]
fn a_writer_that_panics_delivers_what_it_committed_and_not_what_it_held() {
    let (mut writer, mut reader) = lane(4096);
    let writing = thread::spawn(move || {
        writer.reserve(1).unwrap().commit();
        let _half_written = writer.reserve(2).unwrap();
        panic!("a panic that the test asks for");
    });
    assert_eq!(reader.recv_timeout(TIMEOUT).unwrap().len(), 1);
    for _ in 0..2 {
        assert_eq!(reader.recv_timeout(TIMEOUT).unwrap_err(), RecvError::Gone(Gone::Panicked));
    }
    assert!(writing.join().is_err());
}

#[test]
fn a_reader_that_closes_or_panics_ends_the_writers_wait_and_says_which() {
    for why in [Gone::Closed, Gone::Panicked] {
        let (mut writer, mut reader) = lane(64);
        let reading = thread::spawn(move || {
            let _held = reader.recv().unwrap();
            assert!(why == Gone::Closed, "a panic that the test asks for");
        });
        let failure = (0..).find_map(|_| writer.send_timeout(&[0; 24], TIMEOUT).err());
        assert_eq!(failure, Some(SendError::Gone(why)));
        assert_eq!(reading.join().is_ok(), why == Gone::Closed);
    }
}

#[test]
fn part_of_a_large_message_goes_with_its_writer() {
    let (mut writer, mut reader) = lane(64);
    assert!(!writer.advance(&mut Outgoing::new(0, &[1; 100]), Look::Everything).unwrap());
    drop(writer);
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::Gone(Gone::Closed));
    assert!(!reader.is_assembling());
}

#[test]
fn a_meter_shows_the_fill_to_another_thread_and_outlives_the_lane() {
    let (mut writer, mut reader) = lane(4096);
    let meter = reader.meter();
    (0..3).for_each(|_| writer.reserve(8).unwrap().commit());
    drop(reader.try_recv().unwrap());
    assert_eq!(thread::scope(|scope| scope.spawn(|| meter.backlog()).join().unwrap()), 32);
    drop((writer, reader));
    assert_eq!((meter.backlog(), meter.capacity()), (0, 4096));
}

#[test]
fn padding_after_the_last_message_is_not_waited_for() {
    let (mut writer, mut reader) = lane(64);
    writer.send(&[0; 16]).unwrap();
    writer.send(&[1; 16]).unwrap();
    drop(reader.recv().unwrap());
    let last = reader.recv().unwrap();
    // This does not fit in the rest of the lap, and is then given up.
    drop(writer.try_reserve(16).unwrap());
    assert_eq!(writer.is_drained(), Ok(false));
    drop(last);
    assert_eq!(writer.is_drained(), Ok(true));
    writer.send(&[2; 16]).unwrap();
    assert_eq!(writer.is_drained(), Ok(false));
}

#[test]
fn the_cheapest_calls_keep_to_one_batch_and_one_tag() {
    let (mut writer, mut reader) = lane(256);
    assert!(writer.ready(8, Look::Batches).unwrap());
    for tag in [1, 1, 2, 1] {
        let mut slot = writer.reserve_in_batch(8).unwrap();
        slot.set_tag(tag);
        slot.commit();
    }
    assert!(writer.reserve_in_batch(0).is_none(), "a batch is a quarter of the lane");

    assert!(reader.ready(Look::Everything).unwrap());
    let taken = [1, 1, 1, 2, 1, 1].map(|tag| reader.take_tagged(tag).is_some());
    assert_eq!(taken, [true, true, false, true, true, false]);
}

#[test]
fn a_check_for_readiness_leaves_an_error_to_be_received() {
    let doorbell = Doorbell::new();
    let (mut writer, mut tap) = Tap::new(Builder::new(256), &doorbell).unwrap();
    let (mut feed, mut reader) = Feed::new(Builder::new(256).max_message(129), &doorbell).unwrap();
    assert!(!reader.is_ready(Look::Everything));
    writer.send(&[1; 130]).unwrap();
    tap.follow(Look::Batches);
    feed.write(tap.bytes(0, usize::MAX)).unwrap();
    for _ in 0..2 {
        assert!(reader.is_ready(Look::Everything));
    }
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::TooLarge { len: 130, limit: 129 });
    assert!(!reader.is_ready(Look::Everything));
}

#[test]
fn a_writer_is_ready_once_the_message_that_it_refused_would_fit() {
    let (mut writer, mut reader) = lane(64);
    for _ in 0..4 {
        writer.try_send(&[0; 8]).unwrap();
    }
    assert_eq!(writer.try_send(&[0; 24]), Err(SendError::Full));
    for _ in 0..2 {
        assert!(!writer.is_ready(Look::Everything));
        drop(reader.try_recv().unwrap());
    }
    assert!(writer.is_ready(Look::Everything));
    assert_eq!((writer.position(), writer.read_position()), (64, Ok(32)));
}

#[test]
fn a_reader_tells_whether_a_later_message_follows_and_does_not_count_padding() {
    let (mut writer, mut reader) = lane(64);
    writer.send(&[0; 16]).unwrap();
    assert!(reader.ready(Look::Batches).unwrap());
    assert_eq!(reader.is_followed(), Ok(false));
    writer.reserve(16).unwrap().commit();
    assert_eq!(reader.is_followed(), Ok(true));

    drop(reader.take().unwrap());
    assert!(reader.ready(Look::Everything).unwrap());
    // This pads the rest of the lap.
    let slot = writer.try_reserve(16).unwrap();
    assert_eq!(reader.is_followed(), Ok(false));
    slot.commit();
    assert_eq!(reader.is_followed(), Ok(true));
}
