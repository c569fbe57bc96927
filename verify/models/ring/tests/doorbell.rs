//! Models of the doorbell. No sleep here has a time-out, so a lost wake-up is a deadlock.

use std::{future::poll_fn, pin::pin, sync::Arc, time::Duration};

use loom::{
    future::block_on,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread::{self, JoinHandle},
};
use loom_rig::model;
use loom_ring::{
    Doorbell, Interest, Look, Wait,
    lane::{self, Meter, Reader, Writer},
    with_membarrier,
};

/// All the other models rest on this.
#[test]
#[should_panic(expected = "deadlock")]
fn a_sleep_that_nobody_ends_is_a_deadlock_whatever_its_time_out() {
    loom::model(|| {
        let doorbell = Doorbell::new();
        doorbell
            .sleep(doorbell.arm(Interest::DATA, Look::Everything), Some(Duration::from_nanos(1)));
    });
}

#[test]
fn a_ring_reaches_every_sleeper() {
    model(2, || {
        let (doorbell, flag) = (Doorbell::new(), Arc::new(AtomicBool::new(false)));
        let sleepers = [Interest::DATA, Interest::SPACE].map(|interest| {
            let (doorbell, flag) = (doorbell.clone(), flag.clone());
            let poll = move |_| flag.load(Relaxed).then_some(());
            thread::spawn(move || doorbell.wait_until(Wait::Sleep, interest, None, poll))
        });
        flag.store(true, Relaxed);
        doorbell.ring();
        for sleeper in sleepers {
            assert_eq!(sleeper.join().unwrap(), Some(()));
        }
    });
}

#[test]
fn a_flush_ends_a_nap() {
    loom::model(|| {
        let (mut writer, mut reader) = lane::Builder::new(64).build().unwrap();
        writer.reserve(0).unwrap().commit();
        let flushing = thread::spawn(move || {
            writer.flush();
            writer
        });
        loop {
            let ticket = reader.doorbell().arm(Interest::DATA, Look::Batches);
            if reader.ready(Look::Batches).unwrap() {
                break;
            }
            reader.doorbell().sleep(ticket, None);
        }
        assert!(reader.take().is_some());
        flushing.join().unwrap();
    });
}

#[test]
fn a_batch_that_is_given_back_ends_the_writers_nap() {
    model(3, || {
        let (mut writer, mut reader) = lane::Builder::new(64).build().unwrap();
        while writer.try_send(&[0; 8]).is_ok() {}
        let reading = thread::spawn(move || {
            drop(reader.try_recv().unwrap());
            reader
        });
        loop {
            let ticket = writer.doorbell().arm(Interest::SPACE, Look::Batches);
            if writer.ready(8, Look::Batches).unwrap() {
                break;
            }
            writer.doorbell().sleep(ticket, None);
        }
        reading.join().unwrap();
    });
}

/// Commits `count` empty messages on a new thread, to a lane whose reader waits on `doorbell`.
fn commit_on_a_thread(doorbell: &Doorbell, count: usize) -> (Meter, JoinHandle<(Writer, Reader)>) {
    let lane = lane::Builder::new(256).reader_doorbell(doorbell.clone());
    let (mut writer, reader) = lane.build().unwrap();
    let meter = reader.meter();
    let writing = thread::spawn(move || {
        for _ in 0..count {
            writer.reserve(0).unwrap().commit();
        }
        (writer, reader)
    });
    (meter, writing)
}

fn has_messages(meter: &Meter, count: usize) -> Option<()> {
    (meter.backlog() >= 8 * count).then_some(())
}

fn sleep_for_messages(doorbell: &Doorbell, meter: &Meter, count: usize) {
    doorbell.wait_until(Wait::Sleep, Interest::DATA, None, |_| has_messages(meter, count));
}

