//! The ready set's promises.

use std::{
    thread,
    time::{Duration, Instant},
};

use eyewall_ring::{
    Doorbell, Interest, Look, ReadySet, Wait,
    lane::{Builder, Reader, SendError, Writer},
};

const TIMEOUT: Duration = Duration::from_secs(30);

struct Lanes {
    set: ReadySet,
    readers: Vec<Reader>,
    /// How often the set has asked about a lane.
    looks: usize,
}

impl Lanes {
    fn new(count: usize) -> (Self, Vec<Writer>) {
        let (writers, readers): (Vec<_>, Vec<Reader>) =
            (0..count).map(|_| Builder::new(256).build().unwrap()).unzip();
        let mut set = ReadySet::new(Doorbell::new());
        for (key, reader) in readers.iter().enumerate() {
            set.insert(key, reader.doorbell(), Interest::DATA);
        }
        (Self { set, readers, looks: 0 }, writers)
    }

    fn poll(&mut self, look: Look) -> Vec<usize> {
        let is_ready = |key: usize, look| {
            self.looks += 1;
            self.readers[key].ready(look) != Ok(false)
        };
        let mut ready = self.set.poll(look, is_ready).to_vec();
        ready.sort();
        ready
    }

    fn wait(&mut self, wait: Wait) -> Vec<usize> {
        let doorbell = self.set.doorbell().clone();
        let poll = |look| Some(self.poll(look)).filter(|ready| !ready.is_empty());
        let deadline = Instant::now() + TIMEOUT;
        let ready = doorbell.wait_until(wait, Interest::DATA, Some(deadline), poll);
        assert!(Instant::now() < deadline, "no wake-up came");
        ready.unwrap()
    }

    /// Polls until the set has set every lane aside.
    fn settle(&mut self) {
        for _ in 0..10 {
            assert_eq!(self.poll(Look::Everything), []);
        }
        self.looks = 0;
    }
}

#[test]
fn a_message_beside_many_idle_lanes_costs_a_look_at_its_own_lane_only() {
    let (mut lanes, mut writers) = Lanes::new(9000);
    lanes.settle();
    for key in [0, 63, 64, 4095, 4096, 8999] {
        writers[key].reserve(0).unwrap().commit();
        assert_eq!(lanes.poll(Look::Batches), [key]);
        assert_eq!(lanes.looks, 1);
        drop(lanes.readers[key].take().unwrap());
        lanes.settle();
    }
}

#[test]
fn a_lane_is_reported_for_as_long_as_it_is_ready() {
    let (mut lanes, mut writers) = Lanes::new(3);
    lanes.settle();
    writers[0].send(b"unread").unwrap();
    drop(writers.pop());
    for _ in 0..20 {
        assert_eq!(lanes.poll(Look::Everything), [0, 2]);
    }
    lanes.set.remove(2);
    assert_eq!(lanes.poll(Look::Everything), [0]);
    assert_eq!(lanes.set.ready(), [0]);
}

#[test]
fn a_key_can_be_used_again_and_a_removed_lane_is_never_looked_at() {
    let (mut lanes, mut writers) = Lanes::new(1);
    lanes.settle();
    lanes.set.remove(0);
    writers[0].send(b"unheard").unwrap();
    for key in [0, 1] {
        lanes.set.activate(key);
        lanes.set.set_interest(key, Interest::SPACE);
    }
    assert_eq!((lanes.poll(Look::Everything), lanes.looks), (vec![], 0));
    for _ in 0..2 {
        lanes.set.insert(0, lanes.readers[0].doorbell(), Interest::DATA);
    }
    assert_eq!(lanes.poll(Look::Everything), [0]);
}

#[test]
fn a_lane_that_rings_the_sets_own_doorbell_is_never_set_aside() {
    let (mut lanes, _) = Lanes::new(0);
    let lane = Builder::new(256).reader_doorbell(lanes.set.doorbell().clone());
    let (mut writer, reader) = lane.build().unwrap();
    lanes.set.insert(0, reader.doorbell(), Interest::DATA);
    lanes.readers.push(reader);
    lanes.settle();
    writer.send(b"hello").unwrap();
    assert_eq!(lanes.poll(Look::Batches), [0]);
}

#[test]
fn a_lane_is_rung_for_its_interest_only() {
    let (mut writer, mut reader) = Builder::new(64).build().unwrap();
    while writer.try_send(&[0; 24]) != Err(SendError::Full) {}
    let mut set = ReadySet::new(Doorbell::new());
    set.insert(0, writer.doorbell(), Interest::DATA);
    let mut has_room = |set: &mut ReadySet| {
        set.poll(Look::Everything, |_, look| writer.ready(24, look).unwrap()) == [0]
    };
    assert!((0..10).all(|_| !has_room(&mut set)));
    set.set_interest(0, Interest::SPACE);
    assert!((0..10).all(|_| !has_room(&mut set)));
    drop(reader.try_recv().unwrap());
    assert!(has_room(&mut set));
}

#[test]
#[should_panic(expected = "keys end at 16777215")]
fn a_key_past_the_limit_is_refused() {
    let mut set = ReadySet::new(Doorbell::new());
    set.insert(ReadySet::MAX_KEY + 1, &Doorbell::new(), Interest::DATA);
}

#[test]
fn every_message_of_many_threads_arrives_in_order_under_every_wait() {
    const ROUNDS: u8 = 40;
    for wait in [Wait::Spin, Wait::Yield, Wait::Sleep, Wait::Adaptive] {
        let (mut lanes, mut writers) = Lanes::new(90);
        let mut received = [0; 90];
        thread::scope(|scope| {
            for writers in writers.chunks_mut(30) {
                scope.spawn(move || {
                    for round in 0..ROUNDS {
                        for writer in writers.iter_mut() {
                            let mut slot = writer.reserve_timeout(1, TIMEOUT).unwrap();
                            slot[0] = round;
                            slot.commit();
                        }
                        // Pauses of all lengths, so that lanes are set aside and come back.
                        thread::sleep(Duration::from_micros(20) * u32::from(round));
                    }
                });
            }
            while received != [ROUNDS; 90] {
                for key in lanes.wait(wait) {
                    while let Some(message) = lanes.readers[key].take() {
                        assert_eq!(*message, [received[key]]);
                        received[key] += 1;
                    }
                }
            }
        });
    }
}
