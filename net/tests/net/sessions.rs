//! Sessions: beginning, riding out breaks, ending, and their limits.

use std::{fmt::Debug, thread, time::Duration};

use eyewall_net::{
    Error, Gone, Refusal, SessionEnd,
    lane::{RecvError, SendError},
    session::{Builder, Incoming, Listener, Server, Session},
};

use crate::{
    relay::{Mode, Relay},
    rig::*,
};

on_both_drivers! {
    a_session_rides_out_resets_at_any_byte,
    a_close_delivers_and_ends_both_sides,
    a_client_with_the_same_name_replaces_the_first_and_gets_none_of_its_messages,
    at_a_limit_a_name_always_keeps_one_session,
    a_session_expires_when_its_client_stays_away,
    a_new_server_tells_a_client_that_its_session_is_gone,
    a_session_past_either_limit_is_refused_at_once,
    a_client_learns_why_it_cannot_connect,
    one_thread_serves_all_clients_and_one_that_does_not_read_holds_up_nobody,
    a_server_delivers_what_waits_for_room_before_it_closes,
    sessions_work_from_async_code,
}

fn listen(rig: Rig, settings: Builder) -> Listener {
    Listener::bind_with(rig.any_port(), settings).unwrap()
}

fn pair(rig: Rig, listener: &Listener, settings: Builder) -> (Session, Session) {
    let client = Session::connect_with(listener.local_addr(), settings.driver(rig.driver));
    (client.unwrap(), listener.accept().unwrap())
}

#[track_caller]
fn refusal(result: Result<impl Debug, Error>) -> Refusal {
    match result {
        Err(Error::Refused { reason, .. }) => reason,
        other => panic!("{other:?}"),
    }
}

fn a_session_rides_out_resets_at_any_byte(rig: Rig) {
    let listener = listen(rig, rig.sessions().capacity(1 << 14));
    let relay = Relay::to(listener.local_addr(), Mode::ResetWithin(60_000));
    let mut client = Session::connect_with(relay.address, rig.sessions()).unwrap();
    let mut served = listener.accept().unwrap();
    assert_eq!(client.writer.capacity(), 1 << 14);
    thread::scope(|scope| {
        scope.spawn(|| stream(&mut client.writer, &mut served.reader, 0..60, 20_000));
        stream(&mut served.writer, &mut client.reader, 0..2000, 40);
    });
    assert!(listener.counters().connects > 5);
    assert!(listener.try_accept().unwrap().is_none());
}

fn a_close_delivers_and_ends_both_sides(rig: Rig) {
    let listener = listen(rig, rig.sessions());
    let (mut client, mut served) = pair(rig, &listener, Builder::new());
    send_all(&mut served.writer, 0..5, 100);
    served.handle.flush(LONG_WAIT).unwrap();
    expect_all(&mut client.reader, 0..2, 100);
    send_all(&mut client.writer, 0..100, 1000);
    client.close(LONG_WAIT).unwrap();

    assert_eq!(served.handle.wait_for_end(LONG_WAIT), Some(SessionEnd::Closed));
    expect_all(&mut served.reader, 0..100, 1000);
    assert_eq!(served.reader.recv().unwrap_err(), RecvError::Gone(Gone::Closed));
    let drained = served.handle.drain(LONG_WAIT);
    assert!(matches!(&drained, Err(Error::Unread { messages, .. }) if *messages == (2..5)));
}

fn a_client_with_the_same_name_replaces_the_first_and_gets_none_of_its_messages(rig: Rig) {
    let listener = listen(rig, rig.sessions());
    let (mut first, mut for_first) = pair(rig, &listener, Builder::new().name("c"));
    let (mut second, mut for_second) = pair(rig, &listener, Builder::new().name("c"));
    assert_eq!(for_first.writer.send(b"for the first"), Err(SendError::Gone(Gone::Died)));
    assert_eq!(first.reader.recv().unwrap_err(), RecvError::Gone(Gone::Died));
    assert_eq!(
        [first.handle.end_cause(), for_first.handle.end_cause()],
        [Some(SessionEnd::Replaced); 2]
    );

    for_second.writer.send(b"for the second").unwrap();
    assert_eq!(*second.reader.recv().unwrap(), *b"for the second");
    assert_eq!((for_second.handle.name(), listener.counters().connects), (Some("c"), 2));
}

