//! Request and reply.

use std::{
    pin::pin,
    task::{Context, Waker},
    thread,
    time::Duration,
};

use eyewall_shm::{
    Error, Gone, RecvError, Selector, SendError,
    service::{Builder, CallError},
};
use pollster::block_on;

use crate::{
    child::{Child, PATIENCE, in_child},
    fixture::{Place, how_gone, message},
};

fn builder() -> Builder {
    Builder::new(3).capacity(256)
}

#[test]
fn each_of_many_processes_gets_the_replies_to_its_own_requests() {
    in_child(|path, link| {
        let mut client = builder().open_path::<u64, [u8]>(path).unwrap().client().unwrap();
        let first = link.hear_number();
        for number in first..first + 300 {
            assert_eq!(*client.call_timeout(&number, PATIENCE).unwrap(), message(number));
        }
    });
    let place = Place::new();
    let children = [0, 1000, 2000].map(|first| {
        let mut child = Child::spawn(&place.path);
        child.link.tell_number(first);
        child
    });
    let mut server = builder().open_path::<u64, [u8]>(&place.path).unwrap().server().unwrap();
    for _ in 0..900 {
        let request = server.recv_timeout(PATIENCE).unwrap();
        let reply = message(*request);
        request.reply(&reply).unwrap();
    }
    children.into_iter().for_each(Child::finish);
    drop(server);
    assert!(place.is_empty());
}

#[test]
fn a_late_reply_reaches_neither_the_next_call_nor_the_next_client() {
    let service = builder().anonymous::<u64, u64>().unwrap();
    let (mut server, mut client) = (service.server().unwrap(), service.client().unwrap());
    for is_replaced in [false, true].repeat(20) {
        assert_eq!(client.call_timeout(&1, Duration::ZERO).unwrap_err(), CallError::TimedOut);
        // This one is never sent, because the server has not finished with the first.
        assert_eq!(client.call_timeout(&2, Duration::ZERO).unwrap_err(), CallError::TimedOut);
        let caller = client.id();
        if is_replaced {
            drop(client);
            client = service.client().unwrap();
        }
        thread::scope(|scope| {
            let calling = scope.spawn(|| *client.call_timeout(&3, PATIENCE).unwrap());
            for expected in [1, 3] {
                let request = server.recv_timeout(PATIENCE).unwrap();
                assert_eq!(*request, expected);
                assert_eq!(request.client() == caller, expected == 1 || !is_replaced);
                request.reply(&(10 * expected)).unwrap();
            }
            assert_eq!(calling.join().unwrap(), 30);
        });
    }
}

#[test]
fn a_servers_death_ends_a_call_and_its_successor_never_sees_that_request() {
    in_child(|path, link| {
        let mut server = builder().open_path::<u64, u64>(path).unwrap().server().unwrap();
        let _request = server.recv().unwrap();
        link.pause();
    });
    let place = Place::new();
    let service = builder().open_path::<u64, u64>(&place.path).unwrap();
    let (mut client, mut idle) = (service.client().unwrap(), service.client().unwrap());
    assert!(!client.has_server());
    assert_eq!(client.call_timeout(&0, Duration::ZERO).unwrap_err(), CallError::TimedOut);
    let mut child = Child::spawn(&place.path);
    thread::scope(|scope| {
        let calling = scope.spawn(|| client.call_timeout(&1, PATIENCE).unwrap_err());
        child.link.hear();
        child.kill();
        assert_eq!(how_gone(calling.join().unwrap()), (Gone::Died, true));
    });
    assert_eq!(
        idle.call(&2).unwrap_err().to_string(),
        "the server died, and the request was not sent"
    );

    let mut successor = service.server().unwrap();
    assert_eq!(successor.try_recv().unwrap_err(), RecvError::Empty);
    thread::scope(|scope| {
        scope.spawn(|| successor.recv_timeout(PATIENCE).unwrap().reply(&4).unwrap());
        assert_eq!(*client.call_timeout(&3, PATIENCE).unwrap(), 4);
    });
}

#[test]
fn messages_are_written_in_place_up_to_the_limit_and_no_request_goes_without_an_answer() {
    let service = builder().anonymous::<[u8], [u8]>().unwrap();
    let (mut server, mut client) = (service.server().unwrap(), service.client().unwrap());
    let serving = thread::spawn(move || {
        for _ in 0..=112 {
            let request = server.recv_timeout(PATIENCE).unwrap();
            let len = request.len();
            request.reply_with(len, |request, reply| reply.copy_from_slice(request)).unwrap();
        }
        drop(server.recv_timeout(PATIENCE).unwrap());
        let refused = server.recv_timeout(PATIENCE).unwrap().reply(&[0; 113]);
        assert_eq!(refused, Err(SendError::TooLarge { len: 113, limit: 112 }));
    });
    for len in 0..=112 {
        let reply = client.call_with(len, PATIENCE, |request| request.fill(len as u8)).unwrap();
        assert_eq!(*reply, vec![len as u8; len]);
        // A reply that is forgotten does not become the next call's.
        std::mem::forget(reply);
    }
    assert_eq!(client.call(&[0; 113]).unwrap_err(), CallError::TooLarge { len: 113, limit: 112 });
    for _ in 0..2 {
        assert_eq!(client.call_timeout(&[], PATIENCE).unwrap_err(), CallError::Unanswered);
    }
    serving.join().unwrap();
    assert_eq!(how_gone(client.call(&[]).unwrap_err()), (Gone::Closed, false));
}

#[test]
fn async_calls_survive_a_cancel_and_a_selector_waits_for_requests() {
    let service = builder().anonymous::<u32, u32>().unwrap();
    let (mut server, mut client) = (service.server().unwrap(), service.client().unwrap());
    let mut selector = Selector::new().unwrap();
    assert_eq!(selector.try_wait(&mut [&mut server]), None);
    assert!(pin!(client.call_async(&0)).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    assert_eq!(selector.wait_timeout(&mut [&mut server], PATIENCE), Some(0));
    let serving = thread::spawn(move || {
        for _ in 0..200 {
            let request = block_on(server.recv_async()).unwrap();
            let reply = *request + 1000;
            request.reply(&reply).unwrap();
        }
    });
    for number in 1..200 {
        assert_eq!(*block_on(client.call_async(&number)).unwrap(), number + 1000);
    }
    serving.join().unwrap();
}

#[test]
fn a_party_that_disagrees_or_is_one_too_many_is_refused() {
    let place = Place::new();
    let service = Builder::new(1).open_path::<u32, u64>(&place.path).unwrap();
    let other_reply = Builder::new(1).open_path::<u32, u32>(&place.path);
    assert!(matches!(other_reply, Err(Error::WrongType { .. })));
    let channel = eyewall_shm::Builder::one_to_one().open_path::<u32>(&place.path);
    assert!(channel.unwrap_err().to_string().contains("a service for up to 1 clients"));
    let _ends = (service.server().unwrap(), service.client().unwrap());
    assert!(matches!(service.server(), Err(Error::Taken { end: "server", .. })));
    assert!(matches!(service.client(), Err(Error::Taken { end: "client", .. })));
    assert!(matches!(Builder::new(257).anonymous::<u8, u8>(), Err(Error::OutOfRange { .. })));
}
