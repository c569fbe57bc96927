//! Guards that are forgotten or unwound, wide types, and handles that a forked child drops.

use std::{
    mem::forget,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use eyewall_ring::lane;
use eyewall_shm::{Builder, LaneSpec, Mesh, RecvError};
use nix::{
    sys::wait::{WaitStatus, waitpid},
    unistd::{ForkResult, fork},
};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::child::{Child, in_child};

#[derive(Debug, FromBytes, IntoBytes, KnownLayout, Immutable)]
#[repr(C, align(128))]
struct Line([u8; 128]);

#[test]
#[allow(clippy::forget_non_drop, reason = "it must stay so if the guard gains a destructor")]
fn a_slot_that_is_forgotten_or_unwound_sends_nothing_and_a_forgotten_message_comes_again() {
    for (builder, receivers) in [(Builder::one_to_one(), 1), (Builder::one_to_many(3), 3)] {
        let channel = builder.capacity(2048).anonymous::<Line>().unwrap();
        let mut receivers: Vec<_> = (0..receivers).map(|_| channel.receiver().unwrap()).collect();
        let mut sender = channel.sender().unwrap();
        for round in 0..30 {
            forget(sender.try_reserve(3).unwrap());
            let unwound = catch_unwind(AssertUnwindSafe(|| {
                let _slot = sender.try_reserve(1).unwrap();
                resume_unwind(Box::new("on purpose"))
            }));
            assert!(unwound.is_err());
            let mut slot = sender.try_reserve(2).unwrap();
            slot.iter_mut().for_each(|line| line.0.fill(round));
            slot.publish();
            for receiver in &mut receivers {
                forget(receiver.try_recv_batch().unwrap());
                assert_eq!(receiver.try_recv().unwrap().sequence(), 2 * u64::from(round));
                forget(receiver.try_recv().unwrap());
                let rest = receiver.try_recv_batch().unwrap();
                assert!(rest.as_ptr().is_aligned() && rest.len() == 1 && rest[0].0 == [round; 128]);
                drop(rest);
                assert_eq!(receiver.try_recv().unwrap_err(), RecvError::Empty);
            }
        }
    }
}

/// Has a forked child drop its copy of `value`.
fn dropped_in_a_fork<T>(value: T) -> T {
    // SAFETY: the child only frees memory, which the C library keeps possible, and exits.
    let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
        drop(value);
        // SAFETY: `_exit` runs nothing of the parent's.
        unsafe { nix::libc::_exit(0) }
    };
    assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
    value
}

#[test]
fn a_forked_child_can_drop_a_meshs_ends_and_closes_nothing() {
    in_child(|_, _| {
        for keep_open in [false, true] {
            let mesh = Mesh::create(2, &[LaneSpec::new(256, 0, 1)]).unwrap();
            let settings = lane::Builder::new(256).keep_open(keep_open);
            let (mut writer, reader) =
                (mesh.writer(0, &settings).unwrap(), mesh.reader(0, &settings).unwrap());
            writer.reserve(1).unwrap().commit();
            let (mesh, mut writer, mut reader) = dropped_in_a_fork((mesh, writer, reader));
            assert!(mesh.writer(0, &settings).is_err() && mesh.reader(0, &settings).is_err());
            writer.send(b"on").unwrap();
            assert_eq!([(); 2].map(|()| reader.try_recv().unwrap().len()), [1, 2]);
            assert_eq!(reader.try_recv().unwrap_err(), lane::RecvError::Empty);
        }
    });
    Child::spawn("").finish();
}