/// The first wait runs the heavy fence. Later ones rely on the writer's fences, until the writer
/// withdraws the request and they need the heavy fence again.
#[test]
fn a_task_that_skips_the_heavy_fence_is_still_woken() {
    model(2, || {
        let doorbell = with_membarrier(Doorbell::new);
        let (meter, writing) = commit_on_a_thread(&doorbell, 3);
        for count in 1..=3 {
            block_on(doorbell.wait_until_async(Interest::DATA, |_| has_messages(&meter, count)));
        }
        writing.join().unwrap();
    });
}

#[test]
fn a_thread_that_skips_the_nap_and_the_heavy_fence_is_still_woken() {
    model(2, || {
        let doorbell = with_membarrier(Doorbell::new);
        let (meter, writing) = commit_on_a_thread(&doorbell, 3);
        for count in 1..=3 {
            sleep_for_messages(&doorbell, &meter, count);
        }
        writing.join().unwrap();
    });
}

#[test]
fn a_thread_may_rely_on_the_heavy_fence_that_another_ran() {
    model(2, || {
        let doorbell = with_membarrier(Doorbell::new);
        let (meter, writing) = commit_on_a_thread(&doorbell, 1);
        let other = doorbell.clone();
        let arming = thread::spawn(move || drop(other.arm(Interest::SPACE, Look::Everything)));
        sleep_for_messages(&doorbell, &meter, 1);
        arming.join().unwrap();
        writing.join().unwrap();
    });
}

#[test]
fn a_thread_is_woken_from_another_process_with_no_heavy_fence() {
    model(2, || {
        let [ours, theirs] = with_membarrier(Doorbell::between_processes);
        let (meter, writing) = commit_on_a_thread(&theirs, 2);
        for count in 1..=2 {
            sleep_for_messages(&ours, &meter, count);
        }
        writing.join().unwrap();
    });
}

/// Our request is confirmed and then withdrawn. The one that a third process makes is not ours.
#[test]
fn a_request_that_another_process_made_anew_is_confirmed_anew() {
    model(2, || {
        let [ours, ringers, third] = with_membarrier(Doorbell::between_processes);
        while ours.arm(Interest::SPACE, Look::Everything).time_limit().is_some() {}
        let (meter, writing) = commit_on_a_thread(&ringers, 2);
        let arming = thread::spawn(move || drop(third.arm(Interest::SPACE, Look::Everything)));
        sleep_for_messages(&ours, &meter, 2);
        arming.join().unwrap();
        writing.join().unwrap();
    });
}

#[test]
fn a_cancelled_wait_takes_only_its_own_waker_away() {
    model(5, || {
        let (doorbell, flag) = (Doorbell::new(), Arc::new(AtomicBool::new(false)));
        let ringing = thread::spawn({
            let (doorbell, flag) = (doorbell.clone(), flag.clone());
            move || {
                flag.store(true, Relaxed);
                doorbell.ring();
            }
        });
        let poll = |_| flag.load(Relaxed).then_some(());
        let mut kept = pin!(doorbell.wait_until_async(Interest::DATA, poll));
        block_on(poll_fn(|cx| {
            let outcome = kept.as_mut().poll(cx);
            if outcome.is_pending() {
                let cancelled = pin!(doorbell.wait_until_async(Interest::DATA, |_| None::<()>));
                assert!(cancelled.poll(cx).is_pending());
            }
            outcome
        }));
        ringing.join().unwrap();
    });
}

#[test]
fn a_ring_that_does_not_trust_the_word_also_reaches_a_thread_that_is_about_to_sleep() {
    model(2, || {
        let (doorbell, flag) = (Doorbell::new(), Arc::new(AtomicBool::new(false)));
        let ringing = thread::spawn({
            let (doorbell, flag) = (doorbell.clone(), flag.clone());
            move || {
                flag.store(true, Relaxed);
                doorbell.ring_regardless();
            }
        });
        let poll = |_| flag.load(Relaxed).then_some(());
        assert_eq!(doorbell.wait_until(Wait::Sleep, Interest::DATA, None, poll), Some(()));
        ringing.join().unwrap();
    });
}
