//! The connections between the two simulated endpoints, and what can go wrong with them.

use std::{
    collections::VecDeque,
    io::{ErrorKind, IoSlice},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::{Duration, Instant},
};

use fastrand::Rng;

use crate::{
    ids::Token,
    protocol::{Failure, Protocol, Wire},
};

/// The address of every simulated endpoint. Nothing is ever sent to it.
pub(super) const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 1);

/// 0 or 1.
pub(super) type Side = usize;

/// One end of a connection.
#[derive(Default)]
struct End {
    /// `None` once its side has closed it, or has died.
    token: Option<Token>,
    /// What is on its way to this end.
    arriving: VecDeque<u8>,
    stalled_until: Option<Instant>,
    /// Nothing more will be added to `arriving`.
    cut: bool,
    /// Whether this end is told of the cut when it has read the rest.
    is_told: bool,
}

pub(super) struct Link {
    connections: Vec<[End; 2]>,
    /// The bytes on their way at which a socket is full.
    buffer: usize,
}

impl Link {
    pub(super) fn new(buffer: usize) -> Self {
        Self { connections: Vec::new(), buffer }
    }

    pub(super) fn open(&mut self, dialler: Side, dialled: Token, accepted: Token) {
        let mut ends = [dialled, accepted].map(|it| End { token: Some(it), ..End::default() });
        ends.rotate_left(dialler);
        self.connections.push(ends);
    }

    fn find(&mut self, side: Side, token: Token) -> Option<&mut [End; 2]> {
        self.connections.iter_mut().find(|ends| ends[side].token == Some(token))
    }

    fn any(&mut self, random: &mut Rng) -> Option<&mut [End; 2]> {
        self.connections.retain(|ends| ends.iter().any(|end| end.token.is_some()));
        random.choice(self.connections.iter_mut())
    }

    pub(super) fn send(&mut self, side: Side, token: Token, bytes: &[u8]) {
        let far = self.find(side, token).map(|ends| &mut ends[1 - side]);
        if let Some(far) = far.filter(|far| !far.cut) {
            far.arriving.extend(bytes);
        }
    }

    pub(super) fn close(&mut self, side: Side, token: Token) {
        if let Some(ends) = self.find(side, token) {
            ends[side].token = None;
            ends[1 - side].is_told |= !std::mem::replace(&mut ends[1 - side].cut, true);
        }
    }

    /// Gives the `protocol` of `side` some of what is on its way to it.
    pub(super) fn deliver(
        &mut self,
        side: Side,
        protocol: &mut Protocol,
        random: &mut Rng,
        now: Instant,
        with_faults: bool,
    ) {
        match self.take_arriving(side, random, now, with_faults) {
            Some((token, Ok(bytes))) => protocol.handle_bytes(token, &bytes, now),
            Some((token, Err(kind))) => protocol.handle_failure(token, Failure::Broken(kind), now),
            None => {}
        }
    }

    /// Some of what is on its way to `side`: with faults, any amount.
    fn take_arriving(
        &mut self,
        side: Side,
        random: &mut Rng,
        now: Instant,
        with_faults: bool,
    ) -> Option<(Token, Result<Vec<u8>, ErrorKind>)> {
        let end = &mut self.any(random)?[side];
        let token = end.token.filter(|_| end.stalled_until.is_none_or(|until| until <= now))?;
        if end.arriving.is_empty() {
            return end.is_told.then_some((token, Err(ErrorKind::ConnectionReset)));
        }
        let most = 1 << random.u32(if with_faults { 0..14 } else { 8..14 });
        let len = random.usize(1..=most).min(end.arriving.len());
        Some((token, Ok(end.arriving.drain(..len).collect())))
    }

    /// Cuts a connection at any byte. Each end may never hear of it.
    pub(super) fn cut(&mut self, random: &mut Rng) {
        for end in self.any(random).into_iter().flatten() {
            end.sever(random);
        }
    }

    pub(super) fn kill(&mut self, side: Side, random: &mut Rng) {
        for ends in &mut self.connections {
            ends[side].token = None;
            ends[1 - side].sever(random);
        }
    }

    pub(super) fn stall(&mut self, random: &mut Rng, now: Instant, longest: Duration) {
        if let Some(ends) = self.any(random) {
            ends[random.usize(..2)].stalled_until = Some(now + longest.mul_f64(random.f64()));
        }
    }

    pub(super) fn corrupt(&mut self, random: &mut Rng) {
        for end in self.any(random).into_iter().flatten() {
            // Headers are denser near the front.
            let reach = 1 << random.u32(5..12);
            if let Some(byte) = random.choice(end.arriving.iter_mut().take(reach)) {
                *byte = if random.bool() { *byte ^ 1 << random.u32(..8) } else { random.u8(..) };
            }
        }
    }

    pub(super) fn wire(&mut self, side: Side) -> impl Wire {
        Sockets { link: self, side }
    }
}

impl End {
    fn sever(&mut self, random: &mut Rng) {
        self.arriving.truncate(random.usize(..=self.arriving.len()));
        self.cut = true;
        self.is_told = random.u32(..8) != 0;
    }
}

struct Sockets<'a> {
    link: &'a mut Link,
    side: Side,
}

impl Wire for Sockets<'_> {
    fn is_writable(&self, token: Token) -> bool {
        let ends = self.link.connections.iter().find(|ends| ends[self.side].token == Some(token));
        ends.is_some_and(|ends| ends[1 - self.side].arriving.len() < self.link.buffer)
    }

    fn write(&mut self, token: Token, slices: &[IoSlice<'_>]) {
        for slice in slices {
            self.link.send(self.side, token, slice);
        }
    }
}
