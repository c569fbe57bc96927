//! Models of a channel's shipped ends, on a kernel that grants `membarrier`: the exits and gaps between
//! the messages, and successors. The smallest lane holds two messages.

use loom::sync::atomic::{Ordering, fence};
use loom_ring::{
    Gone,
    lane::{MIN_CAPACITY, SendError},
};

use crate::{
    Channel, Receiver, RecvError, Sender,
    rig::{model, outcomes, spawn},
};

/// Sends one batch, and does not flush.
fn commit(sender: &mut Sender<u64>, numbers: &[u64]) {
    let mut slot = sender.reserve(numbers.len()).unwrap();
    slot.copy_from_slice(numbers);
    slot.commit();
}

fn recv(receiver: &mut Receiver<u64>) -> Result<u64, RecvError> {
    receiver.recv().map(|message| *message)
}

fn take_ready(receiver: &mut Receiver<u64>) -> Vec<u64> {
    let mut numbers = Vec::new();
    loop {
        match receiver.try_recv_batch() {
            Ok(batch) => numbers.extend_from_slice(&batch),
            Err(RecvError::Empty) => return numbers,
            Err(error) => panic!("{error}"),
        }
    }
}

#[test]
fn a_senders_leaving_is_told_between_its_messages_and_its_successors() {
    model(1, || {
        let channel = Channel::many_to_one(1, 256);
        let (mut first, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
        let sender = first.id();
        let sending = spawn(move || {
            commit(&mut first, &[1]);
            drop(first);
            let mut second = channel.sender().unwrap();
            commit(&mut second, &[2]);
            second
        });
        assert_eq!(recv(&mut receiver), Ok(1));
        assert_eq!(recv(&mut receiver), Err(RecvError::Gone { sender, why: Gone::Closed }));
        assert_eq!(recv(&mut receiver), Ok(2));
        sending.join().unwrap();
    });
}

#[test]
fn a_death_is_told_after_the_last_commit_whether_a_watcher_or_a_successor_finds_it() {
    for succeeded in [false, true] {
        model(2, move || {
            let channel = Channel::many_to_one(1, 256);
            let mut dying = channel.mortal().sender().unwrap();
            let (sender, mut receiver) = (dying.id(), channel.receiver().unwrap());
            let mut watch = channel.watcher();
            let sending = spawn(move || {
                commit(&mut dying, &[1]);
                dying.reserve(1).unwrap()[0] = 666;
                channel.die();
                let successor = succeeded.then(|| channel.sender().unwrap());
                if !succeeded {
                    watch();
                }
                (dying, successor)
            });
            assert_eq!(recv(&mut receiver), Ok(1));
            assert_eq!(recv(&mut receiver), Err(RecvError::Gone { sender, why: Gone::Died }));
            sending.join().unwrap();
        });
    }
}

#[test]
fn either_of_two_senders_wakes_the_receiver() {
    let orders = outcomes(1, || {
        let channel = Channel::many_to_one(2, 256);
        let mut receiver = channel.receiver().unwrap();
        let senders = [1, 2].map(|number| (number, channel.sender().unwrap()));
        let sending = senders
            .map(|(number, mut sender)| spawn(move || (commit(&mut sender, &[number]), sender)));
        let order = [(); 2].map(|()| recv(&mut receiver).unwrap());
        drop(sending.map(|sending| sending.join().unwrap()));
        order
    });
    assert_eq!(orders, [[1, 2], [2, 1]]);
}

#[test]
fn a_receivers_leaving_ends_a_wait_and_its_successor_resumes_in_mid_batch() {
    model(1, || {
        let channel = Channel::many_to_one(1, MIN_CAPACITY);
        let (mut first, mut sender) = (channel.receiver().unwrap(), channel.sender().unwrap());
        [[1, 2], [3, 4]].iter().for_each(|batch| commit(&mut sender, batch));
        let receiving = spawn(move || {
            assert_eq!(recv(&mut first), Ok(1));
            drop(first);
            let mut second = channel.receiver().unwrap();
            assert_eq!(recv(&mut second), Ok(2));
            second
        });
        // Room may come before the news is seen, but the news is told once all the same.
        let mut results = vec![sender.send(&5)];
        if results[0].is_err() {
            results.push(sender.send(&5));
        }
        let _second = receiving.join().unwrap();
        if results[0].is_ok() {
            results.insert(0, sender.try_send(&6));
        }
        assert_eq!(results, [Err(SendError::Gone(Gone::Closed)), Ok(())]);
    });
}

#[test]
fn a_lossy_receiver_hears_of_every_message_once_and_in_its_place() {
    let missed = outcomes(2, || {
        let channel = Channel::one_to_many(1, MIN_CAPACITY);
        let (mut sender, mut receiver) =
            (channel.sender().unwrap(), channel.lossy_receiver().unwrap());
        commit(&mut sender, &[0, 1]);
        let sending = spawn(move || {
            [[2, 3], [4, 5]].iter().for_each(|batch| commit(&mut sender, batch));
            sender
        });
        let (mut next, mut lost) = (0, 0);
        while next < 6 {
            match receiver.recv_batch() {
                Ok(batch) => assert_eq!(*batch, [next, next + 1]),
                Err(RecvError::Lagged { missed: 2 }) => lost += 2,
                Err(error) => panic!("{error}"),
            }
            next += 2;
        }
        sending.join().unwrap();
        lost
    });
    assert_eq!(missed, [0, 2]);
}

#[test]
fn a_broadcasts_newcomer_gets_nothing_that_was_meant_for_its_predecessor() {
    let received = outcomes(2, || {
        let channel = Channel::one_to_many(1, MIN_CAPACITY);
        let (mut sender, first) = (channel.sender().unwrap(), channel.receiver().unwrap());
        commit(&mut sender, &[1, 2]);
        let replacing = spawn(move || {
            drop(first);
            let mut second = channel.receiver().unwrap();
            (take_ready(&mut second), second)
        });
        // The second of these waits for room, unless the slot is empty.
        [[3, 4], [5, 6]].iter().for_each(|batch| commit(&mut sender, batch));
        let (early, mut second) = replacing.join().unwrap();
        [early, take_ready(&mut second)].concat()
    });
    assert_eq!(received, [&[][..], &[3, 4, 5, 6], &[5, 6]]);
}

/// A receiver may die between any two stores. The sender looks at what it would leave then.
#[test]
fn a_batchs_mark_is_cleared_only_once_the_batch_is_gone() {
    let cleared = outcomes(3, || {
        // Large enough that releasing one batch does not fence.
        let channel = Channel::many_to_one(1, 256);
        let (mut receiver, mut sender) = (channel.receiver().unwrap(), channel.sender().unwrap());
        (0..8).for_each(|_| commit(&mut sender, &[1, 2]));
        assert_eq!(recv(&mut receiver), Ok(1));
        let receiving = spawn(move || (recv(&mut receiver), receiver));
        let cleared = !channel.has_mark();
        fence(Ordering::Acquire);
        assert!(!cleared || sender.try_reserve(2).is_ok());
        assert_eq!(receiving.join().unwrap().0, Ok(2));
        cleared
    });
    assert_eq!(cleared, [false, true]);
}
