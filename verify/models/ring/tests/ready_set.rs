//! Models of the ready set. No sleep here has a time-out, so a lost wake-up is a deadlock.

use loom::thread::{self, JoinHandle};
use loom_rig::model;
use loom_ring::{
    Doorbell, Interest, Look, ReadySet, Wait,
    lane::{Builder, MIN_CAPACITY, Reader, Writer},
    with_membarrier,
};

/// A set, and the readers of its lanes with their keys.
struct Owner {
    set: ReadySet,
    readers: Vec<(usize, Reader)>,
}

impl Owner {
    fn new() -> Self {
        Self { set: ReadySet::new(Doorbell::new()), readers: Vec::new() }
    }

    fn add_lane(&mut self, key: usize) -> Writer {
        let (writer, reader) = Builder::new(MIN_CAPACITY).build().unwrap();
        self.set.insert(key, reader.doorbell(), Interest::DATA);
        self.readers.push((key, reader));
        writer
    }

    /// Takes a message from one lane that is ready, and returns that lane's key.
    fn try_recv(&mut self, look: Look) -> Option<usize> {
        fn reader(readers: &mut [(usize, Reader)], key: usize) -> &mut Reader {
            &mut readers.iter_mut().find(|(other, _)| *other == key).unwrap().1
        }
        let Self { set, readers } = self;
        let key = *set.poll(look, |key, look| reader(readers, key).ready(look).unwrap()).first()?;
        assert!(reader(readers, key).take().is_some());
        Some(key)
    }

    fn recv(&mut self) -> usize {
        let doorbell = self.set.doorbell().clone();
        doorbell.wait_until(Wait::Sleep, Interest::DATA, None, |look| self.try_recv(look)).unwrap()
    }
}

fn commit_on_a_thread(mut writer: Writer, count: usize) -> JoinHandle<Writer> {
    thread::spawn(move || {
        for _ in 0..count {
            writer.reserve(0).unwrap().commit();
        }
        writer
    })
}

#[test]
fn a_commit_wakes_the_owner_while_its_lane_is_being_set_aside() {
    let check = || {
        model(2, || {
            let mut owner = Owner::new();
            let writing = commit_on_a_thread(owner.add_lane(5), 2);
            assert_eq!([owner.recv(), owner.recv()], [5, 5]);
            writing.join().unwrap();
        });
    };
    check();
    with_membarrier(check);
}

/// Under loom a word has two bits: the pairs of keys share a leaf, and only a summary.
#[test]
fn lanes_that_were_set_aside_and_ring_together_are_both_found() {
    for keys in [[0, 1], [1, 2]] {
        model(1, move || {
            let mut owner = Owner::new();
            let writers = keys.map(|key| owner.add_lane(key));
            assert_eq!(owner.try_recv(Look::Everything), None);
            let writing = writers.map(|writer| commit_on_a_thread(writer, 1));
            let mut found = [owner.recv(), owner.recv()];
            found.sort();
            assert_eq!(found, keys);
            let _writers = writing.map(|thread| thread.join().unwrap());
        });
    }
}

#[test]
fn a_mark_is_not_lost_to_a_poll_that_races_with_it() {
    let seen = loom_rig::outcomes(3, || {
        let mut owner = Owner::new();
        let writer = owner.add_lane(3);
        assert_eq!(owner.try_recv(Look::Everything), None);
        let writing = commit_on_a_thread(writer, 1);
        let polling = thread::spawn(move || (owner.try_recv(Look::Everything), owner));
        let _writer = writing.join().unwrap();
        let (first, mut owner) = polling.join().unwrap();
        assert_eq!(first.or_else(|| owner.try_recv(Look::Everything)), Some(3));
        first.is_some()
    });
    assert_eq!(seen, [false, true]);
}

#[test]
fn a_flush_on_an_active_lane_ends_the_owners_nap() {
    model(3, || {
        let mut owner = Owner::new();
        let mut writer = owner.add_lane(0);
        writer.reserve(0).unwrap().commit();
        let flushing = thread::spawn(move || {
            writer.flush();
            writer
        });
        let doorbell = owner.set.doorbell().clone();
        loop {
            let ticket = doorbell.arm(Interest::DATA, Look::Batches);
            if owner.try_recv(Look::Batches).is_some() {
                break;
            }
            doorbell.sleep(ticket, None);
        }
        flushing.join().unwrap();
    });
}
