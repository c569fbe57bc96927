//! A broadcast's large messages, which are written once and read in place by every receiver.

use std::collections::VecDeque;

use eyewall_shm::{Builder, Error, Gone, Receiver, RecvError, SendError};
use nix::sys::resource::{Resource, setrlimit};

use crate::{
    child::{Child, PATIENCE, in_child},
    fixture::{Place, frame, segment_memory, segment_size, why_gone},
};

const CAPACITY: usize = 16 << 10;
const LARGEST: usize = CAPACITY / 2 - 16;

fn builder() -> Builder {
    Builder::one_to_many(3).capacity(CAPACITY)
}

#[test]
fn every_receiver_reads_the_bytes_that_the_sender_wrote_and_the_segment_has_about_one_buffer() {
    let channel = Builder::one_to_many(8).capacity(32 << 20).anonymous::<[u8]>().unwrap();
    assert!(segment_memory(&channel) < 33 << 20);
    let mut receivers = [channel.receiver(), channel.lossy_receiver(), channel.receiver()];
    let mut sender = channel.sender().unwrap();
    let size = segment_size(&channel);
    for _ in 0..40 {
        let slot = sender.try_reserve(4 << 20).unwrap();
        let written = slot.as_ptr_range();
        slot.publish();
        for receiver in receivers.iter_mut().flatten() {
            assert_eq!(receiver.try_recv().unwrap().as_ptr_range(), written);
        }
    }
    assert_eq!(segment_size(&channel), size);
}

#[test]
fn batches_of_a_large_type_are_shared_and_can_be_read_singly() {
    let channel = builder().anonymous::<[u64; 200]>().unwrap();
    let mut receivers = [channel.receiver().unwrap(), channel.receiver().unwrap()];
    let mut sender = channel.sender().unwrap();
    for first in (0..60).step_by(3) {
        let mut slot = sender.try_reserve(5).unwrap();
        for (message, number) in slot.iter_mut().zip(first..) {
            message.fill(number);
        }
        slot.truncate(3);
        let start = slot.as_ptr();
        slot.commit();
        for receiver in &mut receivers {
            assert_eq!(*receiver.try_recv().unwrap(), [first; 200]);
            let rest = receiver.try_recv_batch().unwrap();
            assert_eq!((rest.sequence(), rest.as_ptr()), (first + 1, start.wrapping_add(1)));
            assert_eq!(*rest, [[first + 1; 200], [first + 2; 200]]);
        }
    }
}

#[test]
fn a_stopped_lossy_receiver_keeps_its_borrowed_message_and_holds_nobody_back() {
    in_child(|path, link| {
        let mut receiver = builder().open_path::<[u8]>(path).unwrap().lossy_receiver().unwrap();
        let borrowed = receiver.recv().unwrap();
        link.pause();
        assert_eq!(*borrowed, frame(0, LARGEST));
        drop(borrowed);
        assert_eq!(*receiver.recv().unwrap(), frame(1, LARGEST));
        assert_eq!(receiver.recv().unwrap_err(), RecvError::Lagged { missed: 198 });
    });
    let place = Place::new();
    let channel = builder().open_path::<[u8]>(&place.path).unwrap();
    let (mut sender, mut sibling) = (channel.sender().unwrap(), channel.receiver().unwrap());
    let mut child = Child::spawn(&place.path);
    sender.wait_for_receivers(2, PATIENCE).unwrap();
    for number in 0..200 {
        sender.try_send(&frame(number, LARGEST)).unwrap();
        assert_eq!(*sibling.try_recv().unwrap(), frame(number, LARGEST));
        if number == 0 {
            child.link.hear();
        }
    }
    child.link.tell(0);
    child.finish();
}

#[test]
fn lossy_receivers_hold_nobody_back_even_if_the_segment_cannot_grow() {
    in_child(|_, _| {
        let channel = builder().anonymous::<[u8]>().unwrap();
        let (mut sender, mut sibling) = (channel.sender().unwrap(), channel.receiver().unwrap());
        let mut stalled = channel.lossy_receiver().unwrap();
        let size = segment_size(&channel);
        setrlimit(Resource::RLIMIT_FSIZE, size, size).unwrap();
        for number in 0..50 {
            sender.try_send(&frame(number, LARGEST)).unwrap();
            assert_eq!(*sibling.try_recv().unwrap(), frame(number, LARGEST));
        }
        for number in 0..2 {
            assert_eq!(*stalled.try_recv().unwrap(), frame(number, LARGEST));
        }
        assert_eq!(stalled.try_recv().unwrap_err(), RecvError::Lagged { missed: 48 });
        sender.try_send(&frame(50, LARGEST)).unwrap();
        assert_eq!(*stalled.try_recv().unwrap(), frame(50, LARGEST));
    });
    Child::spawn("").finish();
}

