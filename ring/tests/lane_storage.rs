//! The lane on memory that a transport provides: against a plain queue from any position, with ends
//! that are replaced, and with garbage.

use std::{collections::VecDeque, ptr::NonNull, sync::Arc};

use eyewall_ring::{
    Gone, Look,
    lane::{Builder, Corrupt, Outgoing, Reader, RecvError, SendError, Storage, Writer},
};
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};

const CAPACITY: usize = 256;
const WORDS: usize = (Storage::CONTROL_SIZE + CAPACITY) / 8;

// The words of the control block, and the first of the ring.
const PUBLISHED: usize = 0;
const WRITTEN: usize = 16;
const WRITER_STATE: usize = 32;
const RELEASED: usize = 48;
const CONSUMED: usize = 64;
const RING: usize = Storage::CONTROL_SIZE / 8;

#[repr(align(128))]
struct Memory(std::cell::UnsafeCell<[u64; WORDS]>);

// SAFETY: each test reaches its memory from one thread.
unsafe impl Sync for Memory {}

struct Lane {
    memory: Arc<Memory>,
    storage: Storage,
    builder: Builder,
}

impl Lane {
    /// An empty lane whose sequences all stand at `position`.
    fn at(position: u64) -> Self {
        let memory = Arc::new(Memory([0; WORDS].into()));
        let control = NonNull::new(memory.0.get()).unwrap().cast::<u8>();
        // SAFETY: the memory is aligned and large enough, and the storage keeps it alive.
        let storage = unsafe {
            Storage::from_raw(control, control.add(Storage::CONTROL_SIZE), CAPACITY, memory.clone())
        };
        let builder = Builder::new(CAPACITY).keep_open(true);
        let lane = Self { memory, storage: storage.unwrap(), builder };
        [PUBLISHED, WRITTEN, RELEASED, CONSUMED]
            .into_iter()
            .for_each(|word| lane.set(word, position));
        lane
    }

    fn set(&self, word: usize, value: u64) {
        // SAFETY: no test calls this while it borrows a slot or a message.
        unsafe { (*self.memory.0.get())[word] = value }
    }

    /// The last writer must have been dropped.
    fn writer(&self) -> Result<Writer, Corrupt> {
        // SAFETY: see above.
        unsafe { self.builder.attach_writer(self.storage.clone()) }
    }

    /// The last reader must have been dropped.
    fn reader(&self) -> Result<Reader, Corrupt> {
        // SAFETY: see above.
        unsafe { self.builder.attach_reader(self.storage.clone()) }
    }

    fn ends(&self) -> (Writer, Reader) {
        (self.writer().unwrap(), self.reader().unwrap())
    }
}

#[derive(Clone, Debug)]
enum Step {
    Write { len: usize, keep: usize, finish: u8 },
    WriteLarge(usize),
    Flush,
    Read(u8),
    Peek,
    NewWriter,
    NewReader,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => (0..=120usize, 0..200usize, 0..3u8)
            .prop_map(|(len, keep, finish)| Step::Write { len, keep, finish }),
        1 => (121..700usize).prop_map(Step::WriteLarge),
        1 => Just(Step::Flush),
        6 => (0..3u8).prop_map(Step::Read),
        1 => Just(Step::Peek),
        1 => Just(Step::NewWriter),
        1 => Just(Step::NewReader),
    ]
}

/// Positions a little before those at which 32-bit, signed and 64-bit arithmetic wrap.
fn start() -> impl Strategy<Value = u64> {
    let edge = prop::sample::select(vec![1 << 31, 1 << 32, 1 << 63, 0u64]);
    (edge, 0..100u64).prop_map(|(edge, words)| edge.wrapping_sub(8 * words))
}

type Queue = VecDeque<(u32, Vec<u8>)>;

fn contents(len: usize, tag: u32) -> Vec<u8> {
    (0..len).map(|index| (index as u32 * 7 + tag) as u8).collect()
}

