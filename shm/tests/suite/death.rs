//! Parties that are killed, stopped or forked.

use std::{thread, time::Duration};

use eyewall_shm::{Builder, Error, Gone, RecvError, SendError, Wait};
use nix::{
    sys::{
        signal::Signal,
        wait::{WaitStatus, waitpid},
    },
    unistd::{ForkResult, fork},
};

use crate::{
    child::{Child, PATIENCE, in_child},
    fixture::{Place, message, next, why_gone},
};

#[test]
fn a_killed_producer_loses_nothing_committed_and_stops_no_other() {
    let builder = Builder::many_to_one(2).capacity(256);
    in_child(|path, link| {
        let mut sender = builder.open_path::<[u8]>(path).unwrap().sender().unwrap();
        let (step, mut sent) = (link.hear(), 0);
        while step == 4 && sender.try_send(&message(sent)).is_ok() {
            sent += 1;
        }
        link.tell_number(sent + u64::from(step == 2 || step == 3));
        if step == 4 {
            link.tell(0);
        }
        let bytes = message(sent);
        let mut slot = sender.reserve(bytes.len()).unwrap();
        let written = if step == 0 { bytes.len() / 2 } else { bytes.len() };
        slot[..written].copy_from_slice(&bytes[..written]);
        match step {
            2 => slot.commit(),
            3 => slot.publish(),
            _ => {}
        }
        link.pause();
    });
    let place = Place::new();
    let channel = builder.open_path::<[u8]>(&place.path).unwrap();
    let (mut other, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    // Half written, written, committed, published, and waiting on a full lane: each at three places
    // in the lap.
    for round in 0..15 {
        let mut child = Child::spawn(&place.path);
        child.link.tell(round as u8 % 5);
        let committed = child.link.hear_number();
        child.link.hear();
        child.kill();
        (0..committed).for_each(|n| assert_eq!(next(&mut receiver).unwrap().1, n));
        assert_eq!(why_gone(next(&mut receiver)), Gone::Died);
        other.send(&message(round)).unwrap();
        assert_eq!(next(&mut receiver), Ok((other.id(), round)));
    }
}

#[test]
fn a_stopped_producer_is_not_taken_for_dead() {
    in_child(|path, link| {
        let mut sender = Builder::one_to_one().open_path::<[u8]>(path).unwrap().sender().unwrap();
        let bytes = message(0);
        let mut slot = sender.reserve(bytes.len()).unwrap();
        slot[..1].copy_from_slice(&bytes[..1]);
        link.pause();
        slot[1..].copy_from_slice(&bytes[1..]);
        slot.publish();
    });
    let place = Place::new();
    let channel = Builder::one_to_one().open_path::<[u8]>(&place.path).unwrap();
    let mut receiver = channel.receiver().unwrap();
    let mut child = Child::spawn(&place.path);
    child.link.hear();
    child.stop();
    let well_past_a_death = Duration::from_millis(400);
    assert_eq!(receiver.recv_timeout(well_past_a_death).unwrap_err(), RecvError::TimedOut);
    assert!(matches!(channel.sender(), Err(Error::Taken { .. })));
    child.signal(Signal::SIGCONT);
    child.link.tell(0);
    assert_eq!(next(&mut receiver).unwrap().1, 0);
    assert_eq!(why_gone(next(&mut receiver)), Gone::Closed);
}

#[test]
fn a_wait_on_an_empty_or_full_channel_ends_when_the_unreaped_peer_dies() {
    let builder = Builder::one_to_one().capacity(64);
    in_child(|_, link| {
        let _sender = builder.adopt_from::<u128>(&link.0).unwrap().sender().unwrap();
        let _receiver = builder.adopt_from::<u128>(&link.0).unwrap().receiver().unwrap();
        link.pause();
    });
    for wait in [Wait::Spin, Wait::Yield, Wait::Sleep, Wait::Adaptive] {
        let mut child = Child::spawn("");
        let [empty, full] =
            [(); 2].map(|()| builder.clone().wait(wait).anonymous::<u128>().unwrap());
        empty.share_over(&child.link.0).and(full.share_over(&child.link.0)).unwrap();
        child.link.hear();
        let (mut receiver, mut sender) = (empty.receiver().unwrap(), full.sender().unwrap());
        while sender.try_send(&0).is_ok() {}
        thread::scope(|scope| {
            scope.spawn(|| assert_eq!(why_gone(receiver.recv_timeout(PATIENCE)), Gone::Died));
            scope.spawn(|| {
                assert_eq!(sender.send_timeout(&0, PATIENCE), Err(SendError::Gone(Gone::Died)));
            });
            child.kill();
        });
    }
}

#[test]
fn a_restarted_receiver_goes_on_after_the_last_release_even_within_a_batch() {
    in_child(|path, link| {
        let mut receiver =
            Builder::one_to_one().open_path::<u64>(path).unwrap().receiver().unwrap();
        link.tell_number(*receiver.recv().unwrap());
        link.tell_number(*receiver.recv().unwrap());
        let _unreleased = receiver.recv().unwrap();
        link.pause();
    });
    let place = Place::new();
    let mut sender = Builder::one_to_one().open_path::<u64>(&place.path).unwrap().sender().unwrap();
    for batch in [&[0, 1, 2, 3, 4][..], &[5], &[6, 7, 8, 9]] {
        let mut slot = sender.reserve(batch.len()).unwrap();
        slot.copy_from_slice(batch);
        slot.publish();
    }
    for first in [0, 2, 4, 6] {
        let mut child = Child::spawn(&place.path);
        assert_eq!([(); 2].map(|()| child.link.hear_number()), [first, first + 1]);
        child.link.hear();
        child.kill();
        assert_eq!(sender.drain_timeout(PATIENCE), Err(SendError::Gone(Gone::Died)));
    }
}

#[test]
fn a_forked_child_neither_closes_its_parents_end_nor_hides_its_death() {
    in_child(|path, link| {
        let mut sender = Builder::one_to_one().open_path::<u64>(path).unwrap().sender().unwrap();
        // SAFETY: the child only drops an end, which there takes no lock, and exits.
        let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
            drop(sender);
            // SAFETY: `_exit` runs nothing of the parent's.
            unsafe { nix::libc::_exit(0) }
        };
        assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
        sender.send(&1).unwrap();
        // SAFETY: the child only reads a byte, or the end of the stream, and exits.
        if unsafe { fork() }.unwrap().is_child() {
            let _ = nix::unistd::read(&link.0, &mut [0]);
            // SAFETY: as above.
            unsafe { nix::libc::_exit(0) }
        }
        link.pause();
    });
    let place = Place::new();
    let channel = Builder::one_to_one().open_path::<u64>(&place.path).unwrap();
    let mut receiver = channel.receiver().unwrap();
    let mut child = Child::spawn(&place.path);
    child.link.hear();
    assert_eq!(*receiver.try_recv().unwrap(), 1);
    child.kill();
    assert_eq!(why_gone(receiver.recv_timeout(PATIENCE)), Gone::Died);
}
