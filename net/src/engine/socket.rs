//! One TCP connection: its descriptor, its TLS, and the bytes that the kernel had no room for.

use std::{
    io::{self, IoSlice},
    net::TcpStream,
    time::Instant,
};

use crate::{
    counters::AtomicCounters,
    driver::Io,
    ids::Token,
    protocol::{Failure, Protocol},
};

pub(super) struct Socket {
    pub(super) token: Token,
    pub(super) stream: TcpStream,
    /// Whether the dial has not been answered yet.
    pub(super) connecting: bool,
    /// Whether the driver has been asked to report when there is room.
    blocked: bool,
    /// What is to be sent before anything else, from `sent` on. It is at most one batch, apart
    /// from the bytes of a handshake.
    unsent: Vec<u8>,
    sent: usize,
    #[cfg(feature = "tls")]
    pub(super) tls: Option<Box<crate::tls::Channel>>,
}

impl Socket {
    pub(super) fn new(token: Token, stream: TcpStream, connecting: bool) -> Self {
        Self {
            token,
            stream,
            connecting,
            blocked: connecting,
            unsent: Vec::new(),
            sent: 0,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    pub(super) fn is_writable(&self) -> bool {
        !self.blocked
    }

    /// Takes all of `slices`. Only what the kernel has no room for is copied.
    pub(super) fn write(
        &mut self,
        io: &mut dyn Io,
        slices: &[IoSlice<'_>],
        counters: &AtomicCounters,
    ) -> io::Result<()> {
        counters.sends.add(1);
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            tls.encrypt(slices, &mut self.unsent)?;
            return self.send_unsent(io);
        }
        let mut sent = if self.blocked { 0 } else { zero_if_full(io.send(&self.stream, slices))? };
        for slice in slices {
            let skipped = sent.min(slice.len());
            self.unsent.extend_from_slice(&slice[skipped..]);
            sent -= skipped;
        }
        self.await_room(io)
    }

    /// Carries on now that the socket has connected, or has room again.
    pub(super) fn resume(&mut self, io: &mut dyn Io) -> io::Result<()> {
        self.blocked = false;
        self.send_unsent(io)
    }

    /// Passes the bytes that have arrived to the protocol, decrypting them first if there is TLS.
    pub(super) fn read(
        &mut self,
        bytes: &[u8],
        protocol: &mut Protocol,
        now: Instant,
    ) -> Result<(), Failure> {
        let token = self.token;
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            use crate::tls::Decrypted;

            let deliver = |decrypted: Decrypted<'_>| match decrypted {
                Decrypted::Names(names) => protocol.handle_verified_names(token, names),
                Decrypted::Bytes(bytes) => protocol.handle_bytes(token, bytes, now),
            };
            tls.decrypt(bytes, deliver).map_err(Failure::Refused)?;
            // The protocol bounds the bytes of a handshake that it sees, but TLS adds others.
            if !protocol.is_linked(token) {
                tls.count_handshake_bytes(bytes.len()).map_err(Failure::Refused)?;
            }
            return Ok(());
        }
        protocol.handle_bytes(token, bytes, now);
        Ok(())
    }

    /// Whether TLS has records of its own to send. An empty write sends them.
    pub(super) fn wants_write(&self) -> bool {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return tls.wants_write();
        }
        false
    }

    fn send_unsent(&mut self, io: &mut dyn Io) -> io::Result<()> {
        if !self.blocked && !self.unsent.is_empty() {
            let rest = [IoSlice::new(&self.unsent[self.sent..])];
            self.sent += zero_if_full(io.send(&self.stream, &rest))?;
            if self.sent == self.unsent.len() {
                self.unsent.clear();
                self.sent = 0;
            }
        }
        self.await_room(io)
    }

    fn await_room(&mut self, io: &mut dyn Io) -> io::Result<()> {
        if self.blocked || self.unsent.is_empty() {
            return Ok(());
        }
        self.blocked = true;
        io.await_writable(self.token, &self.stream)
    }
}

fn zero_if_full(sent: io::Result<usize>) -> io::Result<usize> {
    match sent {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
        sent => sent,
    }
}
