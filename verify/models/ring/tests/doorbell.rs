//! Models of the doorbell. No sleep here has a time-out, so a lost wake-up is a deadlock.

use std::{future::poll_fn, pin::pin, sync::Arc, time::Duration};

use loom::{
    future::block_on,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};
use loom_rig::model;
use loom_ring::{Doorbell, Interest, Look, Wait, lane, with_membarrier};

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

/// The first wait runs the heavy barrier. Later ones rely on the writer's fences, until its credit
/// runs out and they need the barrier again.
#[test]
fn a_task_that_skips_the_heavy_barrier_is_still_woken() {
    model(2, || {
        let doorbell = with_membarrier(Doorbell::new);
        let lane = lane::Builder::new(256).reader_doorbell(doorbell.clone());
        let (mut writer, reader) = lane.build().unwrap();
        let meter = reader.meter();
        let writing = thread::spawn(move || {
            (0..3).for_each(|_| writer.reserve(0).unwrap().commit());
            writer
        });
        for bytes in [8, 16, 24] {
            let poll = |_| (meter.backlog() >= bytes).then_some(());
            block_on(doorbell.wait_until_async(Interest::DATA, poll));
        }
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
