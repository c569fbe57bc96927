//! Models of the tap and the feed, each against the lane's own other end. No wait here has a
//! time-out, so a lost wake-up is a deadlock.

use std::{
    sync::Arc,
    task::{Wake, Waker},
};

use loom::{sync::Notify, thread};
use loom_ring::{
    Doorbell, Gone, Interest, Look, Wait,
    lane::{
        Builder, MIN_CAPACITY, RecvError, SendError,
        mirror::{Feed, Tap},
    },
};

/// Stands for the eventfd that wakes a network thread.
struct Alarm(Notify);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

/// A transport's thread, which sleeps as the one in `eyewall-net` does.
struct Transport {
    doorbell: Doorbell,
    alarm: Arc<Alarm>,
}

impl Transport {
    fn wait_until(&self, mut done: impl FnMut(Look) -> bool) {
        let waker = Waker::from(self.alarm.clone());
        while !done(Look::Batches) {
            self.doorbell.register(Interest::DATA | Interest::SPACE, Look::Everything, &waker);
            if done(Look::Everything) {
                return;
            }
            self.alarm.0.wait();
        }
    }
}

fn model(preemptions: usize, body: fn(Builder, Transport)) {
    loom_rig::model(preemptions, move || {
        let transport =
            Transport { doorbell: Doorbell::new(), alarm: Arc::new(Alarm(Notify::new())) };
        body(Builder::new(MIN_CAPACITY).wait(Wait::Sleep), transport);
    });
}

/// A record of half the lane.
fn record(byte: u8) -> Vec<u8> {
    [&24u64.to_le_bytes()[..], &[byte; 24]].concat()
}

#[test]
fn a_tap_sees_each_commit_and_its_release_lets_the_writer_wrap() {
    model(2, |lane, transport| {
        let (mut writer, mut tap) = Tap::new(lane, &transport.doorbell).unwrap();
        let writing = thread::spawn(move || {
            for byte in 0..3 {
                let mut slot = writer.reserve(24).unwrap();
                slot.fill(byte);
                slot.commit();
            }
            writer
        });
        for (byte, position) in [(0, 0), (1, 32), (2, 64)] {
            transport.wait_until(|look| tap.follow(look).is_none() && tap.written() > position);
            assert_eq!(tap.bytes(position, 32), record(byte));
            tap.release(32).unwrap();
        }
        writing.join().unwrap();
    });
}

/// The transport requests fences when it first waits, and the writer may withdraw that request.
#[test]
fn a_transport_that_is_granted_membarrier_is_woken_by_each_commit() {
    loom_ring::with_membarrier(|| {
        model(2, |lane, transport| {
            let (mut writer, mut tap) = Tap::new(lane, &transport.doorbell).unwrap();
            let writing = thread::spawn(move || {
                (0..2).for_each(|_| writer.reserve(0).unwrap().commit());
                writer
            });
            for position in [0, 8] {
                transport.wait_until(|look| tap.follow(look).is_none() && tap.written() > position);
            }
            writing.join().unwrap();
        });
    });
}

#[test]
fn a_tap_that_sees_the_writer_leave_has_seen_its_last_commit() {
    model(3, |lane, transport| {
        let (mut writer, mut tap) = Tap::new(lane, &transport.doorbell).unwrap();
        let writing = thread::spawn(move || writer.reserve(0).unwrap().commit());
        transport.wait_until(|look| tap.follow(look) == Some(Gone::Closed));
        assert_eq!(tap.bytes(0, usize::MAX), [0; 8]);
        writing.join().unwrap();
    });
}

#[test]
fn dropping_a_tap_ends_the_writers_wait() {
    model(3, |lane, transport| {
        let (mut writer, tap) = Tap::new(lane, &transport.doorbell).unwrap();
        (0..2).for_each(|_| writer.send(&[0; 24]).unwrap());
        let leaving = thread::spawn(move || drop(tap));
        assert_eq!(writer.send(&[]), Err(SendError::Gone(Gone::Died)));
        leaving.join().unwrap();
    });
}

#[test]
fn a_feed_publishes_whole_records_and_overwrites_only_what_is_read() {
    model(2, |lane, transport| {
        let (mut feed, mut reader) = Feed::new(lane, &transport.doorbell).unwrap();
        feed.write(&[record(0), record(1)].concat()[..45]).unwrap();
        let reading = thread::spawn(move || {
            (0..3).for_each(|byte| assert_eq!(*reader.recv().unwrap(), [byte; 24]));
            reader
        });
        feed.write(&record(1)[13..]).unwrap();
        transport.wait_until(|look| feed.follow(look).is_none() && feed.limit() >= 96);
        feed.write(&record(2)).unwrap();
        reading.join().unwrap();
    });
}

#[test]
fn a_restarted_feed_pads_its_way_to_the_new_stream_and_then_closes() {
    model(2, |lane, transport| {
        let (mut feed, mut reader) = Feed::new(lane, &transport.doorbell).unwrap();
        feed.write(&[record(0), record(9)].concat()[..50]).unwrap();
        let reading = thread::spawn(move || {
            (0..2).for_each(|byte| assert_eq!(*reader.recv().unwrap(), [byte; 24]));
            assert_eq!(reader.recv().unwrap_err(), RecvError::Gone(Gone::Closed));
        });
        feed.restart(0).unwrap();
        transport.wait_until(|look| feed.follow(look).is_none() && feed.limit() >= 32);
        feed.write(&record(1)).unwrap();
        feed.close(Gone::Closed);
        reading.join().unwrap();
    });
}
