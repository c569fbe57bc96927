//! The bytes of a segment: a stored sample of the layout, and garbage in place of any part of it.

#![cfg(target_endian = "little")]

use std::{fs::File, os::unix::fs::FileExt, path::Path, time::Duration};

use eyewall_shm::{Builder, Channel, Corrupt, Error, Gone, RecvError, SendError, service};

use crate::fixture::{frame, image, segment, why_gone};

const SAMPLE: &[u8] = include_bytes!("../samples/layout-1.bin");
const BROADCAST_SAMPLE: &[u8] = include_bytes!("../samples/layout-2.bin");

// Offsets in the sample, as `docs/shm-layout.md` gives them.
const VERSION: usize = 8;
const HEADER_END: usize = 256;
const ROWS: usize = 384;
const WRITTEN: u64 = 2176 + 128;
const CONSUMED: u64 = 2176 + 512;
const BYTES: u64 = 3712;

fn builder() -> Builder {
    Builder::many_to_one(2).capacity(128)
}

fn sample() -> Channel<u32> {
    builder().adopt(segment(SAMPLE)).unwrap()
}

#[test]
fn the_stored_sample_is_what_this_release_writes() {
    let channel = builder().anonymous::<u32>().unwrap();
    let mut receiver = channel.receiver().unwrap();
    let mut first = channel.sender().unwrap();
    let mut batch = first.reserve(3).unwrap();
    batch.copy_from_slice(&[10, 11, 12]);
    batch.publish();
    drop(first);
    let mut second = channel.sender().unwrap();
    second.send(&20).unwrap();
    drop(receiver.try_recv().unwrap());

    assert_is_sample(&image(&channel), SAMPLE, "layout-1.bin");
}

fn assert_is_sample(written: &[u8], sample: &[u8], name: &str) {
    if written != sample {
        let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::write(&copy, written).unwrap();
        panic!("the layout has changed: raise its version, and add {copy:?} as a new sample");
    }
}

#[test]
fn the_stored_sample_opens_and_reads_on() {
    let mut receiver = sample().receiver().unwrap();
    assert_eq!(*receiver.try_recv_batch().unwrap(), [11, 12]);
    assert_eq!(why_gone(receiver.try_recv()), Gone::Closed);
    assert_eq!(*receiver.try_recv().unwrap(), 20);
    assert_eq!(why_gone(receiver.try_recv()), Gone::Died);
}

#[test]
fn any_damage_to_the_header_or_the_size_is_named() {
    for offset in 0..HEADER_END {
        let mut damaged = SAMPLE.to_vec();
        damaged[offset] ^= 0x10;
        match (offset, builder().adopt::<u32>(segment(&damaged))) {
            (..VERSION, Err(Error::WrongMagic)) => {}
            (VERSION..12, Err(Error::WrongVersion { expected: 1, .. })) => {}
            (12.., Err(Error::Corrupt(_))) => {}
            (_, other) => panic!("at {offset}: {other:?}"),
        }
    }
    for len in [12, HEADER_END, SAMPLE.len() - 1] {
        assert!(matches!(builder().adopt::<u32>(segment(&SAMPLE[..len])), Err(Error::Corrupt(_))));
    }
}

#[test]
fn lanes_that_overlap_are_refused_and_rows_are_read_only_once() {
    let mut damaged = SAMPLE.to_vec();
    damaged.copy_within(ROWS..ROWS + 8, ROWS + 16);
    assert!(matches!(builder().adopt::<u32>(segment(&damaged)), Err(Error::Corrupt(_))));

    let channel = builder().anonymous::<u32>().unwrap();
    let file = File::from(channel.descriptor().unwrap());
    file.write_all_at(&damaged[ROWS..ROWS + 32], ROWS as u64).unwrap();
    let mut senders = [1, 2].map(|_| channel.sender().unwrap());
    let mut slots = senders.each_mut().map(|sender| sender.reserve(1).unwrap());
    (slots[0][0], slots[1][0]) = (1, 2);
    assert_eq!(slots.map(|slot| slot[0]), [1, 2]);
}

