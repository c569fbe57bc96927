//! Models of attaching, detaching and taking over, on the shipped slot, history and lane.

use std::sync::Arc;

use loom::{
    cell::UnsafeCell,
    sync::atomic::{AtomicBool, Ordering},
    thread::{self, JoinHandle},
};
use loom_ring::{
    Doorbell, Interest, Look, Wait,
    lane::{self, MIN_CAPACITY, Storage},
};

use crate::protocol::{ExitReason, Gap, Owner, OwnerSlot, PartyId, SlotHistory};

/// One slot of a segment, and the kernel's view of party 0, the only one that dies.
#[derive(Default)]
struct World {
    slot: OwnerSlot,
    history: SlotHistory,
    died: AtomicBool,
    /// What the slot guards. Loom fails the model if two accesses are not ordered.
    work: UnsafeCell<u32>,
}

// SAFETY: loom checks every access to the cell.
unsafe impl Sync for World {}

impl World {
    fn is_alive(&self, party: PartyId) -> bool {
        // Acquire: the kernel drops a lock only after all that its process did.
        party != PartyId::nth(0) || !self.died.load(Ordering::Acquire)
    }

    fn die(&self) {
        self.died.store(true, Ordering::Release);
    }

    fn claim(&self, party: u32) -> Option<Owner> {
        self.slot.claim(PartyId::nth(party), false, |party| self.is_alive(party))
    }

    fn evict_dead(&self) {
        self.slot.evict_dead(|party| self.is_alive(party));
    }

    fn close(&self, owner: Owner, reason: ExitReason) {
        self.history.record_exit(owner, reason);
        self.slot.vacate(owner);
    }

    fn work(&self) -> u32 {
        // SAFETY: loom checks it.
        self.work.with_mut(|work| unsafe { work.replace(*work + 1) })
    }
}

fn model(preemptions: usize, body: fn(&Arc<World>)) {
    loom_rig::model(preemptions, move || body(&Arc::default()));
}

fn outcomes<T: Ord + Send + 'static>(preemptions: usize, body: fn(&Arc<World>) -> T) -> Vec<T> {
    loom_rig::outcomes(preemptions, move || body(&Arc::default()))
}

fn spawn<T: Send + 'static>(
    world: &Arc<World>,
    run: impl FnOnce(&World) -> T + Send + 'static,
) -> JoinHandle<T> {
    let world = world.clone();
    thread::spawn(move || run(&world))
}

/// A lane whose reader is woken by `doorbell`, and whose ends leave it open.
fn lane(doorbell: &Doorbell) -> (lane::Builder, Storage) {
    let builder = lane::Builder::new(MIN_CAPACITY).keep_open(true).writer_doorbell(Doorbell::new());
    (builder.reader_doorbell(doorbell.clone()), Storage::new(MIN_CAPACITY).unwrap())
}

#[test]
fn parties_that_come_and_go_hold_a_slot_one_at_a_time() {
    model(4, |world| {
        let visit = |party| {
            move |world: &World| {
                let owner = world.claim(party)?;
                assert_eq!(world.work() + 1, owner.generation());
                world.close(owner, ExitReason::Closed);
                Some(())
            }
        };
        let visits = [1, 2, 3].map(|party| spawn(world, visit(party)));
        let served = visits.into_iter().filter_map(|visit| visit.join().unwrap()).count();
        assert!(served > 0);
        assert_eq!(world.slot.get().first_unended() as usize, served + 1);
    });
}

#[test]
fn one_successor_takes_a_dead_holders_slot_and_a_late_eviction_spares_it() {
    let taken = outcomes(3, |world| {
        world.claim(0).unwrap();
        let succeed = |party| {
            move |world: &World| world.claim(party).inspect(|_| assert_eq!(world.work(), 1))
        };
        let successors = [1, 2].map(|party| spawn(world, succeed(party)));
        let watcher = spawn(world, World::evict_dead);
        world.work();
        world.die();
        watcher.join().unwrap();
        let owners = successors.map(|successor| successor.join().unwrap());
        match owners {
            [Some(owner), None] | [None, Some(owner)] => assert_eq!(world.slot.get(), owner),
            both => assert_eq!(both, [None, None]),
        }
        owners.map(|owner| owner.is_some())
    });
    assert_eq!(taken, [[false, false], [false, true], [true, false]]);
}

