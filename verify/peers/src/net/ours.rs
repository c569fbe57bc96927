//! Our side: two endpoints with default settings.

use std::{fmt, thread, time::Duration};

use eyewall_net::{
    Builder, Driver, Endpoint, Engine, Tls,
    lane::{self, Reader, RecvError, Writer},
};

use super::workload::{self, Digest};
use crate::Result;

const TIMEOUT: Duration = Duration::from_secs(5);
/// The capacity of a lane that carries a stream, and of one that carries a message at a time.
const STREAM: usize = 2 << 20;
const EXCHANGE: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setup {
    IoUring,
    Epoll,
    /// On io_uring.
    Tls,
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::IoUring => "io_uring",
            Self::Epoll => "epoll",
            Self::Tls => "TLS",
        })
    }
}

/// The builders of "near" and "far".
fn builders(setup: Setup) -> Result<[Builder; 2]> {
    let driver = if setup == Setup::Epoll { Driver::Epoll } else { Driver::IoUring };
    let builders = ["near", "far"].map(|name| Builder::new(name).driver(driver));
    if setup != Setup::Tls {
        return Ok(builders);
    }
    let signed = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let (certificate, key) = (signed.cert.pem(), signed.signing_key.serialize_pem());
    let tls = Tls::from_pem(certificate.as_bytes(), certificate.as_bytes(), key.as_bytes())?;
    Ok(builders.map(|builder| builder.tls(tls.clone())))
}

fn pair(setup: Setup) -> Result<(Endpoint, Endpoint)> {
    let [near, far] = builders(setup)?;
    let (near, far) = (near.bind()?, far.bind()?);
    near.connect("far", far.local_addr())?;
    near.next_event(TIMEOUT).ok_or("no connection")?;
    Ok((near, far))
}

/// A lane each way.
fn lanes(endpoint: &Endpoint, peer: &str, capacity: usize) -> Result<(Writer, Reader)> {
    let lane = lane::Builder::new(capacity);
    Ok((endpoint.writer(peer, 0, lane.clone())?, endpoint.reader(peer, 0, lane)?))
}

pub fn one_way(setup: Setup, len: usize) -> Result<f64> {
    let (near, far) = pair(setup)?;
    let ((mut writer, _), (_, mut reader)) =
        (lanes(&near, "far", STREAM)?, lanes(&far, "near", STREAM)?);
    workload::one_way(
        len,
        move |message| Ok(writer.send(message)?),
        move || Ok(Digest::of(&reader.recv()?)),
    )
}

pub fn round_trip(setup: Setup) -> Result<f64> {
    let (near, far) = pair(setup)?;
    let ((mut questions, mut answers), (mut writer, mut reader)) =
        (lanes(&near, "far", EXCHANGE)?, lanes(&far, "near", EXCHANGE)?);
    thread::scope(|scope| {
        let echo = scope.spawn(move || {
            loop {
                let message = reader.recv()?;
                writer.send(&message)?;
                if workload::is_last(&message) {
                    return Ok(());
                }
            }
        });
        let mean = workload::ping(move |message| {
            questions.send(message)?;
            Ok(Digest::of(&answers.recv()?))
        });
        workload::join(echo).and(mean)
    })
}

/// Takes turns until there is a message, and hands it to `then`.
fn spin_for<T>(
    engine: &mut Engine,
    reader: &mut Reader,
    then: impl FnOnce(&[u8]) -> T,
) -> Result<T> {
    loop {
        engine.turn(Duration::ZERO)?;
        match reader.try_recv() {
            Err(RecvError::Empty) => {}
            message => return Ok(then(&message?)),
        }
    }
}

/// Opens `count` lanes that carry nothing, half of them in each direction.
fn idle_lanes(endpoint: &Endpoint, peer: &str, count: u64) -> Result<Vec<(Writer, Reader)>> {
    let lane = || lane::Builder::new(256);
    (1..=count / 2)
        .map(|id| Ok((endpoint.writer(peer, id, lane())?, endpoint.reader(peer, id, lane())?)))
        .collect()
}

pub fn driven_round_trip(setup: Setup, idle: u64) -> Result<f64> {
    let [near, far] = builders(setup)?;
    let (near, mut engine) = near.bind_driven()?;
    let (address, (mut questions, mut answers)) =
        (near.local_addr(), lanes(&near, "far", EXCHANGE)?);
    let _idle = idle_lanes(&near, "far", idle)?;
    thread::scope(|scope| {
        let echo = scope.spawn(move || {
            let (far, mut engine) = far.bind_driven()?;
            let _idle = idle_lanes(&far, "near", idle)?;
            far.connect("near", address)?;
            let (mut writer, mut reader) = lanes(&far, "near", EXCHANGE)?;
            let mut answer =
                |message: &[u8]| writer.send(message).map(|()| workload::is_last(message));
            while !spin_for(&mut engine, &mut reader, &mut answer)?? {}
            Ok(engine.flush("near", TIMEOUT)?)
        });
        // The idle lanes are opened on the wire during these first round trips.
        for _ in 0..100 {
            questions.send(&[0; workload::PING])?;
            spin_for(&mut engine, &mut answers, |_| {})?;
        }
        let mean = workload::ping(|message| {
            questions.send(message)?;
            spin_for(&mut engine, &mut answers, Digest::of)
        });
        while !echo.is_finished() {
            engine.turn(Duration::from_millis(1))?;
        }
        workload::join(echo).and(mean)
    })
}