#[test]
fn a_wild_sequence_or_length_is_an_error() {
    let damaged = |offset, value: u64| {
        let channel = sample();
        let ends = (channel.sender().unwrap(), channel.receiver().unwrap());
        File::from(channel.descriptor().unwrap())
            .write_all_at(&value.to_le_bytes(), offset)
            .unwrap();
        ends
    };
    let first_damage = |mut receiver: eyewall_shm::Receiver<u32>| {
        (0..8).find_map(|_| match receiver.recv_timeout(Duration::ZERO) {
            Err(RecvError::Corrupt(corrupt)) => Some(corrupt),
            _ => None,
        })
    };
    assert_eq!(first_damage(damaged(WRITTEN, 1 << 40).1), Some(Corrupt::Sequence));
    // Past the lane, too short for a sequence number, and not a whole number of messages.
    for len in [1 << 20, 4, 19] {
        assert_eq!(first_damage(damaged(BYTES, 1 << 40 | len).1), Some(Corrupt::Record));
    }
    let (mut sender, _receiver) = damaged(CONSUMED, 1 << 40);
    assert_eq!(sender.drain(), Err(SendError::Corrupt(Corrupt::Sequence)));
}

#[test]
fn garbage_anywhere_never_panics_or_hangs() {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut damage_found, words) = (0, SAMPLE.len() as u64 / 8);
    for round in 0..4000 {
        let builder = [builder(), Builder::one_to_many(2).capacity(128)][round % 2].clone();
        let channel = builder.anonymous::<u64>().unwrap();
        let file = File::from(channel.descriptor().unwrap());
        let (mut sender, mut receiver) = (channel.sender().ok(), channel.receiver().ok());
        for _ in 0..24 {
            match random.u8(..8) {
                0 | 1 => {
                    // Most of a segment is padding, so aim at the start of a line half of the time.
                    let word = random.u64(..words) & [!0, !15][random.usize(..2)];
                    let value = random.u64(..) >> random.u32(..64) << [0, 3, 32][random.usize(..3)];
                    file.write_all_at(&value.to_le_bytes(), 8 * word).unwrap();
                }
                2 => {
                    drop(sender.take());
                    sender = channel.sender().ok();
                }
                3 => {
                    drop(receiver.take());
                    receiver = channel.lossy_receiver().or_else(|_| channel.receiver()).ok();
                }
                4 | 5 => {
                    let slot = sender.as_mut().map(|sender| sender.try_reserve(random.usize(..4)));
                    slot.into_iter().flatten().for_each(|slot| slot.publish());
                }
                _ => {
                    let received =
                        receiver.as_mut().map(|end| end.try_recv().map(|number| *number));
                    damage_found +=
                        usize::from(matches!(received, Some(Err(RecvError::Corrupt(_)))));
                }
            }
        }
    }
    assert!(damage_found > 100, "the garbage was noticed only {damage_found} times");
}

fn broadcast() -> Builder {
    Builder::one_to_many(1).capacity(4096)
}