fn at_a_limit_a_name_always_keeps_one_session(rig: Rig) {
    let small = rig.sessions().capacity(4096).max_message(0);
    let named = rig.sessions().name("c");
    let listener = listen(rig, small.clone().max_sessions(1));
    let (first, for_first) = pair(rig, &listener, named.clone());
    let (mut second, mut for_second) = pair(rig, &listener, named.clone());
    assert_eq!(first.handle.wait_for_end(LONG_WAIT), Some(SessionEnd::Replaced));

    // Replaced sessions that the application keeps cannot pile up.
    for settings in [named.clone(), rig.sessions()] {
        let third = Session::connect_with(listener.local_addr(), settings);
        assert_eq!(refusal(third), Refusal::SessionLimit);
    }
    stream(&mut second.writer, &mut for_second.reader, 0..1, 100);
    drop(for_first);
    pair(rig, &listener, named.clone());

    let listener = listen(rig, small.max_memory(4 * 4096));
    let (mut first, mut for_first) = pair(rig, &listener, named.clone());
    assert_eq!(refusal(Session::connect_with(listener.local_addr(), named)), Refusal::SessionLimit);
    stream(&mut first.writer, &mut for_first.reader, 0..1, 100);
}

fn a_session_expires_when_its_client_stays_away(rig: Rig) {
    let listener = listen(rig, rig.sessions().session_timeout(Duration::from_millis(100)));
    let relay = Relay::to(listener.local_addr(), Mode::Forward);
    let mut client = Session::connect_with(relay.address, rig.sessions()).unwrap();
    let mut served = listener.accept().unwrap();
    drop(relay);
    assert_eq!(served.reader.recv().unwrap_err(), RecvError::Gone(Gone::Died));
    assert_eq!(client.reader.recv().unwrap_err(), RecvError::Gone(Gone::Died));
    assert_eq!(
        [client.handle.end_cause(), served.handle.end_cause()],
        [Some(SessionEnd::Expired); 2]
    );
}

fn a_new_server_tells_a_client_that_its_session_is_gone(rig: Rig) {
    let old = listen(rig, rig.sessions());
    let address = old.local_addr();
    let (mut client, served) = pair(rig, &old, Builder::new());
    drop(old);
    assert_eq!(served.handle.end_cause(), Some(SessionEnd::Stopped));
    client.writer.send(b"never arrives").unwrap();

    let new = Listener::bind_with(address, rig.sessions()).unwrap();
    assert_eq!(client.handle.wait_for_end(LONG_WAIT), Some(SessionEnd::Forgotten));
    assert!(matches!(client.close(LONG_WAIT), Err(Error::Undelivered { .. })));
    assert!(new.try_accept().unwrap().is_none());
}

fn a_session_past_either_limit_is_refused_at_once(rig: Rig) {
    let small = rig.sessions().capacity(4096).max_message(0);
    let patient = rig.sessions().connect_timeout(100 * LONG_WAIT);
    for settings in [small.clone().max_sessions(2), small.max_memory(3 * 4 * 4096 - 1)] {
        let listener = listen(rig, settings);
        let connect = || Session::connect_with(listener.local_addr(), patient.clone());
        let [first, _second] = [(); 2].map(|()| pair(rig, &listener, Builder::new()));
        assert_eq!(refusal(connect()), Refusal::SessionLimit);
        drop(first);
        eventually(|| connect().is_ok());

        let frugal = Session::connect_with(listener.local_addr(), patient.clone().max_memory(100));
        assert_eq!(refusal(frugal), Refusal::SessionLimit);
    }
}

fn a_client_learns_why_it_cannot_connect(rig: Rig) {
    let listener = listen(rig, rig.sessions().secret("sesame"));
    let address = listener.local_addr();
    assert_eq!(refusal(Session::connect_with(address, rig.sessions())), Refusal::Secret);
    let requester = eyewall_net::request::Client::connect_with(address, rig.sessions());
    assert_eq!(refusal(requester), Refusal::Pattern);

    let peer = rig.bind("peer");
    assert_eq!(refusal(Session::connect_with(peer.local_addr(), rig.sessions())), Refusal::Pattern);
    peer.connect("server", address).unwrap();
    assert_eq!([refused(&peer), refused(&peer)], [Refusal::Pattern, Refusal::Name]);

    drop(listener);
    let hasty = rig.sessions().connect_timeout(Duration::from_millis(100));
    let error = Session::connect_with(address, hasty).unwrap_err().to_string();
    assert!(error.starts_with(&format!("cannot connect to {address}: ")), "{error}");
    assert!(matches!(Listener::bind("0.0.0.0:0"), Err(Error::Insecure(_))));
    let odd = Listener::bind_with(rig.any_port(), rig.sessions().capacity(5000));
    assert!(matches!(odd, Err(Error::Setting { name: "capacity", .. })));
}

