//! Request and reply, work distribution, and publish and subscribe.

use std::{collections::BTreeMap, thread, time::Duration};

use eyewall_net::{
    Error, Gone, Refusal, SessionEnd,
    lane::{RecvError, SendError},
    pubsub::{Delivery, Publisher, Subscriber, WhenFull},
    request::{self, CallError, Client},
    work::{Distributor, Worker},
};

use crate::{
    relay::{Mode, Relay},
    rig::*,
};

on_both_drivers! {
    each_client_gets_its_own_replies_with_many_in_flight,
    each_request_has_one_outcome_and_a_late_reply_is_discarded,
    async_calls_time_out_and_survive_a_cancel,
    requests_that_timed_out_do_not_block_later_calls,
    a_request_that_timed_out_half_sent_does_not_block_later_calls,
    a_distributor_closes_without_its_dead_idle_workers,
    a_publisher_closes_without_a_dead_subscriber_only_if_that_chose_to_skip,
    one_call_of_a_quiet_publisher_makes_room_for_subscribers_and_prefixes,
    a_deferred_request_cannot_be_answered_through_another_server,
    a_distributor_hands_back_its_unfinished_jobs,
    a_job_goes_only_to_a_worker_with_room,
    unfinished_batches_of_jobs_and_of_receipts_arrive_without_another_call,
    the_jobs_of_a_worker_that_left_or_died_go_to_another,
    a_subscription_is_in_force_when_subscribe_returns,
    a_waited_for_subscriber_holds_the_publisher_back_until_its_session_ends,
    a_skipped_subscriber_is_told_exactly_how_many_it_missed,
}

const SHORT: Duration = Duration::from_millis(30);

fn requests(rig: Rig) -> (request::Server, Client) {
    let server = request::Server::bind_with(rig.any_port(), rig.sessions().capacity(4096)).unwrap();
    let client = Client::connect_with(server.local_addr(), rig.sessions()).unwrap();
    (server, client)
}

fn each_client_gets_its_own_replies_with_many_in_flight(rig: Rig) {
    const EACH: u64 = 300;
    let (mut server, first) = requests(rig);
    let second = Client::connect_with(server.local_addr(), rig.sessions()).unwrap();
    thread::scope(|scope| {
        for (mut client, start) in [(first, 0), (second, EACH)] {
            scope.spawn(move || {
                let mut numbers = (start..start + EACH).peekable();
                let mut open = BTreeMap::new();
                loop {
                    while let Some(&number) = numbers.peek()
                        && let Ok(id) = client.send(&message(number, 6000), LONG_WAIT)
                    {
                        open.insert(id, numbers.next().unwrap());
                    }
                    let Some((id, reply)) = client.recv() else { break };
                    assert!(*reply.unwrap() == message(open.remove(&id).unwrap(), 6000));
                }
                assert!(open.is_empty() && numbers.next().is_none());
            });
        }
        for _ in 0..2 * EACH {
            let (request, responder) = server.recv_timeout(LONG_WAIT).unwrap();
            responder.reply(&request).unwrap();
        }
        server.close(LONG_WAIT).unwrap();
    });
}

fn each_request_has_one_outcome_and_a_late_reply_is_discarded(rig: Rig) {
    let (mut server, mut client) = requests(rig);
    let [late, dropped, answered, cut_off] =
        [SHORT, LONG_WAIT, LONG_WAIT, LONG_WAIT].map(|timeout| client.send(b"", timeout).unwrap());
    assert_eq!(client.call(b"").unwrap_err(), CallError::Full);
    let mut next = || client.recv().map(|(id, reply)| (id, reply.map(|reply| reply.to_vec())));
    assert_eq!(next(), Some((late, Err(CallError::TimedOut))));

    server.recv().unwrap().1.reply(b"late").unwrap();
    drop(server.recv().unwrap());
    let deferred = server.recv().unwrap().1.defer();
    for _ in 0..2 {
        server.reply(deferred, b"answer").unwrap();
    }
    server.close(LONG_WAIT).unwrap();
    assert_eq!(next(), Some((dropped, Err(CallError::Unanswered))));
    assert_eq!(next(), Some((answered, Ok(b"answer".to_vec()))));
    assert_eq!(next(), Some((cut_off, Err(CallError::Ended(SessionEnd::Closed)))));
    assert_eq!(next(), None);
}

