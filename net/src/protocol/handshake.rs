//! How two endpoints learn who the other is, and prove that they belong together.
//!
//! The dialler sends a hello and the listener answers. The dialler proves the secret first, so that
//! a stranger who dials gets nothing to test guesses against. Both sides may have dialled at once,
//! so the side with the smaller name, the *arbiter*, then welcomes one connection.

use std::{mem, time::Duration};

use hmac_sha256::HMAC;
use zerocopy::{
    FromBytes, Immutable, IntoBytes,
    little_endian::{U32, U64},
};

use super::{
    config::Config,
    decoder::{Decoder, take},
    frame::{Frame, PREAMBLE},
    session::Terms,
};
use crate::{MAX_NAME, Refusal, SessionEnd, ids::Name};

pub(super) type Nonce = [u8; 16];

/// The code that turns away a second connection, which is no fault.
pub(super) const DUPLICATE: u8 = 0;
/// The refusals that a frame can carry, from code 1 on.
const CODES: [Refusal; 12] = [
    Refusal::Protocol,
    Refusal::Identity,
    Refusal::Secret,
    Refusal::Name,
    Refusal::Superseded,
    Refusal::Busy,
    Refusal::Pattern,
    Refusal::SessionLimit,
    Refusal::SessionEnded(SessionEnd::Closed),
    Refusal::SessionEnded(SessionEnd::Replaced),
    Refusal::SessionEnded(SessionEnd::Expired),
    Refusal::SessionEnded(SessionEnd::Forgotten),
];

/// The frame that tells the other side of `refusal`, if a frame can.
pub(super) fn refusal_frame(refusal: &Refusal) -> Option<Frame> {
    let index = CODES.iter().position(|known| known == refusal)?;
    Some(Frame::Refuse { code: index as u8 + 1 })
}

/// The refusal that a frame's code stands for.
pub(super) fn refusal(code: u8) -> Refusal {
    CODES.get(usize::from(code).wrapping_sub(1)).cloned().unwrap_or(Refusal::Protocol)
}

/// The start of a hello. The sender's name follows, and then the name that it expects or a
/// session's terms.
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
    /// The incarnation that our own hello gave.
    pub(super) our_incarnation: u64,
    pub(super) silence_timeout: Duration,
    /// The dialler's nonce, which names the connection.
    pub(super) connection: Nonce,
    /// The last connection that the other side had with us.
    pub(super) previous: Nonce,
    /// These are there if, and only if, this endpoint is a client or a server.
    pub(super) terms: Option<Terms>,
}

/// The peer that a dial is meant for.
#[derive(Clone, Debug)]
pub(super) struct Dialled {
    pub(super) name: Name,
    /// Our last connection with that peer, or zeros if there was none.
    pub(super) previous: Nonce,
}

#[derive(Debug)]
pub(super) enum Outcome {
    /// Our proof is next. Refuse the other side now, or call `read` again to go on.
    Greeted(Greeting),
    /// The other side is who it says, and if it is the arbiter it has chosen this connection.
    Done(Greeting),
    /// The arbiter has chosen another connection.
    Duplicate,
    WeRefuse(Refusal),
    TheyRefuse(Refusal),
}

#[derive(Debug)]
enum Step {
    AwaitHello,
    SendProof(Greeting),
    AwaitProof(Greeting),
    AwaitWelcome(Greeting),
}

#[derive(Debug)]
pub(super) struct Handshake {
    dialled: Option<Dialled>,
    nonce: Nonce,
    /// The incarnation in our hello, once that is sent.
    incarnation: u64,
    /// How many bytes of the other side's preamble have come.
    preamble_len: usize,
    step: Step,
    /// The payload that is arriving.
    payload: Vec<u8>,
    /// The payloads of both hellos, the dialler's first.
    transcript: Vec<u8>,
}

impl Handshake {
    pub(super) fn new(dialled: Option<Dialled>, nonce: Nonce) -> Self {
        Self {
            dialled,
            nonce,
            incarnation: 0,
            preamble_len: 0,
            step: Step::AwaitHello,
            payload: Vec::new(),
            transcript: Vec::new(),
        }
    }

