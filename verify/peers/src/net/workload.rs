//! What every side is made to do, and the check that it did.

use std::{
    thread::{self, ScopedJoinHandle},
    time::{Duration, Instant},
};

use crate::Result;

const WARM_UP: Duration = Duration::from_millis(15);
const RUN: Duration = Duration::from_millis(40);
/// The length of a round trip's message.
pub const PING: usize = 64;
/// Each message starts with its number, and the last with this instead.
const LAST: u64 = u64::MAX;

fn number(message: &[u8]) -> u64 {
    message.first_chunk().map_or(LAST, |word| u64::from_le_bytes(*word))
}

fn set_number(message: &mut [u8], number: u64) {
    message[..8].copy_from_slice(&number.to_le_bytes());
}

fn sum(message: &[u8]) -> u64 {
    message.as_chunks().0.iter().fold(0, |sum, word| sum.wrapping_add(u64::from_le_bytes(*word)))
}

fn payload(len: usize) -> Vec<u8> {
    (0..len).map(|index| (index % 251) as u8).collect()
}

/// What a receiver makes of a message.
pub struct Digest {
    number: u64,
    sum: u64,
}

impl Digest {
    #[inline]
    pub fn of(message: &[u8]) -> Self {
        Self { number: number(message), sum: sum(message) }
    }
}

pub fn join<T>(thread: ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().map_err(|_| "a thread panicked")?
}

/// Messages a second, from the first that is received after the warm-up to the last.
pub fn one_way(
    len: usize,
    mut send: impl FnMut(&[u8]) -> Result + Send,
    mut receive: impl FnMut() -> Result<Digest>,
) -> Result<f64> {
    let mut message = payload(len);
    let rest = sum(&message[8..]);
    // The clock is read once for this many messages.
    let stride = ((64 << 10) / len) as u64;
    thread::scope(|scope| {
        let sender = scope.spawn(move || {
            let (started, mut sent) = (Instant::now(), 0);
            while started.elapsed() < WARM_UP + RUN {
                for _ in 0..stride {
                    set_number(&mut message, sent);
                    send(&message)?;
                    sent += 1;
                }
            }
            set_number(&mut message, LAST);
            // The closure is handed back, since dropping a socket may discard what it holds.
            send(&message).map(|()| (sent, send))
        });
        let (started, mut warm, mut received, mut intact) = (Instant::now(), None, 0, true);
        loop {
            let Digest { number, sum } = receive()?;
            if number == LAST {
                break;
            }
            intact &= number == received && sum == rest.wrapping_add(number);
            received += 1;
            if warm.is_none() && received.is_multiple_of(stride) && started.elapsed() >= WARM_UP {
                warm = Some((Instant::now(), received));
            }
        }
        let (since, before) = warm.ok_or("the run ended within its warm-up")?;
        let rate = (received - before) as f64 / since.elapsed().as_secs_f64();
        if intact && join(sender)?.0 == received { Ok(rate) } else { Err("messages differ".into()) }
    })
}

/// The mean time of `exchange`, in microseconds.
pub fn ping(mut exchange: impl FnMut(&[u8]) -> Result<Digest>) -> Result<f64> {
    let mut message = payload(PING);
    let mut run_for = |time| {
        let (started, mut trips) = (Instant::now(), 0);
        while started.elapsed() < time {
            set_number(&mut message, trips);
            if exchange(&message)?.sum != sum(&message) {
                return Err("the answer differs".into());
            }
            trips += 1;
        }
        Result::Ok(started.elapsed().as_secs_f64() * 1e6 / trips as f64)
    };
    let mean = run_for(WARM_UP).and_then(|_| run_for(RUN))?;
    set_number(&mut message, LAST);
    exchange(&message).map(|_| mean)
}

/// Whether this is the message after which an echo stops.
pub fn is_last(message: &[u8]) -> bool {
    number(message) == LAST
}

/// How many requests are in flight in `pipelined`.
pub const WINDOW: u64 = 8192;

/// Requests a second, from a client that sends another for each reply that it receives.
pub fn pipelined<C>(
    mut client: C,
    send: impl Fn(&mut C, &[u8]) -> Result,
    receive: impl Fn(&mut C) -> Result<Digest>,
) -> Result<f64> {
    const STRIDE: u64 = 1024;
    let mut message = payload(PING);
    let rest = sum(&message[8..]);
    let mut send_number = |client: &mut C, number| {
        set_number(&mut message, number);
        send(client, &message)
    };
    for number in 0..WINDOW {
        send_number(&mut client, number)?;
    }
    let mut received = 0;
    let mut run_for = |time| {
        let started = Instant::now();
        let before = received;
        while started.elapsed() < time {
            for _ in 0..STRIDE {
                let Digest { number, sum } = receive(&mut client)?;
                if number != received || sum != rest.wrapping_add(number) {
                    return Err("a reply differs".into());
                }
                send_number(&mut client, received + WINDOW)?;
                received += 1;
            }
        }
        Result::Ok((received - before) as f64 / started.elapsed().as_secs_f64())
    };
    let rate = run_for(WARM_UP).and_then(|_| run_for(RUN))?;
    send_number(&mut client, LAST)?;
    while receive(&mut client)?.number != LAST {}
    Ok(rate)
}