fn async_calls_time_out_and_survive_a_cancel(rig: Rig) {
    let (mut server, mut client) = requests(rig);
    in_tokio(async {
        for _ in 0..2 {
            client.send(b"old", SHORT).unwrap();
            assert_eq!(client.recv_async().await.unwrap().1.unwrap_err(), CallError::TimedOut);
        }
        tokio::time::timeout(SHORT, client.call_async(b"old")).await.unwrap_err();
        tokio::spawn(async move {
            while let Ok((request, responder)) = server.recv_async().await {
                responder.reply(&request).unwrap();
            }
        });
        assert_eq!(*client.call_async(b"new").await.unwrap(), *b"new");
    });
}

fn requests_that_timed_out_do_not_block_later_calls(rig: Rig) {
    let (_stalled, mut client) = requests(rig);
    for _ in 0..20 {
        assert_eq!(
            client.call_timeout(&[0; 1000], Duration::ZERO).unwrap_err(),
            CallError::TimedOut
        );
    }
}

fn a_request_that_timed_out_half_sent_does_not_block_later_calls(rig: Rig) {
    let mut server = request::Server::bind_with(rig.any_port(), rig.sessions()).unwrap();
    let mut client = Client::connect_with(server.local_addr(), rig.sessions()).unwrap();
    for request in [b"hi".to_vec(), vec![2; 900_000]] {
        for _ in 0..2 {
            let outcome = client.call_timeout(&vec![1; 900_000], SHORT);
            assert_eq!(outcome.unwrap_err(), CallError::TimedOut);
        }
        thread::scope(|scope| {
            scope.spawn(|| {
                let (received, responder) = server.recv_timeout(LONG_WAIT).unwrap();
                assert!(*received == request);
                responder.reply(b"done").unwrap();
            });
            assert_eq!(*client.call_timeout(&request, LONG_WAIT).unwrap(), *b"done");
        });
    }
}

fn a_distributor_closes_without_its_dead_idle_workers(rig: Rig) {
    for is_silent in [false, true] {
        let settings = rig.sessions().session_timeout(100 * LONG_WAIT);
        let mut distributor = Distributor::bind_with(rig.any_port(), settings).unwrap();
        let relay = Relay::to(distributor.local_addr(), Mode::Forward);
        let mut worker = Worker::connect_with(relay.address, 1, rig.sessions()).unwrap();
        distributor.send(b"job").unwrap();
        worker.recv().unwrap().finish();
        distributor.drain(LONG_WAIT).unwrap();
        if is_silent {
            relay.set(Mode::Pause);
            distributor.close(SHORT).unwrap();
        } else {
            drop(relay);
            distributor.close(Duration::MAX).unwrap();
        }
    }
}

fn a_publisher_closes_without_a_dead_subscriber_only_if_that_chose_to_skip(rig: Rig) {
    let close = |when_full, timeout| {
        let settings = rig.sessions().session_timeout(100 * LONG_WAIT);
        let mut publisher = Publisher::bind_with(rig.any_port(), settings).unwrap();
        let relay = Relay::to(publisher.local_addr(), Mode::Forward);
        let mut subscriber =
            Subscriber::connect_with(relay.address, when_full, rig.sessions()).unwrap();
        subscriber.subscribe(b"", LONG_WAIT).unwrap();
        drop(relay);
        publisher.send(b"t", b"never arrives").unwrap();
        publisher.close(timeout)
    };
    close(WhenFull::Skip, Duration::MAX).unwrap();
    assert!(matches!(close(WhenFull::Wait, SHORT), Err(Error::TimedOut { .. })));
}

fn one_call_of_a_quiet_publisher_makes_room_for_subscribers_and_prefixes(rig: Rig) {
    let settings = rig.sessions().capacity(4096).max_sessions(1);
    let mut publisher = Publisher::bind_with(rig.any_port(), settings).unwrap();
    let address = publisher.local_addr();
    let connect = || Subscriber::connect_with(address, WhenFull::Wait, rig.sessions());
    let mut subscriber = connect().unwrap();
    for number in 0..170 {
        subscriber.subscribe(&[number; 16], LONG_WAIT).unwrap();
    }
    assert!(matches!(subscriber.subscribe(&[170; 16], SHORT), Err(Error::TimedOut { .. })));
    assert_eq!(publisher.subscribers(&[169; 16]), 1);
    subscriber.subscribe(&[170; 16], LONG_WAIT).unwrap();

    subscriber.close(LONG_WAIT).unwrap();
    assert!(matches!(connect(), Err(Error::Refused { reason: Refusal::SessionLimit, .. })));
    eventually(|| publisher.subscribers(b"") == 0 && connect().is_ok());
}

