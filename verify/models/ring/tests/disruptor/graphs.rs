//! Pipelines and diamonds. Each starts full, so that the producer's next event laps the first.

use loom::thread::{self, JoinHandle};
use loom_ring::{
    Wait::Spin,
    disruptor::{Consumer, Exclusive, Graph, Producers},
};

use crate::rig::*;

/// Adds 10 to the next events, if there are any now.
fn add_ten(stage: &mut Consumer<u32, Exclusive>) {
    if let Ok(mut batch) = stage.try_recv() {
        batch.iter_mut().for_each(|event| *event += 10);
        batch.consume();
    }
}

fn look_once(mut stage: Consumer<u32>) -> JoinHandle<(Vec<u32>, Consumer<u32>)> {
    thread::spawn(move || (take_ready(&mut stage).0, stage))
}

fn pipeline<P: Producers>(mut graph: Graph<u32, P>) -> bool {
    let mut front = graph.consumer_mut(&[]).unwrap();
    let back = graph.consumer(&[front.stage()]).unwrap();
    let (mut producer, _) = graph.start().unwrap();
    assert!(try_send(&mut producer, 1));
    let changing = thread::spawn(move || {
        (0..2).for_each(|_| add_ten(&mut front));
        front
    });
    let reading = look_once(back);
    let lapped = try_send(&mut producer, 2);

    let (mut front, (mut seen, mut back)) = (changing.join().unwrap(), reading.join().unwrap());
    add_ten(&mut front);
    seen.extend(take_ready(&mut back).0);
    assert_eq!(seen, [11, 12][..1 + usize::from(lapped)]);
    lapped
}

#[test]
fn a_pipeline_hands_each_event_on() {
    assert_eq!(outcomes(3, || pipeline(single(1, Spin))), [false, true]);
    assert_eq!(outcomes(3, || pipeline(multi(1, Spin))), [false, true]);
}

#[test]
fn the_last_stage_of_a_diamond_waits_for_both_sides() {
    let lapped = outcomes(2, || {
        let mut graph = single(1, Spin);
        let sides = [(); 2].map(|()| graph.consumer(&[]).unwrap());
        let mut last = graph.consumer_mut(&[sides[0].stage(), sides[1].stage()]).unwrap();
        let (mut producer, _) = graph.start().unwrap();
        assert!(try_send(&mut producer, 1));
        let sides = sides.map(look_once);
        let changing = thread::spawn(move || {
            add_ten(&mut last);
            last
        });
        let lapped = try_send(&mut producer, 2);

        let _last = changing.join().unwrap();
        for (mut seen, mut side) in sides.map(|side| side.join().unwrap()) {
            seen.extend(take_ready(&mut side).0);
            assert_eq!(seen, [1, 2][..1 + usize::from(lapped)]);
        }
        lapped
    });
    assert_eq!(lapped, [false, true]);
}

#[test]
fn a_stage_behind_another_passes_over_a_cancelled_claim_too() {
    let sent = outcomes(2, || {
        let mut graph = multi(2, Spin);
        let front = graph.consumer(&[]).unwrap();
        let back = graph.consumer(&[front.stage()]).unwrap();
        let (mut producer, _) = graph.start().unwrap();
        *producer.reserve().unwrap() = 666;
        let stages = [front, back].map(look_once);
        let sent = Vec::from_iter((1..=2).filter(|&number| try_send(&mut producer, number)));

        let mut stages = stages.map(|stage| stage.join().unwrap());
        for (seen, stage) in &mut stages {
            seen.extend(take_ready(stage).0);
            assert_eq!(*seen, sent);
        }
        sent.len()
    });
    assert_eq!(sent, [1, 2]);
}