#[test]
fn a_close_is_never_reported_as_a_death_even_once_it_is_forgotten() {
    let ended = outcomes(4, |world| {
        let reasons = [ExitReason::Closed, ExitReason::Panicked, ExitReason::Panicked];
        let holders = spawn(world, move |world| {
            reasons.into_iter().for_each(|reason| world.close(world.claim(1).unwrap(), reason));
        });
        let looking = spawn(world, move |world| {
            let (mut next, unended) = (1, world.slot.get().first_unended());
            while let Some((generation, reason)) = world.history.next_exit(&mut next, unended) {
                assert_eq!(reason, reasons[generation as usize - 1]);
            }
            unended - 1
        });
        holders.join().unwrap();
        looking.join().unwrap()
    });
    assert_eq!(ended, [0, 1, 2, 3]);
}

#[test]
fn whoever_hears_of_a_death_finds_all_that_was_committed() {
    let heard = outcomes(3, |world| {
        let doorbell = Doorbell::new();
        let (builder, storage) = lane(&doorbell);
        world.claim(0).unwrap();
        // SAFETY: these are the lane's only ends.
        let (mut writer, mut reader) = unsafe {
            (
                builder.attach_writer(storage.clone()).unwrap(),
                builder.attach_reader(storage).unwrap(),
            )
        };
        let dying = spawn(world, move |world| {
            writer.try_reserve(1).unwrap().commit();
            writer.try_reserve(2).unwrap().fill(9);
            world.die();
            writer
        });
        let watcher = spawn(world, World::evict_dead);
        let looking = spawn(world, move |world| {
            let heard = world.slot.get().has_ended(1);
            if heard {
                assert_eq!(reader.try_recv().unwrap().len(), 1);
                assert!(reader.try_recv().is_err());
                assert_eq!(world.history.next_exit(&mut 1, 2), Some((1, ExitReason::Died)));
            }
            heard
        });
        let _writer = dying.join().unwrap();
        watcher.join().unwrap();
        looking.join().unwrap()
    });
    assert_eq!(heard, [false, true]);
}

#[test]
fn a_successor_resumes_a_lane_under_a_sleeping_reader() {
    model(2, |world| {
        let (builder, storage) = lane(&Doorbell::new());
        let builder = builder.wait(Wait::Sleep);
        // SAFETY: this is the lane's only reader.
        let mut reader = unsafe { builder.attach_reader(storage.clone()) }.unwrap();
        let serve = |party: u32| {
            let (builder, storage) = (builder.clone(), storage.clone());
            move |world: &World| {
                let Some(owner) = world.claim(party) else { return 0 };
                // SAFETY: the slot says that there is no other writer, and loom checks that.
                let mut writer = unsafe { builder.attach_writer(storage) }.unwrap();
                let mut record = writer.try_reserve(1).unwrap();
                record[0] = owner.generation() as u8;
                record.commit();
                drop(writer);
                if party == 0 {
                    world.die()
                } else {
                    world.close(owner, ExitReason::Closed)
                }
                1
            }
        };
        let writers = [0, 1].map(|party| spawn(world, serve(party)));
        assert_eq!(*reader.recv().unwrap(), [1]);
        if writers.into_iter().map(|writer| writer.join().unwrap()).sum::<u32>() == 2 {
            assert_eq!(*reader.try_recv().unwrap(), [2]);
        }
    });
}

#[test]
fn a_departure_wakes_a_sleeping_peer() {
    model(4, |world| {
        let (doorbell, owner) = (Doorbell::new(), world.claim(1).unwrap());
        let theirs = doorbell.clone();
        let leaving = spawn(world, move |world| {
            world.close(owner, ExitReason::Closed);
            theirs.ring();
        });
        let has_left = |_| world.slot.get().has_ended(1).then_some(());
        assert_eq!(doorbell.wait_until(Wait::Sleep, Interest::DATA, None, has_left), Some(()));
        leaving.join().unwrap();
    });
}

#[test]
fn a_lossy_receiver_is_told_of_each_gap_in_its_place() {
    model(3, |world| {
        // Without `membarrier`, the fence of each send would order the count as well.
        let build = || lane::Builder::new(MIN_CAPACITY).build().unwrap();
        let (mut writer, mut reader) = loom_ring::with_membarrier(build);
        let sending = spawn(world, move |world| {
            // The second message finds no room.
            for sequence in 0..3 {
                if sequence == 1 || world.history.is_cut_off() {
                    world.history.miss(Gap { messages: 1, ..Gap::default() });
                } else {
                    writer.try_send(&[sequence]).unwrap();
                }
            }
            writer
        });
        let mut expected = 0;
        let mut receive = || {
            let cut_off = world.history.is_cut_off();
            if reader.ready(Look::Everything).unwrap() {
                assert_eq!(*reader.take().unwrap(), [expected]);
                expected += 1;
            } else if cut_off {
                expected += world.history.rejoin().messages as u8;
            }
        };
        (0..2).for_each(|_| receive());
        let _writer = sending.join().unwrap();
        (0..3).for_each(|_| receive());
        assert_eq!(expected, 3);
    });
}