fn a_deferred_request_cannot_be_answered_through_another_server(rig: Rig) {
    let [(_, _, foreign), (mut server, _client, own)] = [(); 2].map(|()| {
        let (mut server, mut client) = requests(rig);
        client.send(b"", LONG_WAIT).unwrap();
        let deferred = server.recv().unwrap().1.defer();
        (server, client, deferred)
    });
    assert_eq!(server.reply(foreign, b""), Err(SendError::Gone(Gone::Closed)));
    server.reply(own, b"").unwrap();
}

fn a_distributor_hands_back_its_unfinished_jobs(rig: Rig) {
    let mut distributor = Distributor::bind_with(rig.any_port(), rig.sessions()).unwrap();
    let mut worker = Worker::connect_with(distributor.local_addr(), 2, rig.sessions()).unwrap();
    distributor.send(b"done").unwrap();
    distributor.send(b"left").unwrap();
    worker.recv().unwrap().finish();
    worker.handle().flush(LONG_WAIT).unwrap();
    assert_eq!(distributor.into_unfinished(), [b"left"]);
}

fn unfinished_batches_of_jobs_and_of_receipts_arrive_without_another_call(rig: Rig) {
    const ROOM: u32 = 1000;
    let mut distributor = Distributor::bind_with(rig.any_port(), rig.sessions()).unwrap();
    let mut worker = Worker::connect_with(distributor.local_addr(), ROOM, rig.sessions()).unwrap();
    // Of these counts, at least one ends with a job that is only committed.
    for count in [ROOM - 2, ROOM - 1, ROOM] {
        for number in 0..count {
            distributor.send_timeout(&number.to_le_bytes(), LONG_WAIT).unwrap();
        }
        if count == ROOM {
            assert_eq!(distributor.try_send(b"one too many"), Err(SendError::Full));
        }
        for number in 0..count {
            let job = worker.recv_timeout(LONG_WAIT).unwrap();
            assert_eq!(*job, number.to_le_bytes());
            job.finish();
        }
        distributor.drain(LONG_WAIT).unwrap();
    }
}

fn a_job_goes_only_to_a_worker_with_room(rig: Rig) {
    let mut distributor = Distributor::bind_with(rig.any_port(), rig.sessions()).unwrap();
    assert_eq!(distributor.try_send(b"no worker"), Err(SendError::Full));
    let [mut slow, mut quick] = [1, 2]
        .map(|room| Worker::connect_with(distributor.local_addr(), room, rig.sessions()).unwrap());
    for _ in 0..3 {
        distributor.send(b"job").unwrap();
    }
    assert_eq!(distributor.send_timeout(b"job", SHORT), Err(SendError::TimedOut));
    for _ in 0..20 {
        quick.recv().unwrap().finish();
        distributor.send(b"job").unwrap();
    }
    assert!(matches!(distributor.drain(SHORT), Err(Error::Unfinished { jobs: 3, .. })));
    drop(slow.recv().unwrap());
    slow.recv().unwrap().finish();
    for _ in 0..2 {
        quick.recv().unwrap().finish();
    }
    in_tokio(distributor.close_async(LONG_WAIT)).unwrap();
    assert_eq!(slow.recv().unwrap_err(), RecvError::Gone(Gone::Closed));
}

fn the_jobs_of_a_worker_that_left_or_died_go_to_another(rig: Rig) {
    for dies in [false, true] {
        let settings = rig.sessions().session_timeout(Duration::from_millis(100));
        let mut distributor = Distributor::bind_with(rig.any_port(), settings).unwrap();
        let address = distributor.local_addr();
        let relay = Relay::to(address, Mode::Forward);
        let mut first = Worker::connect_with(relay.address, 10, rig.sessions()).unwrap();
        for number in 0..10 {
            distributor.send(&message(number, 5000)).unwrap();
        }
        for _ in 0..4 {
            first.recv().unwrap().finish();
        }
        first.handle().flush(LONG_WAIT).unwrap();
        if dies {
            drop(relay);
        } else {
            first.close(LONG_WAIT).unwrap();
        }

        let mut second = Worker::connect_with(address, 2, rig.sessions()).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| distributor.close(LONG_WAIT).unwrap());
            for number in 4..10 {
                let job = second.recv_timeout(LONG_WAIT).unwrap();
                assert!(*job == message(number, 5000) && job.earlier_attempts() == 1);
                job.finish();
            }
            assert_eq!(second.recv().unwrap_err(), RecvError::Gone(Gone::Closed));
        });
    }
}

