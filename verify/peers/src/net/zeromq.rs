//! ZeroMQ, with a context for each side, as two hosts would have.

use std::thread;

use zmq::{Context, Message, Socket, SocketType};

use super::workload::{self, Digest, PING, WINDOW};
use crate::Result;

/// The bytes that its queues may hold. It is fastest about here, at each size of message.
const QUEUE: usize = 1 << 20;

fn pair(near: SocketType, far: SocketType, high_water: i32) -> Result<(Socket, Socket)> {
    let (near, far) = (Context::new().socket(near)?, Context::new().socket(far)?);
    for socket in [&near, &far] {
        socket.set_sndhwm(high_water)?;
        socket.set_rcvhwm(high_water)?;
        socket.set_linger(1000)?;
    }
    far.bind("tcp://127.0.0.1:*")?;
    near.connect(&far.get_last_endpoint()?.map_err(|_| "an address that is not text")?)?;
    Ok((near, far))
}

pub fn one_way(len: usize) -> Result<f64> {
    let (near, far) = pair(zmq::PUSH, zmq::PULL, (QUEUE / len) as i32)?;
    let mut received = Message::new();
    workload::one_way(
        len,
        move |message| Ok(near.send(message, 0)?),
        || Ok(far.recv(&mut received, 0).map(|()| Digest::of(&received))?),
    )
}

pub fn round_trip() -> Result<f64> {
    round_trip_between(zmq::PAIR, zmq::PAIR)
}

pub fn call() -> Result<f64> {
    round_trip_between(zmq::REQ, zmq::REP)
}

fn round_trip_between(near: SocketType, far: SocketType) -> Result<f64> {
    let (near, far) = pair(near, far, 1000)?;
    thread::scope(|scope| {
        let echo = scope.spawn(move || {
            loop {
                let message = far.recv_msg(0)?;
                let is_last = workload::is_last(&message);
                far.send(message, 0)?;
                if is_last {
                    return Ok(());
                }
            }
        });
        let mut answer = Message::new();
        let mean = workload::ping(|message| {
            near.send(message, 0)?;
            Ok(near.recv(&mut answer, 0).map(|()| Digest::of(&answer))?)
        });
        workload::join(echo).and(mean)
    })
}

pub fn requests() -> Result<f64> {
    // A ROUTER drops replies at its high-water mark, so that lies well above the window.
    let (near, far) = pair(zmq::DEALER, zmq::ROUTER, 4 * WINDOW as i32)?;
    thread::scope(|scope| {
        let echo = scope.spawn(move || {
            loop {
                let client = far.recv_msg(0)?;
                let message = far.recv_msg(0)?;
                let is_last = workload::is_last(&message);
                far.send(client, zmq::SNDMORE)?;
                far.send(message, 0)?;
                if is_last {
                    return Ok(());
                }
            }
        });
        let rate = workload::pipelined(
            (near, Message::new()),
            |(socket, _), message| Ok(socket.send(message, 0)?),
            |(socket, reply)| Ok(socket.recv(reply, 0).map(|()| Digest::of(reply))?),
        );
        workload::join(echo).and(rate)
    })
}

pub fn publications() -> Result<f64> {
    // The queues have no limit, since a PUB would drop at one. An XPUB shows the subscription.
    let (subscriber, publisher) = pair(zmq::SUB, zmq::XPUB, 0)?;
    subscriber.set_subscribe(b"")?;
    publisher.recv_msg(0)?;
    let mut received = Message::new();
    workload::one_way(
        PING,
        move |message| Ok(publisher.send(message, 0)?),
        || Ok(subscriber.recv(&mut received, 0).map(|()| Digest::of(&received))?),
    )
}
