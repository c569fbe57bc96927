//! The other end of one connection. It can complete a handshake, and it tracks the endpoint's frames
//! so that its own are valid or nearly so.

use std::time::Duration;

use eyewall_ring::Gone;

use super::script::Script;
use crate::{
    ids::Token,
    protocol::{
        config::Config,
        decoder::{Decoder, take},
        frame::{Frame, LanePosition, LeaveReason, PREAMBLE},
        handshake::{Dialled, Handshake, Outcome},
    },
    settings::{Role, SessionSettings, Settings},
};

/// A peer that is the arbiter, one that is not, and the endpoint itself.
pub(super) const NAMES: [&str; 3] = ["a", "z", "m"];
pub(super) const SECRET: &str = "sesame";
pub(super) const TIMEOUT: Duration = Duration::from_secs(4);
pub(super) const LANES: usize = 2;
pub(super) const CAPACITY: u64 = 256;

/// The settings of the endpoint, if it is a server or a client.
pub(super) fn session_settings() -> SessionSettings {
    SessionSettings {
        capacity: 4096,
        max_message: 300,
        timeout: TIMEOUT,
        max_sessions: 2,
        ..SessionSettings::default()
    }
}

/// The role that fits the endpoint's, or rarely one that does not.
fn far_role(role: &Role, script: &mut Script<'_>) -> Role {
    let mut settings = session_settings();
    settings.capacity = script.near(settings.capacity as u64) as usize % (2 * settings.capacity);
    settings.client_name = (script.below(2) == 1).then(|| "client".to_owned());
    match (role, script.rarely()) {
        (Role::Peer, false) | (Role::Server(_) | Role::Client(_), true) => Role::Peer,
        (Role::Server(_), false) | (Role::Peer, true) => Role::Client(settings),
        (Role::Client(_), false) => Role::Server(settings),
    }
}

pub(super) struct FarEnd {
    pub(super) token: Token,
    pub(super) unsent: Vec<u8>,
    pub(super) has_secret: bool,
    config: Config,
    capacity: u64,
    /// How many lanes there are in each direction.
    lanes: usize,
    handshake: Option<(Handshake, Decoder)>,
    /// Reads all that the endpoint says, from the end of its preamble.
    decoder: Decoder,
    preamble: usize,
    /// Where the next byte goes in each lane that it writes, and comes in each that it reads.
    writing: [LanePosition; LANES],
    reading: [LanePosition; LANES],
    /// The released position that it last gave for each lane that it reads.
    released: [u64; LANES],
}

impl FarEnd {
    pub(super) fn new(
        token: Token,
        name: &str,
        role: &Role,
        dials: bool,
        script: &mut Script<'_>,
    ) -> Self {
        let has_secret = !script.rarely();
        let incarnation = u64::from(script.byte() / 100);
        let settings = Settings {
            identity: if script.rarely() { "other".into() } else { Vec::new() },
            secret: if has_secret { SECRET.into() } else { Vec::new() },
            silence_timeout: TIMEOUT,
            role: far_role(role, script),
            ..Settings::new(name)
        };
        let config = Config::new(&settings, incarnation);
        let [nonce, previous] = [(); 2].map(|()| [script.byte() % 2; 16]);
        let mut handshake =
            Handshake::new(dials.then(|| Dialled { name: NAMES[2].into(), previous }), nonce);
        let places = std::array::from_fn(|lane| LanePosition {
            lane: lane as u64,
            ..LanePosition::default()
        });
        Self {
            token,
            unsent: handshake.open(&config),
            has_secret,
            config,
            capacity: role.session().map_or(CAPACITY, |settings| settings.capacity as u64),
            lanes: if role.session().is_some() { 1 } else { LANES },
            handshake: Some((handshake, Decoder::default())),
            decoder: Decoder::default(),
            preamble: 0,
            writing: places,
            reading: places,
            released: [0; LANES],
        }
    }

