//! Random steps, taken on a ring and on a plain queue, must have the same outcome.

use std::collections::VecDeque;

use eyewall_ring::{
    Gone, channel,
    disruptor::{Builder, Consumer, Graph, Producers, RecvError, ReserveError},
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use crate::rig::take_ready;

#[derive(Clone, Debug)]
enum Step {
    /// Reserves `len` slots, and publishes so many of them or drops the claim.
    Claim {
        len: usize,
        publish: Option<usize>,
    },
    /// The stage that comes first takes up to `count` events.
    Front {
        count: usize,
    },
    Back {
        count: usize,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let publish = proptest::option::weighted(0.8, 0..10_usize);
    prop_oneof![
        (0..6_usize, publish).prop_map(|(len, publish)| Step::Claim { len, publish }),
        (0..9_usize).prop_map(|count| Step::Front { count }),
        (0..9_usize).prop_map(|count| Step::Back { count }),
    ]
}

/// Slots with their sequences. One that was given up holds `None`.
type Queue = VecDeque<(u64, Option<u64>)>;

/// Takes a batch from a stage, checks it against `queue`, and gives what both moved past.
fn take(stage: &mut Consumer<u64>, queue: &mut Queue, count: usize, cap: usize) -> Queue {
    let skipped = queue.iter().take_while(|(_, event)| event.is_none()).count();
    let taken = match stage.try_recv() {
        Ok(batch) => {
            assert!((1..=cap).contains(&batch.len()));
            for (index, &event) in batch.iter().enumerate() {
                let sequence = batch.sequence().wrapping_add(index as u64);
                assert_eq!(queue[skipped + index], (sequence, Some(event)));
            }
            let taken = count.min(batch.len());
            if taken == batch.len() {
                batch.consume()
            } else {
                batch.consume_first(count)
            }
            taken
        }
        Err(error) => {
            assert_eq!((error, skipped), (RecvError::Empty, queue.len()));
            0
        }
    };
    queue.drain(..skipped + taken).collect()
}

/// With many producers, slots that are given up keep their sequences and their room.
fn run<P: Producers>(
    mut graph: Graph<u64, P>,
    holes: bool,
    first: u64,
    cap: usize,
    steps: &[Step],
) {
    let mut front = graph.consumer(&[]).unwrap();
    let mut back = graph.consumer(&[front.stage()]).unwrap();
    let (mut producer, _) = graph.start().unwrap();
    let (limit, mut sequence, mut numbers) = (producer.capacity(), first, 1..);
    let (mut for_front, mut for_back) = (Queue::new(), Queue::new());
    for step in steps {
        match *step {
            Step::Front { count } => for_back.extend(take(&mut front, &mut for_front, count, cap)),
            Step::Back { count } => drop(take(&mut back, &mut for_back, count, cap)),
            Step::Claim { len, publish } => {
                let refusal = match len > limit {
                    true => Some(ReserveError::TooLarge { len, limit }),
                    false => (for_front.len() + for_back.len() + len > limit)
                        .then_some(ReserveError::Full),
                };
                let claim = producer.try_reserve_batch(len);
                assert_eq!(claim.as_ref().err(), refusal.as_ref());
                let Ok(mut claim) = claim else { continue };
                assert_eq!(claim.sequence(), sequence);
                for ((index, slot), number) in claim.iter_mut().enumerate().zip(&mut numbers) {
                    *slot = number;
                    let published = index < publish.unwrap_or(0);
                    if published || holes {
                        for_front.push_back((sequence, published.then_some(number)));
                        sequence = sequence.wrapping_add(1);
                    }
                }
                if let Some(count) = publish {
                    claim.truncate(count);
                    claim.publish();
                }
            }
        }
    }
    drop(producer);
    for_back.extend(&for_front);
    for (stage, queue) in [(&mut front, for_front), (&mut back, for_back)] {
        let rest = queue.iter().filter_map(|&(_, event)| event).collect();
        assert_eq!(take_ready(stage), (rest, RecvError::Gone(Gone::Closed)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_pipeline_is_two_plain_queues(
        capacity in (0..5_u32).prop_map(|power| 1_usize << power),
        cap in 1..=16_usize,
        edge in prop_oneof![Just(0_u64), Just(1 << 32), Just(1 << 63)],
        before in 0..40_u64,
        steps in vec(step(), 0..400),
    ) {
        let (first, cap) = (edge.wrapping_sub(before), cap.min(capacity));
        let builder = Builder::new(capacity).max_batch(cap).first_sequence(first);
        run(builder.clone().single_producer(|| 0).unwrap(), false, first, cap, &steps);
        run(builder.multi_producer(|| 0).unwrap(), true, first, cap, &steps);
    }

    #[test]
    fn a_channel_is_a_plain_queue(power in 0..4_u32, steps in vec(any::<Option<u8>>(), 0..600)) {
        let (mut sender, mut receiver) = channel::bounded(1 << power).unwrap();
        let mut queue = VecDeque::new();
        for step in steps {
            match step.map(Box::new) {
                Some(value) if queue.len() == 1 << power => {
                    prop_assert_eq!(sender.try_send(value.clone()), Err(channel::SendError::Full(value)));
                }
                Some(value) => {
                    queue.push_back(value.clone());
                    prop_assert_eq!(sender.try_send(value), Ok(()));
                }
                None => prop_assert_eq!(receiver.try_recv(), queue.pop_front().ok_or(RecvError::Empty)),
            }
        }
    }
}
