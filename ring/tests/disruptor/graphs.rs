//! The order of stages, their threads, and readers that join.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use eyewall_ring::{
    Gone,
    disruptor::{BuildError, Builder, Graph, Producers, RecvError, ReserveError, Thread},
};

use crate::rig::*;

#[test]
fn a_mut_stage_that_would_run_beside_another_is_refused() {
    let mut graph = single(4);
    let first = graph.consumer_mut(&[]).unwrap();
    assert_eq!(graph.consumer_mut(&[]).unwrap_err(), BuildError::Unordered { other: 0 });
    assert_eq!(graph.consumer(&[]).unwrap_err(), BuildError::Unordered { other: 0 });

    let left = graph.consumer(&[first.stage()]).unwrap();
    let right = graph.consumer(&[first.stage()]).unwrap();
    let far_left = graph.consumer(&[left.stage()]).unwrap();
    let refused = graph.consumer_mut(&[far_left.stage()]);
    assert_eq!(refused.unwrap_err(), BuildError::Unordered { other: 2 });

    let _last = graph.consumer_mut(&[far_left.stage(), right.stage()]).unwrap();
    let refused = graph.consumer(&[right.stage()]);
    assert_eq!(refused.unwrap_err(), BuildError::Unordered { other: 4 });
    assert_eq!(single(4).consumer(&[left.stage()]).unwrap_err(), BuildError::ForeignStage);
}

#[test]
fn a_diamond_keeps_its_order_under_every_wait() {
    #[derive(Default)]
    struct Event {
        number: u64,
        sides: AtomicU64,
    }

    fn check<P: Producers>(mut graph: Graph<Event, P>) {
        let top = graph.consumer_mut(&[]).unwrap();
        let sides = [(); 2].map(|()| graph.consumer(&[top.stage()]).unwrap());
        let mut bottom = graph.consumer_mut(&[sides[0].stage(), sides[1].stage()]).unwrap();
        let (mut producer, mut ring) = graph.start().unwrap();
        ring.spawn_mut("top", top, |event, sequence, _| {
            *event = Event { number: sequence + 1, sides: 0.into() };
            Ok(())
        })
        .unwrap();
        for side in sides {
            ring.spawn("side", side, |event, _, _| {
                event.sides.fetch_add(event.number, Relaxed);
                Ok(())
            })
            .unwrap();
        }
        thread::spawn(move || (0..1000).for_each(|_| producer.reserve_batch(5).unwrap().publish()));
        let mut seen = 0;
        while let Ok(mut batch) = bottom.recv() {
            for event in batch.iter_mut() {
                seen += 1;
                assert_eq!(*event.sides.get_mut(), 2 * seen);
            }
            batch.consume();
        }
        assert_eq!(seen, 5000);
        ring.join().unwrap();
    }
    in_time(|| {
        for wait in EVERY_WAIT {
            let builder = Builder::new(1024).wait(wait);
            check(builder.clone().single_producer(Event::default).unwrap());
            check(builder.multi_producer(Event::default).unwrap());
        }
    });
}

#[test]
fn the_slowest_of_a_multicast_holds_the_producer_back() {
    let mut graph = single(2);
    let [mut fast, mut slow] = [(); 2].map(|()| graph.consumer(&[]).unwrap());
    let (mut producer, _) = graph.start().unwrap();
    (1..=2).for_each(|number| send(&mut producer, number).unwrap());
    assert_eq!(take_ready(&mut fast).0, [1, 2]);
    assert_eq!(producer.try_reserve().unwrap_err(), ReserveError::Full);

    drop(slow.try_recv().unwrap());
    slow.try_recv().unwrap().consume_first(1);
    producer.try_reserve().unwrap().publish();
    assert_eq!(producer.try_reserve().unwrap_err(), ReserveError::Full);
    assert_eq!(*slow.try_recv().unwrap(), [2]);
}

