//! An endpoint's calls from async code, on a single thread of tokio.

use std::time::Duration;

use eyewall_net::{Error, Event, lane::Outgoing};
use tokio::time::timeout;

use crate::rig::*;

on_both_drivers! {
    whatever_blocks_has_an_async_form,
    a_cancelled_drain_leaves_its_error_for_the_next,
    every_drain_that_waits_is_told_of_a_loss,
    a_large_message_makes_progress_across_cancels,
    a_loop_of_ready_sends_lets_a_time_out_fire,
}

fn whatever_blocks_has_an_async_form(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, mut reader) = lane(&a, &b, 1, 4096);
    in_tokio(async {
        assert!(matches!(a.next_event_async().await, Some(Event::Connected { .. })));
        writer.send_async(b"hello").await.unwrap();
        a.flush_async("b", LONG_WAIT).await.unwrap();
        // The drain can end only if it lets this task run on the same thread.
        let reading = tokio::spawn(async move { reader.recv_async().await.unwrap().to_vec() });
        a.drain_async("b", LONG_WAIT).await.unwrap();
        assert_eq!(reading.await.unwrap(), b"hello");
        a.close_async(LONG_WAIT).await.unwrap();
    });
}

fn a_cancelled_drain_leaves_its_error_for_the_next(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, reader) = lane(&a, &b, 1, 4096);
    writer.send(b"unread").unwrap();
    in_tokio(async {
        timeout(Duration::from_millis(10), a.drain_async("b", LONG_WAIT)).await.unwrap_err();
        drop(reader);
        assert!(matches!(a.drain_async("b", LONG_WAIT).await, Err(Error::Unread { .. })));
    });
}

fn every_drain_that_waits_is_told_of_a_loss(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, reader) = lane(&a, &b, 1, 4096);
    writer.send(b"unread").unwrap();
    in_tokio(async {
        let mut drains = [(); 2].map(|()| Box::pin(a.drain_async("b", LONG_WAIT)));
        for drain in &mut drains {
            timeout(Duration::from_millis(10), drain).await.unwrap_err();
        }
        drop(reader);
        for drain in drains {
            assert!(matches!(drain.await, Err(Error::Unread { .. })));
        }
    });
}

fn a_large_message_makes_progress_across_cancels(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, mut reader) = lane(&a, &b, 1, 1 << 16);
    let bytes = vec![7; 6 << 20];
    let receiving = std::thread::spawn(move || reader.recv_timeout(LONG_WAIT).unwrap().len());
    in_tokio(async {
        let mut message = Outgoing::new(0, &bytes);
        while timeout(Duration::ZERO, writer.advance_async(&mut message)).await.is_err() {}
    });
    assert_eq!(receiving.join().unwrap(), bytes.len());
    assert!(a.counters().bytes_sent < 7 << 20, "the message was started again");
}

fn a_loop_of_ready_sends_lets_a_time_out_fire(rig: Rig) {
    let (a, b) = rig.pair();
    let (mut writer, _reader) = lane(&a, &b, 1, 1 << 30);
    let sending = async {
        while writer.backlog() < 1 << 29 {
            writer.send_async(b"").await.unwrap();
        }
    };
    in_tokio(async { timeout(Duration::from_millis(10), sending).await.unwrap_err() });
}

#[cfg(feature = "futures")]
#[test]
fn lanes_and_events_are_streams_and_sinks() {
    use futures_util::{SinkExt, StreamExt};

    let (a, b) = Rig::new(eyewall_net::Driver::Epoll).pair();
    let (writer, reader) = lane(&a, &b, 1, 4096);
    let events = b.events();
    in_tokio(async {
        let mut sink = writer.into_sink();
        sink.send("hello").await.unwrap();
        sink.close().await.unwrap();
        assert_eq!(reader.into_stream().collect::<Vec<_>>().await, [Ok(b"hello".to_vec())]);
        b.close_async(LONG_WAIT).await.unwrap();
        assert!(matches!(events.collect::<Vec<_>>().await[..], [Event::Connected { .. }]));
    });
}
