//! Safe code that misbehaves: it forgets guards, panics in callbacks, and uses odd types.

use std::{
    cell::Cell,
    mem::forget,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    ptr,
    rc::Rc,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, RawWaker, RawWakerVTable, Waker},
    thread,
};

use eyewall_ring::{
    Doorbell, Interest, Look, Wait, channel,
    disruptor::{Builder, Graph, Producers, RecvError, ReserveError},
    lane,
};

use crate::rig::*;

#[track_caller]
fn panics(work: impl FnOnce()) {
    assert!(catch_unwind(AssertUnwindSafe(work)).is_err());
}

fn on_purpose<T>() -> T {
    resume_unwind(Box::new("on purpose"))
}

/// Forgets a value that owns memory, in a way that a leak checker accepts.
fn abandon<T>(value: T) {
    static ABANDONED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    ABANDONED.lock().unwrap().push(Box::into_raw(Box::new(value)).addr());
}

#[test]
#[allow(clippy::forget_non_drop, reason = "it must stay so if the guard gains a destructor")]
fn a_forgotten_slot_sends_nothing_and_a_forgotten_batch_comes_again() {
    fn check<P: Producers>(mut graph: Graph<u64, P>) {
        let mut first = graph.consumer_mut(&[]).unwrap();
        let mut second = graph.consumer(&[first.stage()]).unwrap();
        let (mut producer, _) = graph.start().unwrap();
        for number in 0..10 {
            forget(producer.try_reserve().unwrap());
            forget(producer.try_reserve_batch(2).unwrap());
            send(&mut producer, number).unwrap();
            forget(first.try_recv().unwrap());
            assert_eq!(second.try_recv().unwrap_err(), RecvError::Empty);
            assert_eq!(take_ready(&mut first).0, [number]);
            forget(second.try_recv().unwrap());
            assert_eq!(producer.try_reserve_batch(4).unwrap_err(), ReserveError::Full);
            assert_eq!(take_ready(&mut second).0, [number]);
        }
    }
    check(single(4));
    check(multi(4));
}

#[test]
fn a_forgotten_stage_is_never_lapped() {
    let (mut producer, ring) = {
        let mut graph = single(2);
        abandon(graph.consumer(&[]).unwrap());
        graph.start().unwrap()
    };
    let mut reader = ring.reader().unwrap();
    producer.try_reserve_batch(2).unwrap().publish();
    assert_eq!(take_ready(&mut reader).0.len(), 2);
    assert_eq!(producer.try_reserve().unwrap_err(), ReserveError::Full);
}

#[test]
fn a_forgotten_future_takes_nothing() {
    let mut context = Context::from_waker(Waker::noop());
    let (mut sender, mut receiver) = channel::bounded::<Box<u8>>(1).unwrap();
    let mut receiving = Box::pin(receiver.recv_async());
    assert!(receiving.as_mut().poll(&mut context).is_pending());
    abandon(receiving);
    sender.try_send(1.into()).unwrap();
    let mut sending = Box::pin(sender.send_async(2.into()));
    assert!(sending.as_mut().poll(&mut context).is_pending());
    abandon(sending);
    assert_eq!((receiver.try_recv(), receiver.try_recv()), (Ok(1.into()), Err(RecvError::Empty)));
}

#[test]
#[allow(clippy::forget_non_drop, reason = "it must stay so if the guard gains a destructor")]
fn a_lanes_forgotten_slot_sends_nothing_and_its_forgotten_message_comes_again() {
    let (mut writer, mut reader) = lane::Builder::new(256).build().unwrap();
    // The longer ones come in fragments.
    for len in 0..=130 {
        let bytes = vec![len as u8; len];
        forget(writer.try_reserve(len / 2).unwrap());
        let mut outgoing = lane::Outgoing::new(0, &bytes);
        while !writer.advance(&mut outgoing, Look::Everything).unwrap() {
            assert_eq!(reader.ready(Look::Everything), Ok(false));
        }
        forget(reader.try_recv().unwrap());
        assert_eq!(writer.is_drained(), Ok(false));
        assert_eq!(*reader.try_recv().unwrap(), bytes);
        assert_eq!(reader.try_recv().unwrap_err(), lane::RecvError::Empty);
    }
}

