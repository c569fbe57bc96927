//! How two endpoints learn who the other is, and prove that they belong together.
//!
//! The dialler says hello and the listener answers. The dialler proves the secret first, so that a
//! stranger who calls gets nothing to test guesses against. Both may have dialled at once, so the
//! side with the smaller name, the *arbiter*, then welcomes one connection.

use std::time::Duration;

use hmac_sha256::HMAC;
use zerocopy::{
    FromBytes, Immutable, IntoBytes,
    little_endian::{U32, U64},
};

use super::{
    Config, Name,
    decoder::{Decoder, take},
    frame::{Frame, PREAMBLE},
};
use crate::{MAX_NAME, Refusal};

pub(super) type Nonce = [u8; 16];

/// The refusals that a frame can carry, from code 1 on. Code 0 turns away a second connection.
const CODES: [Refusal; 6] = [
    Refusal::Protocol,
    Refusal::Identity,
    Refusal::Secret,
    Refusal::Name,
    Refusal::Superseded,
    Refusal::Busy,
];

/// The frame that tells the other side of `refusal`, if one can.
pub(super) fn refuse(refusal: &Refusal) -> Option<Frame> {
    CODES.iter().position(|it| it == refusal).map(|index| Frame::Refuse { code: index as u8 + 1 })
}

/// The reverse of `refuse`.
pub(super) fn refusal(code: u8) -> Refusal {
    CODES.get(usize::from(code).wrapping_sub(1)).cloned().unwrap_or(Refusal::Protocol)
}

/// The start of a hello. The sender's name follows, and then the name that it expects.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Hello {
    identity: [u8; 32],
    nonce: Nonce,
    previous: Nonce,
    incarnation: U64,
    silence_ms: U32,
    name_len: U32,
}

/// What the other side says of itself.
#[derive(Clone, Debug)]
pub(super) struct Greeting {
    pub(super) name: Name,
    pub(super) incarnation: u64,
    /// The incarnation that we told it we are.
    pub(super) ours: u64,
    pub(super) silence_timeout: Duration,
    /// The dialler's nonce, which names the connection.
    pub(super) connection: Nonce,
    /// The last connection that it had with us.
    pub(super) previous: Nonce,
}

#[derive(Debug)]
pub(super) enum Outcome {
    /// The other side is who it says, and if it is the arbiter it has chosen this connection.
    Done(Greeting),
    /// The arbiter has chosen another connection.
    Duplicate,
    WeRefuse(Refusal),
    TheyRefuse(Refusal),
}

#[derive(Debug)]
enum Awaiting {
    Hello,
    Proof(Greeting),
    Welcome(Greeting),
}

#[derive(Debug)]
pub(super) struct Handshake {
    /// The peer that we dialled, and our last connection with it.
    dialled: Option<(Name, Nonce)>,
    nonce: Nonce,
    /// The one in our hello, once that is said.
    incarnation: u64,
    /// How much of the other side's preamble has come.
    preamble: usize,
    awaiting: Awaiting,
    /// The payload that is arriving.
    payload: Vec<u8>,
    /// The payloads of both hellos, the dialler's first.
    transcript: Vec<u8>,
}

impl Handshake {
    pub(super) fn new(dialled: Option<(Name, Nonce)>, nonce: Nonce) -> Self {
        let (awaiting, payload, transcript) = (Awaiting::Hello, Vec::new(), Vec::new());
        Self { dialled, nonce, incarnation: 0, preamble: 0, awaiting, payload, transcript }
    }

    /// The name that we dialled, or that the other side claims.
    pub(super) fn peer(&self) -> Option<&Name> {
        match &self.awaiting {
            Awaiting::Hello => self.dialled.as_ref().map(|(name, _)| name),
            Awaiting::Proof(greeting) | Awaiting::Welcome(greeting) => Some(&greeting.name),
        }
    }

    pub(super) fn is_dialler(&self) -> bool {
        self.dialled.is_some()
    }

    /// The first bytes to send.
    pub(super) fn open(&mut self, config: &Config) -> Vec<u8> {
        let mut reply = PREAMBLE.to_vec();
        if let Some((peer, previous)) = self.dialled.clone() {
            self.say_hello(config, &peer, previous, &mut reply);
        }
        reply
    }

    /// Reads from `input` until it is used up or the handshake is over, and adds to `reply`.
    pub(super) fn read(
        &mut self,
        config: &Config,
        decoder: &mut Decoder,
        input: &mut &[u8],
        reply: &mut Vec<u8>,
    ) -> Option<Outcome> {
        self.advance(config, decoder, input, reply).unwrap_or_else(|it| Some(Outcome::WeRefuse(it)))
    }