/// Reads in one of three ways, checks what comes against `queue`, and says whether anything did.
fn read(reader: &mut Reader, way: u8, queue: &mut Queue) -> bool {
    let message = match way {
        0 => reader.try_recv().inspect_err(|error| assert_eq!(*error, RecvError::Empty)).ok(),
        1 => reader.ready(Look::Batches).unwrap().then(|| reader.take().unwrap()),
        _ => reader.glance().then(|| reader.take()).flatten(),
    };
    let received = message.map(|message| (message.tag(), message.to_vec()));
    if received.is_some() || way == 0 {
        assert_eq!(received, queue.pop_front());
    }
    received.is_some()
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: if cfg!(miri) { 4 } else { 400 },
        ..Config::default()
    })]

    #[test]
    fn a_lane_is_a_queue(start in start(), steps in vec(step(), 0..150)) {
        let (lane, mut queue) = (Lane::at(start), Queue::new());
        let (mut writer, mut reader) = lane.ends();
        for (step, tag) in steps.into_iter().zip(0..) {
            match step {
                Step::Write { len, keep, finish } => match writer.try_reserve(len) {
                    Ok(mut slot) => {
                        slot.copy_from_slice(&contents(len, tag));
                        slot.truncate(keep);
                        slot.set_tag(tag);
                        match finish {
                            0 => continue,
                            1 => slot.commit(),
                            _ => slot.publish(),
                        }
                        queue.push_back((tag, contents(len.min(keep), tag)));
                    }
                    Err(error) => prop_assert!(error == SendError::Full && writer.backlog() > 0),
                },
                Step::WriteLarge(len) => {
                    let bytes = contents(len, tag);
                    let mut message = Outgoing::new(tag, &bytes);
                    while !writer.advance(&mut message, Look::Everything).unwrap() {
                        read(&mut reader, 0, &mut queue);
                    }
                    queue.push_back((tag, bytes));
                }
                Step::Flush => writer.flush(),
                Step::Read(way) => _ = read(&mut reader, way, &mut queue),
                Step::Peek => reader.try_recv().into_iter().for_each(|message| message.keep()),
                Step::NewWriter => {
                    drop(writer);
                    writer = lane.writer().unwrap();
                }
                Step::NewReader => {
                    // What its predecessor had assembled is lost with it.
                    if reader.is_assembling() {
                        queue.pop_front();
                    }
                    drop(reader);
                    reader = lane.reader().unwrap();
                }
            }
        }
        while read(&mut reader, 0, &mut queue) {}
        prop_assert_eq!(writer.is_drained(), Ok(true));
        prop_assert!(writer.try_reserve(120).is_ok());
    }

    #[test]
    fn garbage_never_reaches_outside_the_lane(
        rounds in vec((0..WORDS, any::<bool>(), any::<u64>(), 0..128u32, 0..300usize), 0..60),
    ) {
        let lane = Lane::at(0);
        let ring = lane.memory.0.get().addr() + 8 * RING..lane.memory.0.get().addr() + 8 * WORDS;
        let is_inside = |bytes: &[u8]| {
            ring.start <= bytes.as_ptr().addr() && bytes.as_ptr().addr() + bytes.len() <= ring.end
        };
        let (mut writer, mut reader) = lane.ends();
        for (word, aim_at_control, bits, shift, len) in rounds {
            // The states are left open, or the run would be over at once.
            let control = [PUBLISHED, WRITTEN, RELEASED, CONSUMED][word % 4];
            let word = if aim_at_control { control } else { RING + word % (WORDS - RING) };
            // Mostly small and aligned, so as to pass for a position or a length.
            let kind = if aim_at_control { 0 } else { bits & (3 << 30) };
            let aligned = if shift % 4 == 0 { !0 } else { !7 };
            lane.set(word, ((bits >> shift.min(56)) & aligned) | kind);
            if let Ok(slot) = writer.try_reserve(len) {
                prop_assert!(is_inside(&slot));
                slot.publish();
            }
            if reader.glance() && let Some(tag) = reader.next_tag() {
                let message = reader.take().unwrap();
                prop_assert!(is_inside(&message) && message.tag() == tag);
            }
            if reader.ready(Look::Everything) == Ok(true) {
                let assembled = reader.is_assembling();
                prop_assert!(is_inside(&reader.take().unwrap()) || assembled);
            }
        }
    }
}

#[test]
fn each_kind_of_damage_is_named() {
    let damaged = |word, value| {
        let lane = Lane::at(0);
        let (mut writer, mut reader) = lane.ends();
        writer.send(&[0; 8]).unwrap();
        lane.set(word, value);
        (0..2).find_map(|_| reader.try_recv().err())
    };
    let corrupt = |kind| Some(RecvError::Corrupt(kind));
    for position in [8, 17, 1024, u64::MAX - 7] {
        assert_eq!(damaged(WRITTEN, position), corrupt(Corrupt::Sequence));
    }
    assert_eq!(damaged(WRITER_STATE, u64::MAX), corrupt(Corrupt::State));
    // Longer than what was written, and the opening of a large message that has no length.
    for header in [9u64, (1 << 30) - 1, 2 << 30 | 4] {
        assert_eq!(damaged(RING, header.to_le()), corrupt(Corrupt::Record));
    }
    assert_eq!(Lane::at(4).writer().unwrap_err(), Corrupt::Sequence);
    assert_eq!(Lane::at(4).reader().unwrap_err(), Corrupt::Sequence);
}

#[test]
fn a_message_over_the_readers_limit_is_reported_and_passed_over() {
    let mut lane = Lane::at(0);
    let mut writer = lane.writer().unwrap();
    lane.builder = lane.builder.max_message(129);
    let mut reader = lane.reader().unwrap();
    writer.send(&[1; 130]).and(writer.send(b"next")).unwrap();
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::TooLarge { len: 130, limit: 129 });
    assert_eq!(*reader.try_recv().unwrap(), *b"next");
}

#[test]
fn an_end_that_is_marked_dead_is_reported_until_it_has_a_successor() {
    let lane = Lane::at(0);
    let (mut writer, mut reader) = lane.ends();
    writer.reserve(1).unwrap().commit();
    drop(writer);
    lane.storage.mark_writer_gone(Gone::Died);
    assert_eq!(reader.try_recv().unwrap().len(), 1);
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::Gone(Gone::Died));
    let mut successor = lane.writer().unwrap();
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::Empty);
    lane.storage.mark_reader_gone(Gone::Died);
    assert_eq!(successor.send(&[]), Err(SendError::Gone(Gone::Died)));
}
