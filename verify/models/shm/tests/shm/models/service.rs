//! Models of a service's shipped ends.

use std::time::Duration;

use loom_ring::Gone;

use crate::{
    Channel, RecvError,
    rig::{outcomes, spawn},
    service::{CallError, Server},
};

fn answer(server: &mut Server<u64, u64>) {
    let request = server.recv().unwrap();
    let reply = 10 * *request;
    request.reply(&reply).unwrap();
}

#[test]
fn a_reply_that_comes_late_is_given_to_no_later_call() {
    let replies = outcomes(1, || {
        let service = Channel::service();
        let (mut server, mut client) = (service.server(), service.client());
        assert_eq!(client.call_timeout(&1, Duration::ZERO).unwrap_err(), CallError::TimedOut);
        let serving = spawn(move || {
            answer(&mut server);
            answer(&mut server);
            server
        });
        let reply = *client.call(&2).unwrap();
        serving.join().unwrap();
        reply
    });
    assert_eq!(replies, [20]);
}

#[test]
fn a_server_that_replies_and_leaves_has_its_reply_heard() {
    let replies = outcomes(2, || {
        let service = Channel::service();
        let (mut server, mut client) = (service.server(), service.client());
        let serving = spawn(move || answer(&mut server));
        let reply = *client.call(&1).unwrap();
        serving.join().unwrap();
        reply
    });
    assert_eq!(replies, [10]);
}

#[test]
fn a_call_to_a_server_that_is_leaving_fails_and_does_not_reach_its_successor() {
    let has_failed = outcomes(2, || {
        let service = Channel::service();
        let (server, mut client) = (service.server(), service.client());
        let replacing = spawn(move || {
            drop(server);
            service.server()
        });
        let has_failed = matches!(client.call(&1), Err(CallError::Gone { why: Gone::Closed, .. }));
        assert_eq!(replacing.join().unwrap().try_recv().unwrap_err(), RecvError::Empty);
        has_failed
    });
    assert_eq!(has_failed, [true]);
}
