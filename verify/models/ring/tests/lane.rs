//! Models of the byte lane. Each wraps around the smallest lane.

use std::sync::Arc;

use loom::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};
use loom_ring::{
    Doorbell, Gone, Wait,
    lane::{Builder, MIN_CAPACITY, Reader, RecvError, SendError, Storage, Writer},
    with_membarrier,
};

fn lane() -> (Writer, Reader) {
    Builder::new(MIN_CAPACITY).wait(Wait::Sleep).build().unwrap()
}

fn model(preemptions: usize, body: fn(Writer, Reader)) {
    loom_rig::model(preemptions, move || {
        let (writer, reader) = lane();
        body(writer, reader);
    });
}

/// For a wake-up that rests on the asymmetric fence: with plain fences, and then with `membarrier`.
fn model_both_fences(preemptions: usize, body: fn(Writer, Reader)) {
    model(preemptions, body);
    with_membarrier(|| model(preemptions, body));
}

fn commit(writer: &mut Writer, bytes: &[u8]) {
    let mut slot = writer.reserve(bytes.len()).unwrap();
    slot.copy_from_slice(bytes);
    slot.commit();
}

#[test]
fn published_messages_arrive_whole_across_a_wrap() {
    model(2, |mut writer, mut reader| {
        let writing = thread::spawn(move || {
            (0..3).for_each(|n| writer.send(&[n; 16]).unwrap());
            writer
        });
        (0..3).for_each(|n| assert_eq!(*reader.recv().unwrap(), [n; 16]));
        writing.join().unwrap();
    });
}

/// With `membarrier` and no sleep, no fence comes between a message and its batch's position.
#[test]
fn flushed_batches_arrive_whole_across_a_wrap() {
    loom_rig::model(2, || {
        let build = || Builder::new(MIN_CAPACITY).wait(Wait::Spin).build().unwrap();
        let (mut writer, mut reader) = with_membarrier(build);
        let writing = thread::spawn(move || {
            for byte in 0..3 {
                commit(&mut writer, &[byte; 24]);
                writer.flush();
            }
            writer
        });
        (0..3).for_each(|byte| assert_eq!(*reader.recv().unwrap(), [byte; 24]));
        writing.join().unwrap();
    });
}

#[test]
fn a_commit_that_is_never_flushed_wakes_the_reader() {
    model_both_fences(4, |mut writer, mut reader| {
        let writing = thread::spawn(move || {
            commit(&mut writer, &[7]);
            writer
        });
        assert_eq!(*reader.recv().unwrap(), [7]);
        writing.join().unwrap();
    });
}

#[test]
fn a_published_message_wakes_the_reader() {
    model_both_fences(4, |mut writer, mut reader| {
        let writing = thread::spawn(move || (writer.send(&[7]).unwrap(), writer));
        assert_eq!(*reader.recv().unwrap(), [7]);
        writing.join().unwrap();
    });
}

#[test]
fn room_freed_in_mid_batch_wakes_the_writer() {
    model_both_fences(3, |mut writer, mut reader| {
        (0..MIN_CAPACITY / 8).for_each(|_| commit(&mut writer, &[]));
        let reading = thread::spawn(move || {
            assert!(reader.recv().unwrap().is_empty());
            reader
        });
        commit(&mut writer, &[]);
        reading.join().unwrap();
    });
}

#[test]
fn closing_delivers_what_was_committed_first() {
    model(4, |mut writer, mut reader| {
        let writing = thread::spawn(move || commit(&mut writer, &[7]));
        assert_eq!(*reader.recv().unwrap(), [7]);
        assert_eq!(reader.recv().unwrap_err(), RecvError::Gone(Gone::Closed));
        writing.join().unwrap();
    });
}

/// Without `membarrier` a commit fences, which would order its position before the close as well.
#[test]
fn a_reader_that_sees_the_writer_leave_has_seen_its_last_commit() {
    let seen = loom_rig::outcomes(3, || {
        let (mut writer, mut reader) = with_membarrier(lane);
        let writing = thread::spawn(move || commit(&mut writer, &[7]));
        let reading = thread::spawn(move || {
            let first = reader.try_recv().map(|message| assert_eq!(*message, [7]));
            assert!(matches!(first, Ok(()) | Err(RecvError::Empty)), "{first:?}");
            (first.is_ok(), reader)
        });
        writing.join().unwrap();
        reading.join().unwrap().0
    });
    assert_eq!(seen, [false, true]);
}

#[test]
fn a_reader_that_leaves_ends_the_writers_wait() {
    model(4, |mut writer, reader| {
        (0..2).for_each(|_| commit(&mut writer, &[0; 24]));
        let leaving = thread::spawn(move || drop(reader));
        assert_eq!(writer.reserve(1).unwrap_err(), SendError::Gone(Gone::Closed));
        leaving.join().unwrap();
    });
}

#[test]
fn fragments_arrive_as_one_message() {
    model(1, |mut writer, mut reader| {
        let message: [u8; 32] = std::array::from_fn(|n| n as u8);
        let writing = thread::spawn(move || writer.send(&message).unwrap());
        assert_eq!(*reader.recv().unwrap(), message);
        writing.join().unwrap();
    });
}

#[test]
fn a_glance_opens_only_what_is_published_and_a_drain_waits_for_the_borrow() {
    let drained = loom_rig::outcomes(3, || {
        let (mut writer, mut reader) = lane();
        let reading = thread::spawn(move || {
            if reader.glance() {
                reader.take().unwrap().keep();
                assert_eq!(*reader.take().unwrap(), [7; 24]);
            }
            reader
        });
        writer.send(&[7; 24]).unwrap();
        let drained = writer.is_drained().unwrap();
        if drained {
            // The second of these lies where the reader was reading.
            (0..2).for_each(|_| writer.try_send(&[8; 24]).unwrap());
        }
        reading.join().unwrap();
        drained
    });
    assert_eq!(drained, [false, true]);
}

/// The news of a death orders nothing, so only the successor's look at the position does.
#[test]
fn a_successor_publishes_whole_what_a_dead_writer_had_committed() {
    let seen = loom_rig::outcomes(3, || {
        let storage = Storage::new(MIN_CAPACITY).unwrap();
        let settings = with_membarrier(|| {
            let lane = Builder::new(MIN_CAPACITY).keep_open(true);
            lane.writer_doorbell(Doorbell::new()).reader_doorbell(Doorbell::new())
        });
        // SAFETY: the storage is new.
        let mut writer = unsafe { settings.attach_writer(storage.clone()) }.unwrap();
        // SAFETY: this is its only reader.
        let mut reader = unsafe { settings.attach_reader(storage.clone()) }.unwrap();
        let has_died = Arc::new(AtomicBool::new(false));
        let is_vacant = has_died.clone();

        let dying = thread::spawn(move || {
            commit(&mut writer, &[7]);
            has_died.store(true, Ordering::Relaxed);
            writer
        });
        let succeeding = thread::spawn(move || {
            // SAFETY: the first writer does nothing more until the model is over.
            let attach = || unsafe { settings.attach_writer(storage) }.unwrap();
            is_vacant.load(Ordering::Relaxed).then(attach)
        });
        let reading = thread::spawn(move || {
            let has_message = reader.glance();
            if has_message {
                assert_eq!(*reader.take().unwrap(), [7]);
            }
            (has_message, reader)
        });
        let _writers = (dying.join().unwrap(), succeeding.join().unwrap());
        reading.join().unwrap().0
    });
    assert_eq!(seen, [false, true]);
}