    /// Takes what the endpoint has said, which must be well formed, and shows `data` the lanes' bytes.
    pub(super) fn receive(&mut self, mut input: &[u8], mut data: impl FnMut(LanePosition, &[u8])) {
        self.advance_handshake(input);
        let preamble = take(&mut input, PREAMBLE.len() - self.preamble);
        assert!(PREAMBLE[self.preamble..].starts_with(preamble));
        self.preamble += preamble.len();
        while let Some(piece) = self.decoder.next(&mut input).expect("the endpoint keeps the rules")
        {
            match piece.frame {
                Frame::Offer { at, .. } => {
                    self.reading[at.lane as usize] = at;
                    self.released[at.lane as usize] = at.position;
                }
                Frame::Data { at, .. } => {
                    let position = at.position + piece.offset as u64;
                    data(LanePosition { position, ..at }, piece.payload);
                    let position = position + piece.payload.len() as u64;
                    self.reading[at.lane as usize] = LanePosition { position, ..at };
                }
                Frame::Ack { at, limit, .. } => {
                    assert!((at.position..=at.position + self.capacity).contains(&limit));
                    self.writing[at.lane as usize] = at;
                }
                _ => {}
            }
        }
    }

    fn advance_handshake(&mut self, mut input: &[u8]) {
        while let Some((handshake, decoder)) = &mut self.handshake {
            match handshake.read(&self.config, decoder, &mut input, &mut self.unsent) {
                None => return,
                Some(Outcome::Greeted(_)) => {}
                Some(outcome) => {
                    if matches!(outcome, Outcome::Done(_)) && self.config.is_arbiter_for(NAMES[2]) {
                        self.unsent.extend(Frame::Welcome.encode());
                    }
                    self.handshake = None;
                }
            }
        }
    }

    /// Adds a frame of a kind that follows the handshake to what is unsent.
    pub(super) fn queue_frame(&mut self, script: &mut Script<'_>) {
        let lane = script.below(self.lanes);
        let kind = script.below(32);
        let mut payload = Vec::new();
        let right = if kind < 18 { self.writing[lane] } else { self.reading[lane] };
        let mut at = LanePosition { position: script.near(right.position), ..right };
        if script.rarely() {
            at.lane = script.near(at.lane);
            at.stream = script.below(4) as u32;
        }
        let why = [Gone::Closed, Gone::Panicked, Gone::Died][script.below(3)];
        let frame = match kind {
            0..12 => {
                payload = record(script);
                let position = at.position.wrapping_add(payload.len() as u64);
                self.writing[lane].position = position;
                Frame::Data { at, len: payload.len(), urgent: script.rarely() }
            }
            12..16 => {
                self.writing[lane] = at;
                Frame::Offer { at, capacity: script.near(self.capacity) }
            }
            16 => Frame::End { at, why },
            17 => Frame::Forget { at },
            18..27 => {
                if kind.is_multiple_of(2) {
                    self.released[lane] = at.position;
                }
                let limit = script.near(self.released[lane].wrapping_add(self.capacity));
                Frame::Ack { at, limit, ended: script.rarely() }
            }
            27 => Frame::Want { lane: at.lane },
            28 => Frame::Leave { at, why: LeaveReason::Gone(why) },
            29 => Frame::Leave { at, why: LeaveReason::Mismatch(script.near(self.capacity)) },
            30 => Frame::Heartbeat,
            _ => [Frame::Goodbye, Frame::Welcome, Frame::Refuse { code: script.byte() % 16 }]
                [script.below(3)],
        };
        self.unsent.extend(frame.encode().into_iter().chain(payload));
    }
}

/// A record of any kind, or its start.
fn record(script: &mut Script<'_>) -> Vec<u8> {
    let kind = script.below(4) as u64;
    let len = if kind == 2 { 8 } else { script.below(64) };
    let word = script.below(100) as u64;
    let mut record =
        [script.near(len as u64 | kind << 30), script.near(word)].map(u64::to_le_bytes).concat();
    record.resize(8 + len.next_multiple_of(8), 0);
    if script.rarely() {
        record.truncate(1 + script.below(record.len()));
    }
    record
}