fn one_thread_serves_all_clients_and_one_that_does_not_read_holds_up_nobody(rig: Rig) {
    const CLIENTS: usize = 5;
    let mut server = Server::bind_with(rig.any_port(), rig.sessions().capacity(4096)).unwrap();
    let address = server.local_addr();
    let serving = thread::spawn(move || {
        let mut ends = Vec::new();
        while ends.len() <= CLIENTS {
            match server.recv().unwrap() {
                Incoming::Message(message, mut sender) => sender.send(&message).unwrap(),
                Incoming::Ended(_, cause) => ends.push(cause),
                _ => {}
            }
        }
        ends
    });

    let connect = || Session::connect_with(address, rig.sessions()).unwrap();
    let mut stalled = connect();
    let mut sent = 0u64;
    while stalled.writer.send_timeout(&sent.to_le_bytes(), Duration::from_millis(100)).is_ok() {
        sent += 1;
        assert!(sent < 1000, "the server keeps reading from a client that does not");
    }
    thread::scope(|scope| {
        for _ in 0..CLIENTS {
            scope.spawn(|| {
                let mut client = connect();
                stream(&mut client.writer, &mut client.reader, 0..50, 20_000);
            });
        }
    });
    for number in 0..sent {
        assert_eq!(*stalled.reader.recv().unwrap(), number.to_le_bytes());
    }
    drop(stalled);
    assert_eq!(serving.join().unwrap(), [SessionEnd::Closed; CLIENTS + 1]);
}

fn a_server_delivers_what_waits_for_room_before_it_closes(rig: Rig) {
    let mut server = Server::bind_with(rig.any_port(), rig.sessions().capacity(4096)).unwrap();
    let mut client = Session::connect_with(server.local_addr(), rig.sessions()).unwrap();
    let Incoming::Opened(sender) = server.recv().unwrap() else { panic!("no session has begun") };
    let id = sender.id();
    assert!(matches!(server.send(id, &vec![0; 2 << 20]), Err(SendError::TooLarge { .. })));
    let sent = (0..).find(|&number| server.send(id, &message(number, 100)).is_err()).unwrap();
    assert_eq!(server.send(id, b""), Err(SendError::Full));
    thread::scope(|scope| {
        scope.spawn(|| server.close(LONG_WAIT).unwrap());
        expect_all(&mut client.reader, 0..sent, 100);
    });
    assert_eq!(client.handle.wait_for_end(LONG_WAIT), Some(SessionEnd::Closed));
}

fn sessions_work_from_async_code(rig: Rig) {
    let listener = listen(rig, rig.sessions());
    let address = listener.local_addr();
    in_tokio(async {
        let serving = tokio::spawn(async move {
            let mut served = listener.accept_async().await.unwrap();
            let message = served.reader.recv_async().await.unwrap().to_vec();
            served.writer.send_async(&message).await.unwrap();
            assert_eq!(served.handle.wait_for_end_async().await, SessionEnd::Closed);
            listener.close_async(LONG_WAIT).await.unwrap();
        });
        let mut client = Session::connect_async(address, rig.sessions()).await.unwrap();
        client.writer.send_async(b"hello").await.unwrap();
        client.handle.drain_async(LONG_WAIT).await.unwrap();
        assert_eq!(*client.reader.recv_async().await.unwrap(), *b"hello");
        client.close_async(LONG_WAIT).await.unwrap();
        serving.await.unwrap();
    });
}

#[cfg(feature = "futures")]
#[test]
fn new_sessions_are_a_stream_that_ends_with_its_listener() {
    use futures_util::StreamExt;

    let listener = Listener::bind("127.0.0.1:0").unwrap();
    let incoming = listener.sessions();
    let _client = Session::connect(listener.local_addr()).unwrap();
    drop(listener);
    assert_eq!(in_tokio(incoming.count()), 1);
}
