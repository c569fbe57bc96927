//! Sleeping threads, and futures.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake, Waker},
    thread,
};

use eyewall_ring::{
    Doorbell, Gone, Interest, Look, Wait, channel,
    disruptor::{Builder, RecvError},
};
use pollster::block_on;

use crate::rig::*;

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

impl Wakes {
    fn poll<F: Future>(self: &Arc<Self>, future: std::pin::Pin<&mut F>) -> Poll<F::Output> {
        future.poll(&mut Context::from_waker(&Waker::from(self.clone())))
    }

    fn count(&self) -> usize {
        self.0.load(Relaxed)
    }
}

#[cfg(target_os = "linux")]
#[test]
fn those_who_wait_for_a_slow_stage_use_next_to_no_cpu() {
    use std::time::Duration;

    fn cpu_time() -> Duration {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the kernel writes one `timespec` there.
        assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) }, 0);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    in_time(|| {
        let mut graph = single(4);
        let slow = graph.consumer(&[]).unwrap();
        let mut behind = graph.consumer(&[slow.stage()]).unwrap();
        let (mut producer, mut ring) = graph.start().unwrap();
        ring.spawn("slow", slow, |_, sequence, _| {
            if sequence == 0 {
                thread::sleep(Duration::from_secs(2));
            }
            Ok(())
        })
        .unwrap();
        let producing = thread::spawn(move || {
            (0..8).for_each(|number| send(&mut producer, number).unwrap());
            cpu_time()
        });
        assert_eq!(take_all(&mut behind).0.len(), 8);
        for used in [cpu_time(), producing.join().unwrap()] {
            assert!(used < Duration::from_millis(100), "{used:?}");
        }
    });
}

#[test]
fn futures_carry_a_stream_through_a_pipeline_under_every_wait() {
    fn spawn(future: impl Future<Output = ()> + Send + 'static) {
        thread::spawn(|| block_on(future));
    }
    in_time(|| {
        for wait in EVERY_WAIT {
            let builder = eyewall_ring::disruptor::Builder::new(64).wait(wait);
            let mut graph = builder.multi_producer(|| 0).unwrap();
            let mut stage = graph.consumer(&[]).unwrap();
            let (mut producer, _) = graph.start().unwrap();
            let (mut sender, mut receiver) = channel::bounded(2).unwrap();
            spawn(async move {
                for number in 0..1000 {
                    let mut slot = producer.reserve_async().await.unwrap();
                    *slot = number;
                    slot.publish();
                }
            });
            spawn(async move {
                while let Ok(batch) = stage.recv_async().await {
                    for &number in batch.iter() {
                        sender.send_async(number).await.unwrap();
                    }
                    batch.consume();
                }
            });
            (0..1000).for_each(|number| assert_eq!(block_on(receiver.recv_async()), Ok(number)));
            assert_eq!(block_on(receiver.recv_async()), Err(RecvError::Gone(Gone::Closed)));
        }
    });
}

#[test]
fn a_cancelled_future_takes_nothing_and_leaves_no_waker() {
    let task = Arc::new(Wakes::default());
    let (mut sender, mut receiver) = channel::bounded(1).unwrap();
    assert!(task.poll(pin!(receiver.recv_async())).is_pending());
    assert_eq!(Arc::strong_count(&task), 1);
    sender.send(1).unwrap();
    assert!(task.poll(pin!(sender.send_async(2))).is_pending());
    assert_eq!(Arc::strong_count(&task), 1);

    assert_eq!((receiver.try_recv(), receiver.try_recv()), (Ok(1), Err(RecvError::Empty)));
    assert_eq!(task.count(), 0);
}