#[test]
fn the_stored_broadcast_is_what_this_release_writes() {
    let channel = broadcast().anonymous::<[u8]>().unwrap();
    let (mut sender, _receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    sender.send(b"small").unwrap();
    sender.send(&frame(9, 1500)).unwrap();
    assert_is_sample(&image(&channel), BROADCAST_SAMPLE, "layout-2.bin");
}

#[test]
fn the_stored_broadcast_opens_and_has_its_last_message() {
    let channel = broadcast().adopt::<[u8]>(segment(BROADCAST_SAMPLE)).unwrap();
    assert_eq!(*channel.receiver().unwrap().try_recv_latest().unwrap(), frame(9, 1500));
}

/// This follows `docs/shm-layout.md` step by step, as a reader in another language would.
#[test]
fn the_layouts_page_leads_to_the_stored_broadcasts_messages() {
    let word =
        |at: usize| u64::from_le_bytes(*BROADCAST_SAMPLE[at..].first_chunk().unwrap()) as usize;
    let half = |at: usize| word(at) & 0xffff_ffff;
    let after = |start: usize, size: usize| (start + size).next_multiple_of(128);
    let (doorbell_count, lanes) = (half(24), half(28));
    let rows = 384 + 256;
    let slots = after(rows, 16 * lanes);
    let doorbells = after(slots, 8 * (lanes + 1));
    let histories = after(doorbells, 128 * doorbell_count);
    let controls = after(histories, 384 * (lanes + 1));
    let latest = after(controls, 768 * lanes);
    let arena = word(16) - word(384);
    assert_eq!((half(8), half(12), word(slots + 8)), (2, 3, 1 << 32 | 1));

    let small = word(rows);
    assert_eq!((half(small), half(small + 4), word(small + 8)), (8 + 5, 1 << 8 | 1, 0));
    assert_eq!(&BROADCAST_SAMPLE[small + 16..][..5], b"small");
    let large = small + 24;
    assert_eq!((word(large + 8), half(large + 24), half(large + 28)), (1 << 63 | 1, 1500, 1));
    assert_eq!(BROADCAST_SAMPLE[arena + word(large + 16)..][..1500], frame(9, 1500));
    assert_eq!((word(controls), word(controls + 128)), (56, 56));

    let cell = latest + 128 + word(latest) % 8 * 1152;
    assert_eq!((word(cell), word(cell + 8)), (1 << 32 | 2 << 30 | 1500, 1));
    assert_eq!(word(cell + 16), word(large + 16));
    assert_eq!((word(histories + 384 + 136), word(latest)), (1 << 32 | 1, 2));
}

/// Writes a random word at the start of a line, or shortly after it, where the fields are.
fn scribble(file: &File, random: &mut fastrand::Rng, bytes: u64) {
    let offset = random.u64(..bytes / 128) * 128 + 8 * random.u64(..4);
    let value = random.u64(..) >> random.u32(..64) << [0, 3, 30, 32][random.usize(..4)];
    file.write_all_at(&value.to_le_bytes(), offset).unwrap();
}

#[test]
fn garbage_in_a_broadcast_or_a_service_of_layout_2_never_panics_or_hangs() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut damage_found = 0;
    for _ in 0..400 {
        let channel = broadcast().anonymous::<[u8]>().unwrap();
        let file = File::from(channel.descriptor().unwrap());
        let (mut sender, mut receiver) = (channel.sender().ok(), channel.lossy_receiver().ok());
        let service = service::Builder::new(1)
            .capacity(128)
            .wait(eyewall_shm::Wait::Sleep)
            .anonymous::<u64, [u8]>()
            .unwrap();
        let service_file = File::from(service.descriptor().unwrap());
        let (mut server, mut client) = (service.server().unwrap(), service.client().unwrap());
        for _ in 0..60 {
            scribble(&file, &mut random, 13 << 10);
            scribble(&service_file, &mut random, 3 << 10);
            if random.u8(..8) == 0 {
                drop(sender);
                sender = channel.sender().ok();
            }
            if let Some(sender) = &mut sender {
                let _ = sender.try_send(&frame(1, random.usize(..2032)));
                let _ = sender.backlog();
            }
            let receiver = receiver.as_mut().unwrap();
            let received = match random.bool() {
                true => receiver.try_recv().map(|message| message.to_vec()),
                false => receiver.try_recv_latest().map(|message| message.to_vec()),
            };
            damage_found += usize::from(matches!(received, Err(RecvError::Corrupt(_))));
            let _ = client.call_timeout(&1, Duration::ZERO).map(|reply| reply.to_vec());
            let _ = server.try_recv().map(|request| request.reply(b"reply"));
        }
    }
    assert!(damage_found > 100, "the garbage was noticed only {damage_found} times");
}