#[test]
fn a_handler_sees_sequences_and_the_ends_of_capped_batches() {
    in_time(|| {
        let mut graph = Builder::new(16).max_batch(3).single_producer(|| ()).unwrap();
        let consumer = graph.consumer(&[]).unwrap();
        let (mut producer, mut ring) = graph.start().unwrap();
        producer.reserve_batch(7).unwrap().publish();
        drop(producer);
        let (log, calls) = mpsc::channel();
        ring.spawn("log", consumer, move |_, sequence, end| Ok(log.send((sequence, end))?))
            .unwrap();
        ring.join().unwrap();
        let expected = (0..7).map(|sequence| (sequence, [2, 5, 6].contains(&sequence)));
        assert_eq!(Vec::from_iter(calls), Vec::from_iter(expected));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_thread_is_named_and_pinned() {
    fn status(field: &str) -> String {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        status.lines().find_map(|line| line.strip_prefix(field)).unwrap().trim().to_owned()
    }
    in_time(|| {
        let core = status("Cpus_allowed_list:").rsplit([',', '-']).next().unwrap().to_owned();
        let mut graph = single(4);
        let consumer = graph.consumer(&[]).unwrap();
        let (mut producer, mut ring) = graph.start().unwrap();
        let (log, seen) = mpsc::channel();
        let report =
            move |_: &_, _, _| Ok(log.send([status("Name:"), status("Cpus_allowed_list:")])?);
        ring.spawn(Thread::new("journal").pin(core.parse().unwrap()), consumer, report).unwrap();
        send(&mut producer, 0).unwrap();
        assert_eq!(seen.recv().unwrap(), ["journal", &core]);
    });
}

#[test]
fn a_thread_that_cannot_start_is_an_error_that_names_it() {
    for thread in [Thread::new("bad").pin(usize::MAX), Thread::new("bad").pin(1023), "bad\0".into()]
    {
        let mut graph = single(4);
        let consumer = graph.consumer(&[]).unwrap();
        let (mut producer, mut ring) = graph.start().unwrap();
        let error = ring.spawn(thread, consumer, |_, _, _| Ok(())).unwrap_err();
        assert!(matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported));
        assert!(error.to_string().starts_with("cannot start thread \"bad"), "{error}");
        assert_eq!(send(&mut producer, 0), Err(ReserveError::Gone(Gone::Closed)));
    }
}

#[test]
fn a_reader_joins_behind_the_mut_stages_and_leaves_quietly() {
    let mut graph = single(4);
    let mut first = graph.consumer_mut(&[]).unwrap();
    let mut second = graph.consumer_mut(&[first.stage()]).unwrap();
    let (mut producer, ring) = graph.start().unwrap();
    (1..=4).for_each(|number| send(&mut producer, number).unwrap());
    take_ready(&mut first);
    second.try_recv().unwrap().consume_first(2);

    let mut reader = ring.reader().unwrap();
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::Empty);
    let mut batch = second.try_recv().unwrap();
    batch.iter_mut().for_each(|event| *event *= 10);
    batch.consume();
    assert_eq!(*reader.try_recv().unwrap(), [30, 40]);

    assert_eq!(producer.try_reserve_batch(3).unwrap_err(), ReserveError::Full);
    drop_in_panic(reader);
    producer.try_reserve_batch(4).unwrap().publish();
}

#[test]
fn readers_that_come_and_go_under_load_miss_nothing() {
    fn check<P: Producers>(mut graph: Graph<u64, P>) {
        let consumer = graph.consumer(&[]).unwrap();
        let (mut producer, ring) = graph.start().unwrap();
        let consumer = Arc::new(std::sync::Mutex::new(consumer));
        let draining = Arc::downgrade(&consumer);
        thread::spawn(move || {
            while let Some(consumer) = draining.upgrade() {
                consumer.lock().unwrap().recv().unwrap().consume();
            }
        });
        let producing = thread::spawn(move || (0..).try_for_each(|n| send(&mut producer, n)));
        for _ in 0..50 {
            let mut reader = ring.reader().unwrap();
            let mut next = reader.recv().unwrap().sequence();
            for _ in 0..8 {
                let batch = reader.recv().unwrap();
                assert_eq!(*batch, Vec::from_iter(next..next + batch.len() as u64));
                next += batch.len() as u64;
                batch.consume();
            }
        }
        drop(consumer);
        assert_eq!(producing.join().unwrap(), Err(ReserveError::Gone(Gone::Closed)));
    }
    in_time(|| {
        check(single(8));
        check(multi(8));
    });
}

#[test]
fn events_of_no_size_or_a_large_alignment_work() {
    #[derive(Default)]
    #[repr(align(4096))]
    struct Page(u8);

    let mut graph = Builder::new(4).max_batch(4).multi_producer(Page::default).unwrap();
    let mut consumer = graph.consumer(&[]).unwrap();
    graph.start().unwrap().0.reserve_batch(4).unwrap().publish();
    let batch = consumer.try_recv().unwrap();
    assert_eq!((batch.as_ptr().addr() % 4096, batch.len(), batch[3].0), (0, 4, 0));

    let (mut sender, mut receiver) = eyewall_ring::channel::bounded(1).unwrap();
    assert_eq!((sender.send(()), sender.try_send(()).is_err()), (Ok(()), true));
    assert_eq!((receiver.try_recv(), receiver.try_recv()), (Ok(()), Err(RecvError::Empty)));
}
