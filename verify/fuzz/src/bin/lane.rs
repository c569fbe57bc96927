//! A lane's records and fragments. The first byte chooses how they reach a reader: as a stream from
//! a transport, or as damage to the lane's memory.

#![no_main]

use std::{cell::UnsafeCell, ptr::NonNull, sync::Arc};

use eyewall_fuzz::{sow, within};
use eyewall_ring::{
    Doorbell, Look,
    lane::{Builder, Outgoing, RecvError, Storage, mirror::Feed},
};
use libfuzzer_sys::arbitrary::{Result, Unstructured};

const CAPACITY: usize = 256;
const MAX_MESSAGE: usize = 1000;

/// A message's tag and bytes, or the length of one that is too large.
type Received = std::result::Result<(u32, Vec<u8>), u64>;

fn builder() -> Builder {
    Builder::new(CAPACITY).max_message(MAX_MESSAGE)
}

/// What a stream holds by the rules in `docs/wire.md`, and whether it keeps them.
fn model(stream: &[u8]) -> (Vec<Received>, bool) {
    let (mut received, mut at) = (Vec::new(), 0);
    let (mut missing, mut large) = (0, None);
    while let Some(header) = stream[at..].first_chunk().map(|it| u64::from_le_bytes(*it)) {
        let (len, tag) = (header as usize & 0x3fff_ffff, (header >> 32) as u32);
        let size = 8 + len.next_multiple_of(8);
        if at % CAPACITY + size > CAPACITY {
            return (received, false);
        }
        let Some(record) = stream.get(at..at + size) else { break };
        let payload = &record[8..8 + len];
        match header as u32 >> 30 {
            0 => {
                missing = 0;
                received.push(Ok((tag, payload.to_vec())));
            }
            2 if len == 8 => {
                missing = u64::from_le_bytes(payload.try_into().unwrap());
                large = (missing <= MAX_MESSAGE as u64).then_some((tag, Vec::new()));
                received.extend(large.is_none().then_some(Err(missing)));
            }
            1 => {}
            3 if missing == 0 => {}
            3 if len as u64 <= missing => {
                missing -= len as u64;
                large.iter_mut().for_each(|(_, bytes)| bytes.extend(payload));
                received.extend(large.take_if(|_| missing == 0).map(Ok));
            }
            _ => return (received, false),
        }
        at += size;
    }
    (received, true)
}

/// A reader gets just what the model finds, however the stream is cut up.
fn stream(piece: usize, stream: &[u8]) {
    let (mut feed, mut reader) = Feed::new(builder(), &Doorbell::new()).unwrap();
    let (mut received, mut rest, mut sound) = (Vec::new(), stream, true);
    while sound && !rest.is_empty() {
        feed.follow(Look::Everything);
        let len = piece.min(rest.len()).min((feed.limit() - feed.received()) as usize);
        assert!(len > 0, "the lane has stalled");
        sound = feed.write(rest.split_off(..len).unwrap()).is_ok();
        loop {
            received.push(match reader.try_recv() {
                Ok(message) => Ok((message.tag(), message.to_vec())),
                Err(RecvError::TooLarge { len, .. }) => Err(len),
                Err(RecvError::Empty) => break,
                Err(error) => panic!("{error}"),
            });
        }
    }
    assert_eq!((received, sound), model(stream));
}

/// An allocation of its own, so that the sanitizer sees any step outside it.
#[repr(align(128))]
struct Block<const N: usize>(UnsafeCell<[u8; N]>);

// SAFETY: the target has one thread.
unsafe impl<const N: usize> Sync for Block<N> {}

impl<const N: usize> Block<N> {
    fn new() -> Box<Self> {
        Box::new(Self([0; N].into()))
    }

    fn start(&self) -> NonNull<u8> {
        NonNull::new(self.0.get()).unwrap().cast()
    }
}

/// Both ends stay within the lane, whatever is written over it between their steps.
fn damage(mut script: Unstructured<'_>) -> Result<()> {
    let memory = Arc::new((Block::<{ Storage::CONTROL_SIZE }>::new(), Block::<CAPACITY>::new()));
    let (control, ring) = (memory.0.start(), memory.1.start());
    // SAFETY: the blocks are aligned and large enough, and the storage keeps them alive.
    let storage = unsafe { Storage::from_raw(control, ring, CAPACITY, memory) }.unwrap();
    let builder = builder().keep_open(true);
    let (mut writer, mut reader) = (None, None);
    while !script.is_empty() {
        let (action, number): (u8, u8) = script.arbitrary()?;
        let look = [Look::Batches, Look::Everything][usize::from(action / 16 % 2)];
        match action % 16 {
            0..3 => {
                let (block, offset) = match action % 16 {
                    0 => (control, usize::from(number) % 6 * 128),
                    _ => (ring, usize::from(number) / 8 * 8),
                };
                let bytes = script.bytes(1 + usize::from(action / 32))?;
                // SAFETY: at most a word is written, within its block, and nothing is borrowed now.
                unsafe { block.add(offset).as_ptr().copy_from(bytes.as_ptr(), bytes.len()) };
            }
            3 => writer = None,
            4 => reader = None,
            5..10 => {
                // SAFETY: the last writer has been dropped.
                writer = writer.or_else(|| unsafe { builder.attach_writer(storage.clone()) }.ok());
                let Some(writer) = &mut writer else { continue };
                let bytes = vec![number; number.into()];
                if action < 128 {
                    let _ = writer.advance(&mut Outgoing::new(0, &bytes), look);
                } else if let Ok(mut slot) = writer.try_reserve(bytes.len()) {
                    slot.copy_from_slice(&bytes);
                    slot.commit();
                }
                assert!(writer.backlog() <= CAPACITY);
                let _ = writer.is_drained();
            }
            _ => {
                // SAFETY: the last reader has been dropped.
                reader = reader.or_else(|| unsafe { builder.attach_reader(storage.clone()) }.ok());
                let Some(reader) = &mut reader else { continue };
                reader.defer_large(number >= 240);
                let ready = action < 128 && reader.ready(look) == Ok(true);
                if !ready {
                    reader.glance();
                }
                assert!(reader.backlog() <= CAPACITY);
                match reader.take() {
                    Some(message) if number % 8 == 0 => message.keep(),
                    Some(message) => assert!(message.to_vec().len() <= MAX_MESSAGE),
                    None => assert!(!ready, "a message that was ready has gone"),
                }
            }
        }
    }
    Ok(())
}

/// A message, a large one in two fragments, and padding to the end of the lap.
fn seed() -> Vec<u8> {
    let words = [5 | 9 << 32, 1, 8 | 2 << 30, 12, 8 | 3 << 30, 2, 4 | 3 << 30, 3, 184 | 1 << 30];
    [8].into_iter().chain(words.into_iter().flat_map(u64::to_le_bytes)).chain([0; 200]).collect()
}

libfuzzer_sys::fuzz_target!(
    init: sow("lane", [seed()]),
    |input: &[u8]| {
        within((16 << 10) + 32 * input.len(), || match input {
            [piece @ 1..128, bytes @ ..] => stream(2 * usize::from(*piece) - 1, bytes),
            _ => drop(damage(Unstructured::new(input.get(1..).unwrap_or_default()))),
        });
    }
);