    /// The name that we dialled, or that the other side claims.
    pub(super) fn peer(&self) -> Option<&Name> {
        match &self.step {
            Step::AwaitHello => self.dialled.as_ref().map(|dialled| &dialled.name),
            Step::SendProof(greeting)
            | Step::AwaitProof(greeting)
            | Step::AwaitWelcome(greeting) => Some(&greeting.name),
        }
    }

    pub(super) fn is_dialler(&self) -> bool {
        self.dialled.is_some()
    }

    /// Returns the first bytes to send.
    pub(super) fn open(&mut self, config: &Config) -> Vec<u8> {
        let mut reply = PREAMBLE.to_vec();
        if let Some(Dialled { name, previous }) = self.dialled.clone() {
            self.send_hello(config, &name, previous, &mut reply);
        }
        reply
    }

    /// Reads from `input` until it is used up or there is an outcome, and adds to `reply`.
    pub(super) fn read(
        &mut self,
        config: &Config,
        decoder: &mut Decoder,
        input: &mut &[u8],
        reply: &mut Vec<u8>,
    ) -> Option<Outcome> {
        let advanced = self.advance(config, decoder, input, reply);
        advanced.unwrap_or_else(|refusal| Some(Outcome::WeRefuse(refusal)))
    }

    fn advance(
        &mut self,
        config: &Config,
        decoder: &mut Decoder,
        input: &mut &[u8],
        reply: &mut Vec<u8>,
    ) -> Result<Option<Outcome>, Refusal> {
        self.read_preamble(input)?;
        if let Step::SendProof(greeting) = &self.step {
            reply.extend(Frame::Proof.encode());
            reply.extend(HMAC::mac(self.signed_by(self.is_dialler()), &config.secret));
            if self.is_dialler() {
                self.step = Step::AwaitProof(greeting.clone());
            } else if let Some(done) = self.finish(config, greeting.clone()) {
                return Ok(Some(done));
            }
        }
        while let Some(piece) = decoder.next(input).map_err(|_| Refusal::Protocol)? {
            match (piece.frame, &self.step) {
                (Frame::Refuse { code: DUPLICATE }, _) => return Ok(Some(Outcome::Duplicate)),
                (Frame::Refuse { code }, _) => return Ok(Some(Outcome::TheyRefuse(refusal(code)))),
                (Frame::Welcome, Step::AwaitWelcome(greeting)) => {
                    return Ok(Some(Outcome::Done(greeting.clone())));
                }
                (Frame::Hello { .. }, Step::AwaitHello) | (Frame::Proof, Step::AwaitProof(_)) => {
                    self.payload.extend_from_slice(piece.payload);
                }
                _ => return Err(Refusal::Protocol),
            }
            if piece.is_last() {
                let payload = mem::take(&mut self.payload);
                let outcome = match &self.step {
                    Step::AwaitProof(greeting) => {
                        self.read_proof(config, greeting.clone(), &payload)
                    }
                    _ => {
                        let for_session =
                            matches!(piece.frame, Frame::Hello { for_session: true, .. });
                        self.read_hello(config, &payload, for_session, reply)
                    }
                }?;
                if outcome.is_some() {
                    return Ok(outcome);
                }
            }
        }
        Ok(None)
    }

    fn read_preamble(&mut self, input: &mut &[u8]) -> Result<(), Refusal> {
        for &byte in take(input, PREAMBLE.len() - self.preamble_len) {
            if byte != PREAMBLE[self.preamble_len] {
                let is_version = self.preamble_len == PREAMBLE.len() - 1;
                return Err(if is_version { Refusal::Version(byte) } else { Refusal::Protocol });
            }
            self.preamble_len += 1;
        }
        Ok(())
    }

    fn send_hello(&mut self, config: &Config, peer: &str, previous: Nonce, reply: &mut Vec<u8>) {
        self.incarnation = config.incarnation_for(peer);
        let hello = Hello {
            identity: config.identity,
            nonce: self.nonce,
            previous,
            incarnation: self.incarnation.into(),
            silence_ms: (config.silence_timeout.as_millis() as u32).into(),
            name_len: (config.name.len() as u32).into(),
        };
        let terms = Terms::encode(&config.role, previous != Nonce::default());
        let end = terms.as_deref().unwrap_or(peer.as_bytes());
        let payload = [hello.as_bytes(), config.name.as_bytes(), end].concat();
        reply.extend(Frame::Hello { len: payload.len(), for_session: terms.is_some() }.encode());
        reply.extend(&payload);
        self.transcript.extend(payload);
    }

