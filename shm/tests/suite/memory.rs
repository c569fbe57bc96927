//! How many messages a broadcast holds, and how much memory it takes for them.

use eyewall_shm::{Builder, Channel, Receiver, Sender};

use crate::fixture::{frame, segment_memory};

const MIB: u64 = 1 << 20;

fn ends(channel: &Channel, receivers: usize) -> (Sender, Vec<Receiver>) {
    (channel.sender().unwrap(), (0..receivers).map(|_| channel.receiver().unwrap()).collect())
}

/// Sends until the channel is full, and returns how many messages it took. `lengths` gives the
/// length of each reservation, and the length to which it is truncated.
fn fill(sender: &mut Sender, mut lengths: impl FnMut() -> (usize, usize)) -> usize {
    let send = || {
        let (reserved, kept) = lengths();
        let mut slot = sender.try_reserve(reserved).ok()?;
        slot.truncate(kept);
        slot.publish();
        Some(())
    };
    std::iter::from_fn(send).count()
}

/// Passes `count` messages of `len` bytes to every receiver, one at a time.
fn pass(sender: &mut Sender, receivers: &mut [Receiver], count: u64, len: usize) {
    for number in 0..count {
        let mut slot = sender.try_reserve(len).unwrap();
        slot[..8].copy_from_slice(&number.to_le_bytes());
        slot.publish();
        for receiver in &mut *receivers {
            assert_eq!(receiver.try_recv().unwrap()[..8], number.to_le_bytes());
        }
    }
}

#[test]
fn a_broadcast_of_16_mib_holds_16_513_messages_of_1000_bytes() {
    let channel = Builder::one_to_many(8).capacity(16 << 20).anonymous::<[u8]>().unwrap();
    let (mut sender, mut receivers) = ends(&channel, 2);
    let sent = (0..).take_while(|&number| sender.try_send(&frame(number, 1000)).is_ok()).count();
    assert_eq!(sent, 16_513);
    for receiver in &mut receivers {
        for number in 0..16_513 {
            assert_eq!(*receiver.try_recv().unwrap(), frame(number, 1000));
        }
    }
}

#[test]
fn a_broadcast_holds_at_least_as_many_messages_of_any_sizes_as_layout_1() {
    let held = |version, shortest: usize, longest: usize, reserved: usize| {
        let builder = Builder::one_to_many(2).capacity(256 << 10).layout_version(version);
        let (mut sender, _receivers) = ends(&builder.anonymous::<[u8]>().unwrap(), 1);
        let mut random = fastrand::Rng::with_seed(1);
        fill(&mut sender, || {
            let len = random.usize(shortest..=longest);
            (len.max(reserved), len)
        })
    };
    let single = [0, 9, 1000, 1024, 1025, 1033, 1089, 4097, 65_521, 131_056].map(|len| (len, len));
    for (shortest, longest) in single.into_iter().chain([(0, 2000), (1025, 1100), (0, 60_000)]) {
        for reserved in [0, 2000] {
            let [old, new] = [1, 2].map(|version| held(version, shortest, longest, reserved));
            assert!(new >= old, "{new} of {old} messages of {shortest} to {longest} bytes");
        }
    }
}

#[test]
fn large_messages_need_about_one_buffer_at_the_default_capacity() {
    let channel = Builder::one_to_many(8).anonymous::<[u8]>().unwrap();
    assert!(segment_memory(&channel) < MIB + MIB / 16);
    let (mut sender, mut receivers) = ends(&channel, 3);
    // These are enough for the references to go all the way round the lanes.
    for _ in 0..110 {
        pass(&mut sender, &mut receivers, 300, 1025);
        assert!(segment_memory(&channel) < MIB + MIB / 6);
    }
    assert_eq!(fill(&mut sender, || (1025, 1025)), 1008);
    assert!(segment_memory(&channel) < MIB + MIB / 4);
}

#[test]
fn the_memory_of_a_burst_of_small_messages_is_given_back_and_can_be_had_again() {
    let channel = Builder::one_to_many(8).anonymous::<[u8]>().unwrap();
    let (mut sender, mut receivers) = ends(&channel, 3);
    for is_replaced in [false, true] {
        let burst = fill(&mut sender, || (1000, 1000));
        assert!(burst >= 1031, "only {burst} messages");
        assert!(segment_memory(&channel) > 4 * MIB);
        if is_replaced {
            drop(sender);
            sender = channel.sender().unwrap();
        }
        for receiver in &mut receivers {
            let received = std::iter::from_fn(|| receiver.try_recv().ok().map(drop)).count();
            assert_eq!(received, burst);
        }
        pass(&mut sender, &mut receivers, 1100, 2000);
        assert!(segment_memory(&channel) < MIB + MIB / 6);
    }
}

#[test]
fn giving_memory_back_spares_what_a_lagging_receiver_has_not_read() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let channel = Builder::one_to_many(1).capacity(32 << 10).anonymous::<[u8]>().unwrap();
        let (mut sender, mut receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
        let message = |number: u64| {
            let is_large = (number / 400).is_multiple_of(2) || number.is_multiple_of(7);
            frame(number + 1, if is_large { 1100 } else { number as usize % 1000 })
        };
        let (mut sent, mut received) = (0, 0);
        while received < 4000 {
            while random.u8(..60) != 0 && sender.try_send(&message(sent)).is_ok() {
                sent += 1;
            }
            for _ in 0..random.u64(..=sent - received) {
                assert_eq!(*receiver.try_recv().unwrap(), message(received));
                received += 1;
            }
        }
    }
}
