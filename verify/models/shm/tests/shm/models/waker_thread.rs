//! Models of the thread that sleeps in a task's place, under a channel's shipped ends. A model ends
//! only when that thread has, so one that cannot be stopped is a deadlock too.

use std::{
    pin::pin,
    task::{Context, Waker},
};

use loom::{future::block_on, thread};
use loom_ring::{lane::MIN_CAPACITY, with_membarrier};

use crate::{Channel, Receiver, Sender};

fn model(preemptions: usize, body: fn(Sender<u64>, Receiver<u64>)) {
    with_membarrier(|| {
        loom_rig::model(preemptions, move || {
            let channel = Channel::many_to_one(1, MIN_CAPACITY);
            let receiver = channel.receiver().unwrap();
            body(channel.sender().unwrap(), receiver);
        });
    });
}

/// Begins a wait for a task that nobody will run again.
fn wait_and_cancel(receiver: &mut Receiver<u64>) {
    let mut nobody = Context::from_waker(Waker::noop());
    assert!(pin!(receiver.recv_async()).poll(&mut nobody).is_pending());
}

#[test]
fn a_task_is_woken_for_each_message() {
    model(1, |mut sender, mut receiver| {
        let sending = thread::spawn(move || {
            (1..=2).for_each(|number| sender.send(&number).unwrap());
            sender
        });
        (1..=2).for_each(|number| assert_eq!(*block_on(receiver.recv_async()).unwrap(), number));
        let _sender = sending.join().unwrap();
    });
}

#[test]
fn a_sleep_that_is_still_on_wakes_the_task_that_waited_last() {
    model(2, |mut sender, mut receiver| {
        wait_and_cancel(&mut receiver);
        let sending = thread::spawn(move || (sender.send(&1).unwrap(), sender));
        assert_eq!(*block_on(receiver.recv_async()).unwrap(), 1);
        let _sender = sending.join().unwrap();
    });
}

#[test]
fn dropping_an_end_stops_its_waker_thread_wherever_that_has_come_to() {
    // There is no sender, because its exit would ring the doorbell too.
    crate::rig::model(4, || {
        wait_and_cancel(&mut Channel::many_to_one(1, MIN_CAPACITY).receiver().unwrap())
    });
}
