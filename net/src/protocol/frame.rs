//! The frames of the wire format, which `docs/wire.md` specifies.

use eyewall_ring::Gone;
use zerocopy::{
    FromBytes, Immutable, IntoBytes,
    little_endian::{U16, U32, U64},
};

use crate::{BATCH, PROTOCOL_VERSION};

/// The first bytes in each direction.
pub(super) const PREAMBLE: [u8; 8] = [b'E', b'Y', b'E', b'W', b'A', b'L', b'L', PROTOCOL_VERSION];
pub(super) const HEADER: usize = size_of::<Header>();
pub(super) const MAX_HELLO: usize = 1024;
pub(super) const PROOF: usize = 32;

/// What a peer sent that the protocol does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Violation(pub(super) &'static str);

/// A position in a lane. `stream` tells apart the writers that have had one id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct LanePosition {
    pub(super) lane: u64,
    pub(super) stream: u32,
    pub(super) position: u64,
}

/// Why a reader has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LeaveReason {
    Gone(Gone),
    /// The reader has this capacity, and the writer has another.
    Mismatch(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Frame {
    Hello {
        len: usize,
        /// Whether the payload ends with a session's terms, and not with the receiver's name.
        for_session: bool,
    },
    Proof,
    Welcome,
    Refuse {
        code: u8,
    },
    Heartbeat,
    Goodbye,
    /// A reader has been opened.
    Want {
        lane: u64,
    },
    /// A writer can send from this position on.
    Offer {
        at: LanePosition,
        capacity: u64,
    },
    /// The `len` bytes from this position on follow. `urgent` asks for acknowledgements.
    Data {
        at: LanePosition,
        len: usize,
        urgent: bool,
    },
    /// The reader has received all before this position, and has room up to `limit`.
    Ack {
        at: LanePosition,
        limit: u64,
        ended: bool,
    },
    /// The writer has left, and the lane ends at this position.
    End {
        at: LanePosition,
        why: Gone,
    },
    /// The reader has left or has read the end, having received all before this position.
    Leave {
        at: LanePosition,
        why: LeaveReason,
    },
    /// The writer's side has received `Leave`.
    Forget {
        at: LanePosition,
    },
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    kind: u8,
    detail: u8,
    reserved: U16,
    stream: U32,
    lane: U64,
    position: U64,
    value: U64,
}

impl Frame {
    /// The bytes that follow the header.
    pub(super) fn payload(self) -> usize {
        match self {
            Self::Hello { len, .. } | Self::Data { len, .. } => len,
            Self::Proof => PROOF,
            _ => 0,
        }
    }

    pub(super) fn encode(self) -> [u8; HEADER] {
        let unused = LanePosition::default();
        let (kind, detail, at, value) = match self {
            Self::Hello { len, for_session } => (1, for_session.into(), unused, len as u64),
            Self::Proof => (2, 0, unused, PROOF as u64),
            Self::Welcome => (3, 0, unused, 0),
            Self::Refuse { code } => (4, code, unused, 0),
            Self::Heartbeat => (5, 0, unused, 0),
            Self::Goodbye => (6, 0, unused, 0),
            Self::Want { lane } => (7, 0, LanePosition { lane, ..unused }, 0),
            Self::Offer { at, capacity } => (8, 0, at, capacity),
            Self::Data { at, len, urgent } => (9, urgent.into(), at, len as u64),
            Self::Ack { at, limit, ended } => (10, ended.into(), at, limit),
            Self::End { at, why } => (11, encode_gone(why), at, 0),
            Self::Leave { at, why: LeaveReason::Gone(why) } => (12, encode_gone(why), at, 0),
            Self::Leave { at, why: LeaveReason::Mismatch(capacity) } => (12, 3, at, capacity),
            Self::Forget { at } => (13, 0, at, 0),
        };
        zerocopy::transmute!(Header {
            kind,
            detail,
            reserved: U16::ZERO,
            stream: at.stream.into(),
            lane: at.lane.into(),
            position: at.position.into(),
            value: value.into(),
        })
    }

    pub(super) fn decode(bytes: [u8; HEADER]) -> Result<Self, Violation> {
        let Header { kind, detail, stream, lane, position, value, .. } =
            zerocopy::transmute!(bytes);
        let at = LanePosition { lane: lane.get(), stream: stream.get(), position: position.get() };
        let value = value.get();
        let len = |most: usize| {
            let valid = (1..=most as u64).contains(&value);
            valid.then_some(value as usize).ok_or(Violation("a frame of an impossible length"))
        };
        let frame = match kind {
            1 => Self::Hello { len: len(MAX_HELLO)?, for_session: detail == 1 },
            2 => Self::Proof,
            3 => Self::Welcome,
            4 => Self::Refuse { code: detail },
            5 => Self::Heartbeat,
            6 => Self::Goodbye,
            7 => Self::Want { lane: at.lane },
            8 => Self::Offer { at, capacity: value },
            9 => Self::Data { at, len: len(BATCH)?, urgent: detail == 1 },
            10 => Self::Ack { at, limit: value, ended: detail == 1 },
            11 => Self::End { at, why: decode_gone(detail) },
            12 if detail == 3 => Self::Leave { at, why: LeaveReason::Mismatch(value) },
            12 => Self::Leave { at, why: LeaveReason::Gone(decode_gone(detail)) },
            13 => Self::Forget { at },
            _ => return Err(Violation("a frame of an unknown kind")),
        };
        // Each frame has one encoding, so this checks every field that its kind does not use.
        if frame.encode() == bytes { Ok(frame) } else { Err(Violation("a malformed frame")) }
    }
}

fn encode_gone(why: Gone) -> u8 {
    match why {
        Gone::Closed => 0,
        Gone::Panicked => 1,
        _ => 2,
    }
}

fn decode_gone(code: u8) -> Gone {
    match code {
        0 => Gone::Closed,
        1 => Gone::Panicked,
        _ => Gone::Died,
    }
}
