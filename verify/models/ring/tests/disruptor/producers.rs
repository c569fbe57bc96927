//! One producer and many, batches, and claims that are cancelled.

use loom::thread;
use loom_ring::Wait::Spin;

use crate::rig::*;

#[test]
fn one_producer_laps_the_ring() {
    model(3, || {
        let (mut producer, mut consumer) = ends(single(2, Spin));
        let producing = thread::spawn(move || {
            (1..=3).for_each(|number| send(&mut producer, number).unwrap());
            producer
        });
        (1..=3).for_each(|number| assert_eq!(recv(&mut consumer), Ok(number)));
        producing.join().unwrap();
    });
}

#[test]
fn a_batch_goes_round_the_end_of_the_ring() {
    model(3, || {
        let (mut producer, mut consumer) = ends(multi(2, Spin));
        let _rival = producer.clone();
        let producing = thread::spawn(move || {
            for numbers in [1..3, 3..5] {
                let mut claim = producer.reserve_batch(2).unwrap();
                claim.iter_mut().zip(numbers).for_each(|(slot, number)| *slot = number);
                claim.publish();
            }
            producer
        });
        (1..5).for_each(|number| assert_eq!(recv(&mut consumer), Ok(number)));
        producing.join().unwrap();
    });
}

#[test]
fn rival_producers_never_share_a_slot() {
    let sent = outcomes(3, || {
        let (mut producer, mut consumer) = ends(multi(2, Spin));
        assert!(try_send(&mut producer, 1));
        let rivals = [2, 3].map(|number| {
            let mut producer = producer.clone();
            thread::spawn(move || (try_send(&mut producer, number).then_some(number), producer))
        });
        let mut received = take_ready(&mut consumer).0;
        let sent = rivals.map(|rival| rival.join().unwrap());
        received.extend(take_ready(&mut consumer).0);
        received[1..].sort_unstable();
        let sent = Vec::from_iter([1].into_iter().chain(sent.iter().filter_map(|rival| rival.0)));
        assert_eq!(received, sent);
        sent
    });
    assert_eq!(sent, [&[1, 2][..], &[1, 2, 3], &[1, 3]]);
}

#[test]
fn a_cancelled_claim_is_passed_over_and_its_slot_used_again() {
    model(2, || {
        let (mut producer, mut consumer) = ends(multi(2, Spin));
        let mut quitter = producer.clone();
        let quitting = thread::spawn(move || {
            if let Ok(mut slot) = quitter.try_reserve() {
                *slot = 666;
            }
            quitter
        });
        let producing = thread::spawn(move || {
            let sent = Vec::from_iter((1..=2).filter(|&number| try_send(&mut producer, number)));
            (sent, producer)
        });
        let mut received = take_ready(&mut consumer).0;
        let (_quitter, (sent, _producer)) = (quitting.join().unwrap(), producing.join().unwrap());
        received.extend(take_ready(&mut consumer).0);
        assert_eq!(received, sent);
    });
}

/// The producer that stays claims with a compare-and-swap at first, and with a plain store once it
/// sees that the other has left.
#[test]
fn a_producer_that_is_left_alone_carries_on_behind_the_others_claim() {
    let received = outcomes(3, || {
        let (mut producer, mut consumer) = ends(multi(4, Spin));
        let mut leaver = producer.clone();
        let leaving = thread::spawn(move || assert!(try_send(&mut leaver, 9)));
        (1..=2).for_each(|number| assert!(try_send(&mut producer, number)));
        leaving.join().unwrap();
        take_ready(&mut consumer).0
    });
    assert_eq!(received, [[1, 2, 9], [1, 9, 2], [9, 1, 2]]);
}