#[test]
fn a_panic_in_making_or_dropping_an_event_drops_each_of_the_others_once() {
    struct Event(usize, #[expect(dead_code, reason = "it counts the events")] Rc<()>);

    impl Drop for Event {
        fn drop(&mut self) {
            if self.0 == 5 {
                on_purpose()
            }
        }
    }

    for last in [3, 8] {
        let (alive, made) = (Rc::new(()), Cell::new(0));
        let make = || match made.replace(made.get() + 1) {
            number if number < last => Event(number, alive.clone()),
            _ => on_purpose(),
        };
        panics(|| drop(Builder::new(8).multi_producer(make)));
        assert_eq!((made.get(), Rc::strong_count(&alive)), ((last + 1).min(8), 1));
    }
}

#[test]
fn a_handler_that_panics_with_an_event_half_changed_frees_everything_once() {
    in_time(|| {
        let alive = Arc::new(());
        let mut graph = Builder::new(4).single_producer(|| vec![alive.clone()]).unwrap();
        let consumer = graph.consumer_mut(&[]).unwrap();
        let (mut producer, mut ring) = graph.start().unwrap();
        ring.spawn_mut("torn", consumer, |event, _, _| {
            let _taken = std::mem::take(event);
            on_purpose()
        })
        .unwrap();
        producer.reserve().unwrap().publish();
        assert!(ring.join().is_err());
        assert_eq!(Arc::strong_count(&alive), 4);
        drop(producer);
        assert_eq!(Arc::strong_count(&alive), 1);
    });
}

#[test]
fn a_doorbell_outlives_a_panic_in_its_poll_or_in_the_cloning_of_a_waker() {
    static TABLE: RawWakerVTable = RawWakerVTable::new(|_| on_purpose(), drop, drop, drop);

    in_time(|| {
        // SAFETY: none of the functions looks at the pointer.
        let waker = unsafe { Waker::from_raw(RawWaker::new(ptr::null(), &TABLE)) };
        let doorbell = Doorbell::new();
        let builder = lane::Builder::new(64).wait(Wait::Sleep).reader_doorbell(doorbell.clone());
        let (mut writer, mut reader) = builder.build().unwrap();
        panics(|| {
            _ = doorbell.wait_until::<()>(Wait::Sleep, Interest::DATA, None, |_| on_purpose())
        });
        panics(|| doorbell.register(Interest::DATA, Look::Everything, &waker));
        panics(|| {
            _ = Box::pin(reader.recv_async()).as_mut().poll(&mut Context::from_waker(&waker))
        });
        thread::spawn(move || writer.send(b"later"));
        assert_eq!(*pollster::block_on(reader.recv_async()).unwrap(), *b"later");
    });
}

#[test]
fn values_of_no_size_or_a_large_alignment_are_each_dropped_once() {
    static DROPPED: AtomicUsize = AtomicUsize::new(0);

    #[derive(Default)]
    #[repr(align(4096))]
    struct Odd<T>(T);

    impl<T> Drop for Odd<T> {
        fn drop(&mut self) {
            assert!(ptr::from_ref(self).is_aligned());
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn check<T: Default>() {
        let (mut sender, mut receiver) = channel::bounded(4).unwrap();
        for _ in 0..3 {
            (0..3).for_each(|_| sender.try_send(Odd::<T>::default()).unwrap());
            (0..3).for_each(|_| drop(receiver.try_recv().unwrap()));
        }
        (0..4).for_each(|_| sender.try_send(Odd::default()).unwrap());
        drop((sender, receiver));
        drop(Builder::new(4).single_producer(Odd::<T>::default));
        assert_eq!(DROPPED.swap(0, Ordering::Relaxed), 9 + 4 + 4);
    }
    check::<()>();
    check::<u8>();
}