#[test]
fn a_new_sender_does_not_write_over_what_its_predecessor_left_unread() {
    let channel = builder().anonymous::<[u8]>().unwrap();
    let mut receiver = channel.receiver().unwrap();
    channel.sender().unwrap().send(&frame(100, LARGEST)).unwrap();
    let borrowed = receiver.try_recv().unwrap();
    let mut successor = channel.sender().unwrap();
    successor.try_send(&frame(0, LARGEST)).unwrap();
    assert_eq!(successor.try_send(&frame(1, LARGEST)), Err(SendError::Full));
    assert_eq!(*borrowed, frame(100, LARGEST));
    drop(borrowed);
    successor.try_send(&frame(1, LARGEST)).unwrap();
    assert_eq!(why_gone(receiver.try_recv()), Gone::Closed);
    assert_eq!(*receiver.try_recv().unwrap(), frame(0, LARGEST));
}

#[test]
fn the_layout_can_be_chosen_within_its_limits() {
    let size =
        |builder: Builder| builder.anonymous::<[u8]>().map(|channel| segment_memory(&channel));
    let wide = Builder::one_to_many(16);
    assert!(size(wide.clone()).unwrap() < 5 << 18);
    assert!(size(wide.clone().layout_version(1)).unwrap() > 16 << 20);
    for version in [0, 3] {
        let refused = size(wide.clone().layout_version(version));
        assert!(matches!(refused, Err(Error::OutOfRange { min: 1, max: 2, .. })));
    }
}

#[test]
fn stalled_lossy_receivers_keep_the_segment_within_its_stated_bound() {
    let channel = Builder::one_to_many(8).capacity(CAPACITY).anonymous::<[u8]>().unwrap();
    let mut sender = channel.sender().unwrap();
    let mut stalled = Vec::new();
    for _ in 0..8 {
        stalled.push(channel.lossy_receiver().unwrap());
        for number in 0..10 {
            sender.try_send(&frame(number, LARGEST)).unwrap();
        }
    }
    let bound = 8 * CAPACITY + (8 + 3) * CAPACITY + (20 << 10) + 8 * (2 << 10);
    assert!((16 * CAPACITY..=bound).contains(&(segment_size(&channel) as usize)));
}

/// A receiver, with the serial numbers of the messages that were sent to it and not yet accounted
/// for.
struct Model {
    receiver: Receiver,
    is_lossy: bool,
    unread: VecDeque<u64>,
}

fn message_with(serial: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(serial);
    let longest = [100, 1100, 3000, LARGEST][random.usize(..4)];
    frame(serial, random.usize(8..=longest))
}

impl Model {
    fn receive(&mut self) {
        match self.receiver.try_recv() {
            Ok(message) => assert_eq!(*message, message_with(self.unread.pop_front().unwrap())),
            Err(RecvError::Lagged { missed }) if self.is_lossy => {
                self.unread.drain(..missed as usize);
            }
            Err(RecvError::Empty) => assert!(self.unread.is_empty()),
            other => assert_eq!(why_gone(other), Gone::Closed),
        }
    }
}

#[test]
fn any_mix_of_sizes_lags_and_successors_delivers_every_message_whole() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let version = if seed == 0 { 1 } else { 2 };
        let channel = builder().layout_version(version).anonymous::<[u8]>().unwrap();
        let mut sender = channel.sender().unwrap();
        let mut models: [Option<Model>; 3] = [None, None, None];
        let mut serial = 0;
        for _ in 0..1500 {
            let index = random.usize(..3);
            match (random.u8(..40), &mut models[index]) {
                (0, model) => *model = None,
                (1, _) => {
                    drop(sender);
                    sender = channel.sender().unwrap();
                }
                (2..20, _) => match sender.try_send(&message_with(serial)) {
                    Ok(()) => {
                        for model in models.iter_mut().flatten() {
                            model.unread.push_back(serial);
                        }
                        serial += 1;
                    }
                    Err(error) => {
                        assert_eq!(error, SendError::Full);
                        let lags = |model: &Model| !model.is_lossy && !model.unread.is_empty();
                        assert!(models.iter().flatten().any(lags), "seed {seed}");
                        for model in models.iter_mut().flatten().filter(|it| !it.is_lossy) {
                            model.receive();
                        }
                    }
                },
                (_, Some(model)) => model.receive(),
                (_, vacant) => {
                    let is_lossy = random.bool();
                    let claimed =
                        if is_lossy { channel.lossy_receiver() } else { channel.receiver() };
                    let receiver = claimed.unwrap();
                    *vacant = Some(Model { receiver, is_lossy, unread: VecDeque::new() });
                }
            }
        }
        assert!(serial > 200, "seed {seed} sent only {serial} messages");
    }
}
