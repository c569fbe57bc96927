//! Small rings to test with, and a deadline for every test that waits.

use std::{
    panic::resume_unwind,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use eyewall_ring::{
    Wait,
    disruptor::{Builder, Consumer, Graph, Multi, Producer, Producers, RecvError, ReserveError},
};

pub const EVERY_WAIT: [Wait; 4] = [Wait::Spin, Wait::Yield, Wait::Sleep, Wait::Adaptive];

/// Fails if `test` hangs.
pub fn in_time(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let test = thread::spawn(move || {
        let _running = running;
        test();
    });
    assert_eq!(ended.recv_timeout(Duration::from_secs(60)), Err(RecvTimeoutError::Disconnected));
    test.join().unwrap_or_else(|panic| resume_unwind(panic));
}

pub fn single(capacity: usize) -> Graph<u64> {
    Builder::new(capacity).max_batch(capacity).single_producer(|| 0).unwrap()
}

pub fn multi(capacity: usize) -> Graph<u64, Multi> {
    Builder::new(capacity).max_batch(capacity).multi_producer(|| 0).unwrap()
}

/// Starts `graph` with one stage.
pub fn ends<P: Producers>(mut graph: Graph<u64, P>) -> (Producer<u64, P>, Consumer<u64>) {
    let consumer = graph.consumer(&[]).unwrap();
    (graph.start().unwrap().0, consumer)
}

pub fn send<P: Producers>(
    producer: &mut Producer<u64, P>,
    number: u64,
) -> Result<(), ReserveError> {
    let mut slot = producer.reserve()?;
    *slot = number;
    slot.publish();
    Ok(())
}

/// All that has reached a stage by now, and why there is no more.
pub fn take_ready<A>(consumer: &mut Consumer<u64, A>) -> (Vec<u64>, RecvError) {
    collect(|events| {
        let batch = consumer.try_recv()?;
        events.extend(&*batch);
        batch.consume();
        Ok(())
    })
}

/// All that will ever reach a stage, and why there is no more.
pub fn take_all<A>(consumer: &mut Consumer<u64, A>) -> (Vec<u64>, RecvError) {
    collect(|events| {
        let batch = consumer.recv()?;
        events.extend(&*batch);
        batch.consume();
        Ok(())
    })
}

fn collect(mut step: impl FnMut(&mut Vec<u64>) -> Result<(), RecvError>) -> (Vec<u64>, RecvError) {
    let mut events = Vec::new();
    loop {
        if let Err(error) = step(&mut events) {
            return (events, error);
        }
    }
}

/// Drops `value` as a panic would.
pub fn drop_in_panic<T>(value: T) {
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(move || {
        let _value = value;
        resume_unwind(Box::new("on purpose"));
    }));
    assert!(panic.is_err());
}
