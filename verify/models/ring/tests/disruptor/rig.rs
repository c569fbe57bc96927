//! What the models are made of.

pub use loom_rig::{model, outcomes};
use loom_ring::{
    Wait,
    disruptor::{Builder, Consumer, Graph, Multi, Producer, Producers, RecvError, ReserveError},
};

fn builder(capacity: usize, wait: Wait) -> Builder {
    Builder::new(capacity).max_batch(capacity).wait(wait).first_sequence(u64::MAX)
}

pub fn single(capacity: usize, wait: Wait) -> Graph<u32> {
    builder(capacity, wait).single_producer(|| 0).unwrap()
}

pub fn multi(capacity: usize, wait: Wait) -> Graph<u32, Multi> {
    builder(capacity, wait).multi_producer(|| 0).unwrap()
}

/// Starts `graph` with one stage.
pub fn ends<P: Producers>(mut graph: Graph<u32, P>) -> (Producer<u32, P>, Consumer<u32>) {
    let consumer = graph.consumer(&[]).unwrap();
    (graph.start().unwrap().0, consumer)
}

/// Leaves a producer alone, so that it claims with plain stores. With a clone beside it, even an idle
/// one, it has to compare and swap.
pub fn no_rival<P: Producers>(_: &Producer<u32, P>) {}

pub fn send<P: Producers>(
    producer: &mut Producer<u32, P>,
    number: u32,
) -> Result<(), ReserveError> {
    let mut slot = producer.reserve()?;
    *slot = number;
    slot.publish();
    Ok(())
}

/// Says whether there was room.
pub fn try_send<P: Producers>(producer: &mut Producer<u32, P>, number: u32) -> bool {
    let Ok(mut slot) = producer.try_reserve() else { return false };
    *slot = number;
    slot.publish();
    true
}

pub fn recv<A>(consumer: &mut Consumer<u32, A>) -> Result<u32, RecvError> {
    let batch = consumer.recv()?;
    let number = batch[0];
    batch.consume_first(1);
    Ok(number)
}

/// All that has reached a stage by now, and why there is no more.
pub fn take_ready<A>(consumer: &mut Consumer<u32, A>) -> (Vec<u32>, RecvError) {
    let mut events = Vec::new();
    loop {
        match consumer.try_recv() {
            Ok(batch) => {
                events.extend(&*batch);
                batch.consume();
            }
            Err(error) => return (events, error),
        }
    }
}
