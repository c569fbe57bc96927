//! Streams and sinks.

use std::{pin::pin, thread};

use eyewall_ring::{
    Gone,
    lane::{Builder, RecvError, SendError},
};
use futures_util::{FutureExt, SinkExt, StreamExt, stream::FusedStream};
use pollster::block_on;

#[test]
fn a_lanes_sink_feeds_its_stream_every_length_in_order() {
    let (writer, reader) = Builder::new(64).build().unwrap();
    let messages = || (0..200).map(|len| vec![len as u8; len]);
    let sending = thread::spawn(move || {
        block_on(futures_util::stream::iter(messages().map(Ok)).forward(writer.into_sink()))
    });
    let received: Vec<_> = block_on(reader.into_stream().collect());
    assert_eq!(received, Vec::from_iter(messages().map(Ok)));
    assert_eq!(sending.join().unwrap(), Ok(()));
}

#[test]
fn a_lanes_stream_reports_a_panic_once_and_then_ends() {
    let (mut writer, reader) = Builder::new(64).build().unwrap();
    let sending = thread::spawn(move || {
        writer.send(b"last").unwrap();
        panic!("a panic that the test asks for");
    });
    let mut stream = reader.into_stream();
    let received: Vec<_> = block_on(stream.by_ref().collect());
    assert_eq!(received, [Ok(b"last".to_vec()), Err(RecvError::Gone(Gone::Panicked))]);
    assert!(stream.is_terminated() && sending.join().is_err());
}

#[test]
fn a_lanes_sink_finishes_a_large_item_across_cancels() {
    let (writer, mut reader) = Builder::new(64).build().unwrap();
    let mut sink = writer.into_sink();
    assert_eq!(sink.send([7; 1000]).now_or_never(), None);
    let cancels = (0..1000).take_while(|_| {
        assert_eq!(reader.try_recv().unwrap_err(), RecvError::Empty);
        pin!(sink.flush()).now_or_never().is_none()
    });
    assert!((1..1000).contains(&cancels.count()));
    assert_eq!(*reader.try_recv().unwrap(), [7; 1000]);
}

#[test]
fn a_lanes_sink_refuses_what_is_too_long_and_all_after_its_close() {
    let (writer, mut reader) = Builder::new(64).max_message(30).build().unwrap();
    let mut sink = writer.into_sink();
    assert_eq!(block_on(sink.send(vec![0; 31])), Err(SendError::TooLarge { len: 31, limit: 30 }));
    block_on(sink.send(vec![1])).unwrap();
    block_on(sink.close()).unwrap();
    assert_eq!(block_on(sink.send(vec![2])), Err(SendError::Gone(Gone::Closed)));
    assert_eq!(*reader.try_recv().unwrap(), [1]);
    assert_eq!(reader.try_recv().unwrap_err(), RecvError::Gone(Gone::Closed));
}
