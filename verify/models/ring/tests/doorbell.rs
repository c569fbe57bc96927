//! Models of the doorbell. No sleep here has a time-out, so a lost wake-up is a deadlock.

use std::sync::Arc;

use loom::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};
use loom_ring::{Doorbell, Interest, Look, Wait, lane};

#[test]
fn a_ring_reaches_every_sleeper() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(|| {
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
