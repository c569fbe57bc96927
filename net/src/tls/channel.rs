//! The TLS state of one connection.

use std::{
    fmt,
    io::{self, BufRead, IoSlice, Write},
};

use rustls::Connection;
use webpki::EndEntityCert;

use crate::Refusal;

/// The most bytes that a connection may send before it has finished both TLS's handshake and ours.
const MAX_HANDSHAKE: usize = 128 << 10;

/// What decrypting yields.
pub(crate) enum Decrypted<'a> {
    /// TLS has verified the other side's certificate, which has these names. This comes once,
    /// before any bytes.
    Names(Vec<String>),
    Bytes(&'a [u8]),
}

pub(crate) struct Channel {
    connection: Connection,
    names_reported: bool,
    handshake_bytes: usize,
}

impl Channel {
    pub(super) fn new(mut connection: Connection) -> Self {
        // The buffer needs no limit, since it is given one batch at a time and emptied at once.
        connection.set_buffer_limit(None);
        Self { connection, names_reported: false, handshake_bytes: 0 }
    }

    /// Adds the records that hold `slices` to `output`, after any that TLS itself has to send.
    pub(crate) fn encrypt(
        &mut self,
        slices: &[IoSlice<'_>],
        output: &mut Vec<u8>,
    ) -> io::Result<()> {
        let len: usize = slices.iter().map(|slice| slice.len()).sum();
        // After a failure the writer takes nothing, but there is still an alert to send.
        if len != 0 && self.connection.writer().write_vectored(slices)? != len {
            return Err(io::ErrorKind::WriteZero.into());
        }
        while self.connection.wants_write() {
            self.connection.write_tls(output)?;
        }
        Ok(())
    }

    /// Decrypts the records that `bytes` complete, and passes their contents to `sink`.
    pub(crate) fn decrypt(
        &mut self,
        mut bytes: &[u8],
        mut sink: impl FnMut(Decrypted<'_>),
    ) -> Result<(), Refusal> {
        let refuse = |error: &dyn fmt::Display| Refusal::Tls(error.to_string());
        while !bytes.is_empty() {
            if self.connection.read_tls(&mut bytes).map_err(|error| refuse(&error))? == 0 {
                return Err(refuse(&"the peer has ended it"));
            }
            self.connection.process_new_packets().map_err(|error| refuse(&error))?;
            if !self.names_reported && !self.connection.is_handshaking() {
                self.names_reported = true;
                sink(Decrypted::Names(self.verified_names()));
            }
            let mut reader = self.connection.reader();
            while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
                let len = chunk.len();
                sink(Decrypted::Bytes(chunk));
                reader.consume(len);
            }
        }
        Ok(())
    }

    /// The DNS names in the other side's certificate.
    fn verified_names(&self) -> Vec<String> {
        let certificate = self.connection.peer_certificates().and_then(|chain| chain.first());
        match certificate.map(EndEntityCert::try_from) {
            Some(Ok(certificate)) => certificate.valid_dns_names().map(str::to_owned).collect(),
            _ => Vec::new(),
        }
    }

    pub(crate) fn wants_write(&self) -> bool {
        self.connection.wants_write()
    }

    /// Counts `len` received bytes towards the limit for a handshake.
    pub(crate) fn count_handshake_bytes(&mut self, len: usize) -> Result<(), Refusal> {
        self.handshake_bytes += len;
        if self.handshake_bytes > MAX_HANDSHAKE {
            return Err(Refusal::Tls("the handshake is too long".into()));
        }
        Ok(())
    }
}
