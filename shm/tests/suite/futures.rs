//! A channel's ends as a `Stream` and a `Sink`.

use std::{
    task::{Context, Waker},
    thread,
};

use eyewall_shm::{Builder, Gone, SendError};
use futures_util::{FutureExt, SinkExt, StreamExt};
use pollster::block_on;

use crate::fixture::{message, why_gone};

#[test]
fn a_stream_gets_all_that_a_sink_was_given_and_goes_on_with_a_successor() {
    let channel = Builder::one_to_one().capacity(256).anonymous::<[u8]>().unwrap();
    let mut stream = channel.receiver().unwrap().into_stream();
    let sending = thread::spawn(move || {
        for _ in 0..2 {
            let mut sink = channel.sender().unwrap().into_sink();
            for number in 0..300 {
                block_on(sink.feed(message(number))).unwrap();
            }
            block_on(sink.close()).unwrap();
            assert_eq!(block_on(sink.send(Vec::new())), Err(SendError::Gone(Gone::Closed)));
        }
    });
    for _ in 0..2 {
        for number in 0..300 {
            assert_eq!(block_on(stream.next()), Some(Ok(message(number))));
        }
        assert_eq!(why_gone(block_on(stream.next()).unwrap()), Gone::Closed);
    }
    sending.join().unwrap();
}

#[test]
fn a_cancelled_send_keeps_its_item_for_the_next_flush() {
    let channel = Builder::one_to_one().capacity(64).anonymous::<u128>().unwrap();
    let mut sink = channel.sender().unwrap().into_sink();
    let mut stream = channel.receiver().unwrap().into_stream();
    let mut nobody = Context::from_waker(Waker::noop());
    assert!(stream.poll_next_unpin(&mut nobody).is_pending());
    for number in 0..3 {
        assert_eq!(sink.send(number).poll_unpin(&mut nobody).is_ready(), number < 2);
    }
    assert_eq!(block_on(stream.next()), Some(Ok(0)));
    block_on(sink.flush()).unwrap();
    assert_eq!(block_on(stream.take(2).collect::<Vec<_>>()), [Ok(1), Ok(2)]);
}
