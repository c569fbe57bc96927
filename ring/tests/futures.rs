//! Streams and sinks.

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Wake, Waker},
    thread,
};

use eyewall_ring::{
    Gone, Wait, channel,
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

#[test]
fn the_sinks_of_a_channel_feed_its_stream_and_each_closes_only_itself() {
    for wait in [Wait::Adaptive, Wait::Yield] {
        // With a policy that never sleeps, each wait on a loaded machine takes a time slice.
        let count = if wait == Wait::Yield { 10 } else { 300 };
        let (sender, receiver) = channel::Builder::new(2).wait(wait).multi_producer().unwrap();
        let sending = [(0, sender.clone()), (1, sender)].map(|(id, sender)| {
            let values = futures_util::stream::iter((0..count).map(move |n| Ok((id, n))));
            thread::spawn(move || block_on(values.forward(sender.into_sink())))
        });
        let mut expected = [0, 0];
        for received in block_on(receiver.into_stream().collect::<Vec<_>>()) {
            let (id, number) = received.unwrap();
            assert_eq!(number, expected[id]);
            expected[id] += 1;
        }
        assert_eq!(expected, [count, count]);
        assert_eq!(sending.map(|thread| thread.join().unwrap()), [Ok(()), Ok(())]);
    }
}

#[test]
fn a_channels_sink_keeps_a_value_across_a_cancel_and_hands_it_back_on_an_error() {
    let (sender, mut receiver) = channel::bounded(1).unwrap();
    let mut sink = sender.into_sink();
    block_on(sink.send(1)).unwrap();
    assert_eq!(sink.send(2).now_or_never(), None);
    assert_eq!(receiver.try_recv(), Ok(1));
    block_on(sink.feed(3)).unwrap();
    assert_eq!(receiver.try_recv(), Ok(2));

    drop(receiver);
    assert_eq!(block_on(sink.close()), Err(channel::SendError::Gone(3, Gone::Closed)));
    assert_eq!(block_on(sink.send(4)), Err(channel::SendError::Gone(4, Gone::Closed)));
}

#[test]
fn a_channels_stream_reports_a_panic_once_and_then_ends() {
    let (mut sender, receiver) = channel::bounded(4).unwrap();
    let sending = thread::spawn(move || {
        sender.send("last").unwrap();
        panic!("a panic that the test asks for");
    });
    let mut stream = receiver.into_stream();
    let received: Vec<_> = block_on(stream.by_ref().collect());
    assert_eq!(received, [Ok("last"), Err(channel::RecvError::Gone(Gone::Panicked))]);
    assert!(stream.is_terminated() && sending.join().is_err());
}

#[test]
fn streams_and_sinks_that_are_always_ready_yield_now_and_then() {
    let (sender, receiver) = channel::bounded(1024).unwrap();
    let (writer, reader) = Builder::new(1 << 16).build().unwrap();
    let (mut values, mut messages) = (sender.into_sink(), writer.into_sink());
    assert!(yields_but_mostly_succeeds(|| values.send(0).now_or_never()));
    assert!(yields_but_mostly_succeeds(|| messages.send([0]).now_or_never()));
    block_on(values.send_all(&mut futures_util::stream::repeat(Ok(0)).take(10))).unwrap();
    block_on(messages.send_all(&mut futures_util::stream::repeat(Ok([0])).take(10))).unwrap();

    let (mut values, mut messages) = (receiver.into_stream(), reader.into_stream());
    assert!(yields_but_mostly_succeeds(|| values.next().now_or_never()));
    assert!(yields_but_mostly_succeeds(|| messages.next().now_or_never()));
}

fn yields_but_mostly_succeeds<T>(mut poll: impl FnMut() -> Option<T>) -> bool {
    let yields = (0..300).filter(|_| poll().is_none()).count();
    (1..10).contains(&yields)
}

#[test]
fn a_waiting_end_keeps_only_its_latest_waker_and_none_once_it_is_dropped() {
    let (_writer, reader) = Builder::new(64).build().unwrap();
    let mut stream = reader.into_stream();
    assert_keeps_one_waker(move |cx| stream.poll_next_unpin(cx).is_pending());

    let (_writer, mut reader) = Builder::new(64).build().unwrap();
    assert_keeps_one_waker(move |cx| reader.poll_ready(cx).is_pending());

    let (writer, _reader) = Builder::new(64).build().unwrap();
    let mut sink = writer.into_sink();
    block_on(sink.feed([0; 1000])).unwrap();
    assert_keeps_one_waker(move |cx| sink.poll_flush_unpin(cx).is_pending());

    let (_sender, receiver) = channel::bounded::<u8>(1).unwrap();
    let mut stream = receiver.into_stream();
    assert_keeps_one_waker(move |cx| stream.poll_next_unpin(cx).is_pending());

    let (mut sender, _receiver) = channel::bounded(1).unwrap();
    sender.send(0).unwrap();
    let mut sink = sender.into_sink();
    block_on(sink.feed(1)).unwrap();
    assert_keeps_one_waker(move |cx| sink.poll_flush_unpin(cx).is_pending());
}

fn assert_keeps_one_waker(mut is_pending: impl FnMut(&mut Context<'_>) -> bool) {
    /// The test counts the references to each of these wakers.
    struct Task;
    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }

    let tasks = [(); 3].map(|()| Arc::new(Task));
    for task in &tasks {
        assert!(is_pending(&mut Context::from_waker(&Waker::from(task.clone()))));
    }
    assert_eq!(tasks.each_ref().map(Arc::strong_count), [1, 1, 2]);
    drop(is_pending);
    assert_eq!(tasks.each_ref().map(Arc::strong_count), [1, 1, 1]);
}
