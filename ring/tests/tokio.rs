//! The async calls under tokio's timers.

use std::time::{Duration, Instant};

use eyewall_ring::{
    channel, disruptor,
    lane::{Builder, Outgoing, Reader, Writer},
};
use futures_util::future::select;
use tokio::time::timeout;

const TICK: Duration = Duration::from_millis(1);

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

/// Repeats `call`, which never has to wait, inside a time-out that has to end the repeats.
fn assert_time_out_fires(mut call: impl AsyncFnMut()) {
    let start = Instant::now();
    let repeat = async {
        while start.elapsed() < Duration::from_secs(30) {
            call().await;
        }
    };
    assert!(block_on(async { timeout(TICK, repeat).await }).is_err());
}

fn lane() -> (Writer, Reader) {
    Builder::new(4096).build().unwrap()
}

#[test]
fn a_time_out_fires_around_lane_calls_that_are_always_ready() {
    let (mut writer, mut reader) = lane();
    assert_time_out_fires(async || {
        writer.send_async(b"ready").await.unwrap();
        reader.try_recv().unwrap();
    });
    assert_time_out_fires(async || drop(writer.reserve_async(8).await.unwrap()));
    writer.send(b"kept").unwrap();
    assert_time_out_fires(async || reader.recv_async().await.unwrap().keep());
}

#[test]
fn a_time_out_fires_around_channel_and_disruptor_calls_that_are_always_ready() {
    let (mut sender, mut receiver) = channel::bounded(4).unwrap();
    assert_time_out_fires(async || {
        sender.send_async(1).await.unwrap();
        receiver.try_recv().unwrap();
    });

    let mut graph = disruptor::Builder::new(4).single_producer(u8::default).unwrap();
    let mut consumer = graph.consumer(&[]).unwrap();
    let (mut producer, _ring) = graph.start().unwrap();
    assert_time_out_fires(async || drop(producer.reserve_async().await.unwrap()));
    producer.reserve().unwrap().publish();
    assert_time_out_fires(async || drop(consumer.recv_async().await.unwrap()));
}

#[test]
fn a_time_out_fires_around_a_select_whose_branches_are_all_always_ready() {
    let [(mut first, _first_reader), (mut second, _second_reader)] = [lane(), lane()];
    assert_time_out_fires(async || {
        select(std::pin::pin!(first.reserve_async(8)), std::pin::pin!(second.reserve_async(8)))
            .await;
    });
}

#[test]
fn a_large_message_that_every_tick_cancels_still_arrives() {
    let (mut writer, mut reader) = lane();
    let bytes = Vec::from_iter((0..40_000).map(|index| (index % 251) as u8));
    let mut message = Outgoing::new(3, &bytes);
    // The reader makes room only between ticks, so no one call can send the message.
    let is_sent = block_on(async {
        for _ in 0..100 {
            match timeout(TICK, writer.advance_async(&mut message)).await {
                Ok(sent) => return sent.is_ok(),
                Err(_) => assert!(reader.try_recv().is_err()),
            }
        }
        false
    });
    assert!(is_sent);
    let received = reader.try_recv().unwrap();
    assert!(received.tag() == 3 && *received == *bytes);
}