#[test]
fn a_future_that_is_woken_and_then_cancelled_starves_no_other() {
    let (mut first, mut receiver) = channel::bounded(1).unwrap();
    let mut second = first.clone();
    first.send(1).unwrap();
    let tasks: [Arc<Wakes>; 2] = Default::default();
    let (mut cancelled, mut kept) = (Box::pin(first.send_async(2)), pin!(second.send_async(3)));
    assert!(tasks[0].poll(cancelled.as_mut()).is_pending());
    assert!(tasks[1].poll(kept.as_mut()).is_pending());

    assert_eq!(receiver.recv(), Ok(1));
    drop(cancelled);
    assert_eq!((tasks[1].count(), tasks[1].poll(kept)), (1, Poll::Ready(Ok(()))));
    assert_eq!(receiver.try_recv(), Ok(3));
}

#[test]
fn a_waker_that_panics_harms_neither_the_ringer_nor_another_task() {
    struct Faulty;

    impl Wake for Faulty {
        fn wake(self: Arc<Self>) {
            panic!("on purpose");
        }
    }

    let (mut first, mut receiver) = channel::bounded(1).unwrap();
    let mut second = first.clone();
    first.send(1).unwrap();
    let (faulty, task) = (Waker::from(Arc::new(Faulty)), Arc::new(Wakes::default()));
    let (mut broken, mut sound) = (pin!(first.send_async(2)), pin!(second.send_async(3)));
    assert!(broken.as_mut().poll(&mut Context::from_waker(&faulty)).is_pending());
    assert!(task.poll(sound.as_mut()).is_pending());

    assert_eq!(receiver.recv(), Ok(1));
    assert_eq!((task.count(), task.poll(sound)), (1, Poll::Ready(Ok(()))));
}

#[test]
fn a_future_that_moves_to_another_task_wakes_only_that_one() {
    let (mut sender, mut receiver) = channel::bounded(1).unwrap();
    let tasks: [Arc<Wakes>; 2] = Default::default();
    let mut future = pin!(receiver.recv_async());
    tasks.iter().for_each(|task| assert!(task.poll(future.as_mut()).is_pending()));
    sender.send(1).unwrap();
    assert_eq!(tasks.each_ref().map(|task| task.count()), [0, 1]);
}

#[test]
fn a_task_is_woken_however_much_has_flowed_since_it_last_waited() {
    let task = Arc::new(Wakes::default());
    let (mut sender, mut receiver) = channel::bounded(1).unwrap();
    for round in 0..200 {
        let mut future = Box::pin(receiver.recv_async());
        assert!(task.poll(future.as_mut()).is_pending());
        sender.send(round).unwrap();
        assert_eq!((task.count(), task.poll(future.as_mut())), (round + 1, Poll::Ready(Ok(round))));
        drop(future);
        for number in 0..round {
            sender.send(number).unwrap();
            receiver.recv().unwrap();
        }
    }
}

#[test]
fn a_registered_waker_is_kept_once_and_outlasts_a_future_of_its_task() {
    let (doorbell, task) = (Doorbell::new(), Arc::new(Wakes::default()));
    let mut future = Box::pin(doorbell.wait_until_async(Interest::DATA, |_| None::<()>));
    assert!(task.poll(future.as_mut()).is_pending());
    let waker = Waker::from(task.clone());
    (0..3).for_each(|_| doorbell.register(Interest::DATA, Look::Everything, &waker));
    drop(future);
    (0..2).for_each(|_| doorbell.ring());
    assert_eq!(task.count(), 1);
}

#[test]
fn a_spinning_stage_that_expects_a_reply_gets_a_batch_and_then_the_close() {
    let graph = Builder::new(8).wait(Wait::Spin).max_batch(8).single_producer(|| 0).unwrap();
    let (mut producer, mut consumer) = ends(graph);
    in_time(move || {
        for numbers in [&[1][..], &[2], &[3, 4, 5], &[6]] {
            for &number in numbers {
                send(&mut producer, number).unwrap();
            }
            let batch = consumer.recv().unwrap();
            assert_eq!(*batch, *numbers);
            batch.consume();
        }
        producer.close();
        assert_eq!(consumer.recv().unwrap_err(), RecvError::Gone(Gone::Closed));
    });
}