    fn read_hello(
        &mut self,
        config: &Config,
        payload: &[u8],
        for_session: bool,
        reply: &mut Vec<u8>,
    ) -> Result<Option<Outcome>, Refusal> {
        let (hello, rest) = Hello::read_from_prefix(payload).map_err(|_| Refusal::Protocol)?;
        let split = rest.split_at_checked(hello.name_len.get() as usize);
        let (name, end) = split.ok_or(Refusal::Protocol)?;
        let name = str::from_utf8(name).ok().filter(|name| (1..=MAX_NAME).contains(&name.len()));
        let name = name.ok_or(Refusal::Protocol)?;
        if hello.identity != config.identity {
            return Err(Refusal::Identity);
        }
        let terms = check_end_of_hello(config, end, for_session)?;
        let is_unexpected = self.dialled.as_ref().is_some_and(|dialled| *dialled.name != *name);
        if is_unexpected || *name == *config.name {
            return Err(Refusal::Name);
        }
        self.transcript.extend(payload);
        if !self.is_dialler() {
            self.send_hello(config, name, Nonce::default(), reply);
        }
        let greeting = Greeting {
            name: name.into(),
            incarnation: hello.incarnation.get(),
            our_incarnation: self.incarnation,
            silence_timeout: Duration::from_millis(hello.silence_ms.get().into()),
            connection: if self.is_dialler() { self.nonce } else { hello.nonce },
            previous: hello.previous,
            terms,
        };
        if self.is_dialler() {
            return Ok(Some(self.pause_before_proof(greeting)));
        }
        self.step = Step::AwaitProof(greeting);
        Ok(None)
    }

    fn read_proof(
        &mut self,
        config: &Config,
        greeting: Greeting,
        payload: &[u8],
    ) -> Result<Option<Outcome>, Refusal> {
        let proof = payload.try_into().map_err(|_| Refusal::Protocol)?;
        if !HMAC::verify(self.signed_by(!self.is_dialler()), &config.secret, proof) {
            return Err(Refusal::Secret);
        }
        if self.is_dialler() {
            Ok(self.finish(config, greeting))
        } else {
            Ok(Some(self.pause_before_proof(greeting)))
        }
    }

    fn pause_before_proof(&mut self, greeting: Greeting) -> Outcome {
        self.step = Step::SendProof(greeting.clone());
        Outcome::Greeted(greeting)
    }

    /// Follows the second proof. The arbiter is done, and the other side waits for its welcome.
    fn finish(&mut self, config: &Config, greeting: Greeting) -> Option<Outcome> {
        self.step = Step::AwaitWelcome(greeting.clone());
        config.is_arbiter_for(&greeting.name).then_some(Outcome::Done(greeting))
    }

    /// What one side's proof covers. The first byte keeps either side from echoing the other's.
    fn signed_by(&self, dialler: bool) -> Vec<u8> {
        [if dialler { b"D" } else { b"L" }, self.transcript.as_slice()].concat()
    }
}

/// Checks that the other side wants what this endpoint offers, and returns a session's terms.
fn check_end_of_hello(
    config: &Config,
    end: &[u8],
    for_session: bool,
) -> Result<Option<Terms>, Refusal> {
    match (config.role.session(), for_session) {
        (None, false) if end == config.name.as_bytes() => Ok(None),
        // A peer is given a code that every version knows.
        (_, false) => Err(Refusal::Name),
        (None, true) => Err(Refusal::Pattern),
        (Some(settings), true) => {
            let terms = Terms::decode(end).ok_or(Refusal::Protocol)?;
            if terms.pattern == settings.pattern as u8 {
                Ok(Some(terms))
            } else {
                Err(Refusal::Pattern)
            }
        }
    }
}
