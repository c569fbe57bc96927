//! A transport of one's own: a lane whose writer and reader are joined by a TCP connection.
//!
//! It is the simplest one that works. The sending side ships the bytes that the receiving side has
//! room for, then waits for a new limit. `eyewall-net` overlaps the two, and survives a broken
//! connection.

use std::{
    error::Error,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use eyewall_ring::{
    Doorbell, Gone, Interest, Wait,
    lane::{
        Builder, RecvError,
        mirror::{Feed, Tap},
    },
};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const CAPACITY: usize = 4096;

fn write_number(socket: &mut TcpStream, number: u64) -> Result<()> {
    Ok(socket.write_all(&number.to_le_bytes())?)
}

fn read_number(socket: &mut TcpStream) -> Result<u64> {
    let mut bytes = [0; 8];
    socket.read_exact(&mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}

/// Sends the lane's bytes in chunks, each after its length. A length of 0 says that the writer has
/// closed. On an error the tap is dropped, which tells the writer `Gone::Died`.
fn send(mut tap: Tap, mut socket: TcpStream) -> Result<()> {
    let doorbell = tap.doorbell().clone();
    let mut sent = 0;
    let mut limit = CAPACITY as u64;
    loop {
        let gone = doorbell.wait_until(Wait::Adaptive, Interest::DATA, None, |look| {
            let gone = tap.follow(look);
            (tap.written() > sent || gone.is_some()).then_some(gone)
        });
        if tap.written() == sent {
            return match gone.flatten() {
                Some(Gone::Closed) => write_number(&mut socket, 0),
                _ => Err("the writer failed".into()),
            };
        }
        let chunk = tap.bytes(sent, (limit - sent) as usize);
        write_number(&mut socket, chunk.len() as u64)?;
        socket.write_all(chunk)?;
        sent += chunk.len() as u64;

        limit = read_number(&mut socket)?;
        tap.release(limit.checked_sub(CAPACITY as u64).ok_or("the limit is too low")?)?;
    }
}

/// Puts each chunk into the lane, and answers with the new limit once the reader has caught up. On
/// an error the feed is dropped, which tells the reader `Gone::Died`.
fn receive(mut feed: Feed, mut socket: TcpStream) -> Result<()> {
    let doorbell = feed.doorbell().clone();
    let mut buffer = [0; CAPACITY];
    loop {
        let len = read_number(&mut socket)? as usize;
        if len == 0 {
            feed.close(Gone::Closed);
            return Ok(());
        }
        let chunk = buffer.get_mut(..len).ok_or("a chunk is longer than the lane")?;
        socket.read_exact(chunk)?;
        feed.write(chunk)?;

        let gone = doorbell.wait_until(Wait::Adaptive, Interest::SPACE, None, |look| {
            let gone = feed.follow(look);
            (feed.is_drained() || gone.is_some()).then_some(gone)
        });
        if let Some(why) = gone.flatten() {
            return Err(why.into());
        }
        write_number(&mut socket, feed.limit())?;
    }
}

fn main() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let near = TcpStream::connect(listener.local_addr()?)?;
    let (far, _) = listener.accept()?;
    near.set_nodelay(true)?;

    let (mut writer, tap) = Tap::new(Builder::new(CAPACITY), &Doorbell::new())?;
    let (feed, mut reader) = Feed::new(Builder::new(CAPACITY), &Doorbell::new())?;
    let sending = thread::spawn(move || send(tap, near));
    let receiving = thread::spawn(move || receive(feed, far));

    // Messages of any length cross, also those that are longer than the lane.
    let lengths = [5, 0, 2000, 100_000, 17];
    let writing = thread::spawn(move || -> Result<()> {
        for len in lengths {
            writer.send(&vec![len as u8; len])?;
        }
        Ok(())
    });
    for len in lengths {
        assert_eq!(*reader.recv()?, vec![len as u8; len]);
        println!("{len} bytes arrived");
    }
    assert_eq!(reader.recv().unwrap_err(), RecvError::Gone(Gone::Closed));

    for thread in [writing, sending, receiving] {
        thread.join().expect("no thread panics")?;
    }
    Ok(())
}

#[test]
fn every_message_crosses() {
    main().unwrap();
}
