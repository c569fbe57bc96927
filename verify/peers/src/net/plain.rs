//! A bare socket, with no framing, credit or replay.

use std::{
    io::{ErrorKind, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use super::workload::{self, Digest, PING};
use crate::Result;

fn pair() -> Result<[TcpStream; 2]> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let pair = [TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0];
    pair.iter().try_for_each(|socket| socket.set_nodelay(true))?;
    Ok(pair)
}

pub fn one_way(len: usize) -> Result<f64> {
    let ([mut near, mut far], mut buffer) = (pair()?, vec![0; len]);
    workload::one_way(
        len,
        move |message| Ok(near.write_all(message)?),
        || Ok(far.read_exact(&mut buffer).map(|()| Digest::of(&buffer))?),
    )
}

fn spin_for(socket: &mut TcpStream) -> Result<[u8; PING]> {
    let (mut message, mut filled) = ([0; PING], 0);
    while filled < PING {
        match socket.read(&mut message[filled..]) {
            Ok(0) => return Err("the other side hung up".into()),
            Ok(len) => filled += len,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(message)
}

pub fn round_trip() -> Result<f64> {
    let pair = pair()?;
    pair.iter().try_for_each(|socket| socket.set_nonblocking(true))?;
    let [mut near, mut far] = pair;
    thread::scope(|scope| {
        let echo = scope.spawn(move || {
            loop {
                let message = spin_for(&mut far)?;
                far.write_all(&message)?;
                if workload::is_last(&message) {
                    return Ok(());
                }
            }
        });
        let mean = workload::ping(move |message| {
            near.write_all(message)?;
            Ok(Digest::of(&spin_for(&mut near)?))
        });
        workload::join(echo).and(mean)
    })
}