    fn advance(
        &mut self,
        config: &Config,
        decoder: &mut Decoder,
        input: &mut &[u8],
        reply: &mut Vec<u8>,
    ) -> Result<Option<Outcome>, Refusal> {
        for &byte in take(input, PREAMBLE.len() - self.preamble) {
            if byte != PREAMBLE[self.preamble] {
                let is_version = self.preamble == PREAMBLE.len() - 1;
                return Err(if is_version { Refusal::Version(byte) } else { Refusal::Protocol });
            }
            self.preamble += 1;
        }
        while let Some(piece) = decoder.next(input).map_err(|_| Refusal::Protocol)? {
            match (piece.frame, &self.awaiting) {
                (Frame::Refuse { code: 0 }, _) => return Ok(Some(Outcome::Duplicate)),
                (Frame::Refuse { code }, _) => return Ok(Some(Outcome::TheyRefuse(refusal(code)))),
                (Frame::Welcome, Awaiting::Welcome(greeting)) => {
                    return Ok(Some(Outcome::Done(greeting.clone())));
                }
                (Frame::Hello { .. }, Awaiting::Hello) | (Frame::Proof, Awaiting::Proof(_)) => {
                    self.payload.extend_from_slice(piece.payload);
                }
                _ => return Err(Refusal::Protocol),
            }
            if !piece.is_last() {
                continue;
            }
            let payload = std::mem::take(&mut self.payload);
            let Awaiting::Proof(greeting) = &self.awaiting else {
                self.hear_hello(config, &payload, reply)?;
                continue;
            };
            let proof = payload.as_slice().try_into().map_err(|_| Refusal::Protocol)?;
            if !HMAC::verify(self.signed_by(!self.is_dialler()), &config.secret, proof) {
                return Err(Refusal::Secret);
            }
            if !self.is_dialler() {
                self.prove(config, reply);
            }
            if config.is_arbiter_for(&greeting.name) {
                return Ok(Some(Outcome::Done(greeting.clone())));
            }
            self.awaiting = Awaiting::Welcome(greeting.clone());
        }
        Ok(None)
    }

    fn say_hello(&mut self, config: &Config, peer: &str, previous: Nonce, reply: &mut Vec<u8>) {
        self.incarnation = config.incarnation_for(peer);
        let hello = Hello {
            identity: config.identity,
            nonce: self.nonce,
            previous,
            incarnation: self.incarnation.into(),
            silence_ms: (config.silence_timeout.as_millis() as u32).into(),
            name_len: (config.name.len() as u32).into(),
        };
        let payload = [hello.as_bytes(), config.name.as_bytes(), peer.as_bytes()].concat();
        reply.extend(Frame::Hello { len: payload.len() }.encode());
        reply.extend(&payload);
        self.transcript.extend(payload);
    }

    fn hear_hello(
        &mut self,
        config: &Config,
        payload: &[u8],
        reply: &mut Vec<u8>,
    ) -> Result<(), Refusal> {
        let (hello, names) = Hello::read_from_prefix(payload).map_err(|_| Refusal::Protocol)?;
        let names = names.split_at_checked(hello.name_len.get() as usize);
        let (name, expected) = names.ok_or(Refusal::Protocol)?;
        let name = str::from_utf8(name).ok().filter(|name| (1..=MAX_NAME).contains(&name.len()));
        let name = name.ok_or(Refusal::Protocol)?;
        if hello.identity != config.identity {
            return Err(Refusal::Identity);
        }
        let unexpected = self.dialled.as_ref().is_some_and(|(peer, _)| **peer != *name);
        if unexpected || expected != config.name.as_bytes() || *name == *config.name {
            return Err(Refusal::Name);
        }
        self.transcript.extend(payload);
        if self.is_dialler() {
            self.prove(config, reply);
        } else {
            self.say_hello(config, name, Nonce::default(), reply);
        }
        self.awaiting = Awaiting::Proof(Greeting {
            name: name.into(),
            incarnation: hello.incarnation.get(),
            ours: self.incarnation,
            silence_timeout: Duration::from_millis(hello.silence_ms.get().into()),
            connection: if self.is_dialler() { self.nonce } else { hello.nonce },
            previous: hello.previous,
        });
        Ok(())
    }

    fn prove(&self, config: &Config, reply: &mut Vec<u8>) {
        reply.extend(Frame::Proof.encode());
        reply.extend(HMAC::mac(self.signed_by(self.is_dialler()), &config.secret));
    }

    /// What one side's proof covers. The first byte keeps either from echoing the other's.
    fn signed_by(&self, dialler: bool) -> Vec<u8> {
        [if dialler { b"D" } else { b"L" }, self.transcript.as_slice()].concat()
    }
}
