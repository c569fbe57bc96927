//! Mutual TLS 1.3, with rustls.

use std::{
    fmt,
    io::{self, BufRead, IoSlice, Write},
    sync::Arc,
};

use rustls::{
    ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig, ServerConnection,
    client::Resumption,
    crypto::ring::{self, cipher_suite},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::WebPkiClientVerifier,
    version::TLS13,
};

use crate::{Error, Refusal, address::Address};

/// The most bytes that a connection may send before it has finished both handshakes.
const MAX_HANDSHAKE: usize = 128 << 10;

/// The certificates for mutual TLS. Both sides of each connection must show one that the
/// authority has signed, and the listener's must be valid for the host that was dialled.
///
/// ```no_run
/// use std::fs::read;
/// use eyewall_net::{Builder, Tls};
///
/// let tls = Tls::from_pem(&read("ca.pem")?, &read("host.pem")?, &read("host.key")?)?;
/// let endpoint = Builder::new("host").tls(tls).listen(([0, 0, 0, 0], 6700)).bind()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Tls {
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
    server_name: Option<ServerName<'static>>,
}

impl Tls {
    /// Takes the certificates of the `authority`, this endpoint's certificate `chain` with its own
    /// first, and its private `key`.
    ///
    /// # Errors
    ///
    /// [`Error::Tls`], naming the one that is missing, damaged or does not fit.
    pub fn from_pem(authority: &[u8], chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        for certificate in certificates("the authority", authority)? {
            roots.add(certificate).map_err(blame("the authority"))?;
        }
        let (roots, chain) = (Arc::new(roots), certificates("the certificate chain", chain)?);
        let key = PrivateKeyDer::from_pem_slice(key).map_err(blame("the private key"))?;

        #[allow(deprecated, reason = "it has no post-quantum key exchange, as docs/net.md says")]
        let mut provider = ring::default_provider();
        provider.cipher_suites.sort_by_key(|it| *it != cipher_suite::TLS13_AES_128_GCM_SHA256);
        let provider = Arc::new(provider);
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])
            .map_err(blame("TLS 1.3"))?
            .with_client_cert_verifier(verifier.build().map_err(blame("the authority"))?)
            .with_single_cert(chain.clone(), key.clone_key())
            .map_err(blame("the certificate and its key"))?;
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])
            .map_err(blame("TLS 1.3"))?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)
            .map_err(blame("the certificate and its key"))?;
        // Each connection checks both certificates afresh.
        server.send_tls13_tickets = 0;
        client.resumption = Resumption::disabled();
        Ok(Self { client: client.into(), server: server.into(), server_name: None })
    }

    /// Expects each listener's certificate to be valid for `name`, whatever host was dialled. All
    /// endpoints can then share one certificate.
    ///
    /// # Errors
    ///
    /// [`Error::Tls`] if it is neither a DNS name nor an IP address.
    pub fn server_name(self, name: &str) -> Result<Self, Error> {
        let name = ServerName::try_from(name.to_owned()).map_err(blame("the server name"))?;
        Ok(Self { server_name: Some(name), ..self })
    }

    pub(crate) fn channel(&self, dialled: Option<&Address>) -> io::Result<Channel> {
        let connection = match dialled {
            None => ServerConnection::new(self.server.clone()).map(Connection::from),
            Some(address) => {
                let name = match (&self.server_name, address) {
                    (Some(name), _) => name.clone(),
                    (None, Address::Numeric(address)) => address.ip().into(),
                    (None, Address::Named(host, _)) => {
                        host.clone().try_into().map_err(io::Error::other)?
                    }
                };
                ClientConnection::new(self.client.clone(), name).map(Connection::from)
            }
        };
        let mut connection = connection.map_err(io::Error::other)?;
        // It is given one batch at a time, and emptied at once.
        connection.set_buffer_limit(None);
        Ok(Channel { connection, charged: 0 })
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").field("server_name", &self.server_name).finish_non_exhaustive()
    }
}

fn certificates(what: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Vec<_> =
        CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().map_err(blame(what))?;
    if found.is_empty() { Err(blame(what)("no certificate in PEM form")) } else { Ok(found) }
}

fn blame<E: fmt::Display>(what: &str) -> impl FnOnce(E) -> Error {
    move |error| Error::Tls(format!("{what}: {error}"))
}

/// The TLS of one connection.
pub(crate) struct Channel {
    connection: Connection,
    charged: usize,
}

impl Channel {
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

    pub(crate) fn decrypt(
        &mut self,
        mut bytes: &[u8],
        mut plain: impl FnMut(&[u8]),
    ) -> Result<(), Refusal> {
        let refuse = |error: &dyn fmt::Display| Refusal::Tls(error.to_string());
        while !bytes.is_empty() {
            if self.connection.read_tls(&mut bytes).map_err(|error| refuse(&error))? == 0 {
                return Err(refuse(&"the peer has ended it"));
            }
            self.connection.process_new_packets().map_err(|error| refuse(&error))?;
            let mut reader = self.connection.reader();
            while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
                let len = chunk.len();
                plain(chunk);
                reader.consume(len);
            }
        }
        Ok(())
    }

    pub(crate) fn wants_write(&self) -> bool {
        self.connection.wants_write()
    }

    /// Counts `len` bytes towards the handshake's limit.
    pub(crate) fn charge(&mut self, len: usize) -> Result<(), Refusal> {
        self.charged += len;
        let within = self.charged <= MAX_HANDSHAKE;
        within.then_some(()).ok_or_else(|| Refusal::Tls("the handshake is too long".into()))
    }
}
