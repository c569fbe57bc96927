//! A peer that is written from `docs/wire.md` alone, and can be made to break its rules.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
};

use hmac_sha256::{HMAC, Hash};

use crate::rig::LONG_WAIT;

pub const PREAMBLE: &[u8] = b"EYEWALL\x01";
pub const HELLO: u8 = 1;
pub const PROOF: u8 = 2;
pub const WELCOME: u8 = 3;
pub const OFFER: u8 = 8;
pub const DATA: u8 = 9;
pub const ACK: u8 = 10;
pub const END: u8 = 11;

pub fn frame(kind: u8, stream: u32, lane: u64, position: u64, value: u64) -> Vec<u8> {
    let first = u64::from(kind) | u64::from(stream) << 32;
    [first, lane, position, value].map(u64::to_le_bytes).concat()
}

/// A record's header. It need not be true of what follows.
pub fn header(kind: u64, len: u64) -> [u8; 8] {
    (len | kind << 30).to_le_bytes()
}

/// The longest payload of a hello, which is well formed but of another identity.
pub fn foreign_hello() -> [u8; 1024] {
    let mut hello = [0; 1024];
    hello[76] = 1;
    hello
}

pub struct Raw(TcpStream);

impl Raw {
    pub fn dial(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(LONG_WAIT)).unwrap();
        Self(socket)
    }

    /// Shakes hands as `name` with endpoint "a", which has no identity and no secret.
    pub fn greet(address: SocketAddr, name: &str) -> Self {
        let mut raw = Self::dial(address);
        let (silence, len) = (1_000_000u32.to_le_bytes(), (name.len() as u32).to_le_bytes());
        let nonce: [u8; 16] = fastrand::u128(..).to_le_bytes();
        let ours = [
            &Hash::hash(b"")[..],
            &nonce,
            &[0; 16],
            &[7; 8],
            &silence,
            &len,
            name.as_bytes(),
            b"a",
        ]
        .concat();
        raw.send(&[PREAMBLE, &frame(HELLO, 0, 0, 0, ours.len() as u64), &ours].concat());
        assert_eq!(raw.read(8), PREAMBLE);
        let theirs = raw.expect(HELLO).1;
        let proof = |side: &[u8]| HMAC::mac([side, &ours, &theirs].concat(), b"");
        raw.send(&[&frame(PROOF, 0, 0, 0, 32)[..], &proof(b"D")].concat());
        assert_eq!(raw.expect(PROOF).1, proof(b"L"));
        raw.expect(WELCOME);
        raw
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// Passes over other frames until one of this kind. Gives its stream and its payload.
    pub fn expect(&mut self, kind: u8) -> (u32, Vec<u8>) {
        loop {
            let header = self.read(32);
            let value = u64::from_le_bytes(*header.last_chunk().unwrap());
            let len = if [HELLO, PROOF, DATA].contains(&header[0]) { value } else { 0 };
            let payload = self.read(len as usize);
            if header[0] == kind {
                return (u32::from_le_bytes(*header[4..].first_chunk().unwrap()), payload);
            }
        }
    }

    /// Waits for the endpoint to close the connection.
    pub fn expect_hang_up(mut self) {
        let error = self.0.read_to_end(&mut Vec::new()).err().map(|error| error.kind());
        assert!(error.is_none_or(|kind| kind == std::io::ErrorKind::ConnectionReset), "{error:?}");
    }

    fn read(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }
}