fn publisher(rig: Rig) -> Publisher {
    let settings = rig.sessions().capacity(4096).session_timeout(Duration::from_millis(100));
    Publisher::bind_with(rig.any_port(), settings).unwrap()
}

#[track_caller]
fn next_publication(subscriber: &mut Subscriber) -> (Vec<u8>, Vec<u8>) {
    match subscriber.recv_timeout(LONG_WAIT).unwrap() {
        Delivery::Message(message) => (message.topic().to_vec(), message.to_vec()),
        other => panic!("{other:?}"),
    }
}

fn a_subscription_is_in_force_when_subscribe_returns(rig: Rig) {
    let mut publisher = publisher(rig);
    let mut subscriber =
        Subscriber::connect_with(publisher.local_addr(), WhenFull::Wait, rig.sessions()).unwrap();
    for round in 0..100 {
        subscriber.subscribe(&[round], LONG_WAIT).unwrap();
        in_tokio(subscriber.subscribe_async(&[round, 1], LONG_WAIT)).unwrap();
        publisher.send(&[round + 1], b"another topic").unwrap();
        publisher.send(&[round, 1, 2], b"once").unwrap();
        assert_eq!(next_publication(&mut subscriber), (vec![round, 1, 2], b"once".to_vec()));
        subscriber.unsubscribe(&[round], LONG_WAIT).unwrap();
        publisher.send(&[round], b"too late").unwrap();
    }
    assert!(matches!(subscriber.subscribe(&[0; 256], LONG_WAIT), Err(Error::Setting { .. })));
    assert_eq!(
        publisher.send(b"t", &[0; 2000]),
        Err(SendError::TooLarge { len: 2001, limit: 2000 })
    );
}

fn a_waited_for_subscriber_holds_the_publisher_back_until_its_session_ends(rig: Rig) {
    let mut publisher = publisher(rig);
    let relay = Relay::to(publisher.local_addr(), Mode::Forward);
    let mut subscriber =
        Subscriber::connect_with(relay.address, WhenFull::Wait, rig.sessions()).unwrap();
    subscriber.subscribe(b"t", LONG_WAIT).unwrap();
    assert!(publisher.wait_for_subscribers(b"topic", 1, LONG_WAIT));
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..500).try_for_each(|it| publisher.send(b"t", &message(it, 1999))).unwrap()
        });
        for number in 0..500 {
            assert!(next_publication(&mut subscriber).1 == message(number, 1999));
        }
    });
    while publisher.send_timeout(b"t", &[0; 100], SHORT).is_ok() {}
    publisher.try_send(b"unwanted", &[0; 100]).unwrap();
    drop(relay);
    // These are more than the lane holds.
    for _ in 0..3 {
        publisher.send(b"t", &[0; 1999]).unwrap();
    }
    eventually(|| publisher.subscribers(b"t") == 0);
}

fn a_skipped_subscriber_is_told_exactly_how_many_it_missed(rig: Rig) {
    const SENT: u64 = 3000;
    let mut publisher = publisher(rig);
    let mut subscribers = [(); 2].map(|()| {
        let mut subscriber =
            Subscriber::connect_with(publisher.local_addr(), WhenFull::Skip, rig.sessions())
                .unwrap();
        subscriber.subscribe(b"", LONG_WAIT).unwrap();
        subscriber
    });
    let account_for_all = |subscriber: &mut Subscriber| {
        let mut next = 0;
        let mut gaps = 0;
        while let Ok(delivery) = subscriber.recv() {
            if let Delivery::Message(publication) = delivery {
                assert!(
                    publication.topic() == u64::to_le_bytes(next)
                        && *publication == message(next, 1992)
                );
                next += 1;
            } else if let Delivery::Missed(count) = delivery {
                next += count;
                gaps += 1;
            }
        }
        assert_eq!(next, SENT);
        gaps
    };
    let [reading, stalled] = &mut subscribers;
    thread::scope(|scope| {
        scope.spawn(|| account_for_all(reading));
        for number in 0..SENT {
            publisher.try_send(&number.to_le_bytes(), &message(number, 1992)).unwrap();
        }
        publisher.close(LONG_WAIT).unwrap();
    });
    assert!(account_for_all(stalled) > 0);
}
