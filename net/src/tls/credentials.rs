//! Turns certificates and a key in PEM form into the configurations of rustls.

use std::{fmt, fs, path::PathBuf, sync::Arc};

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    client::Resumption,
    crypto::ring::{self, cipher_suite},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::WebPkiClientVerifier,
    version::TLS13,
};

use super::verifier::NamedClientVerifier;
use crate::Error;

/// The text of an endpoint's credentials.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Pem {
    authority: Vec<u8>,
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl Pem {
    pub(super) fn new(authority: &[u8], chain: &[u8], key: &[u8]) -> Self {
        Self {
            authority: without_mark(authority),
            chain: without_mark(chain),
            key: without_mark(key),
        }
    }

    pub(super) fn read([authority, chain, key]: &[PathBuf; 3]) -> Result<Self, Error> {
        let read = |path: &PathBuf| fs::read(path).map_err(in_part(path.display()));
        Ok(Self::new(&read(authority)?, &read(chain)?, &read(key)?))
    }
}

/// Removes the byte order mark that some editors put at the start of a file.
fn without_mark(text: &[u8]) -> Vec<u8> {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).to_vec()
}

/// One configuration for the connections that an endpoint dials, and one for those it accepts.
#[derive(Clone)]
pub(super) struct Configs {
    pub(super) client: Arc<ClientConfig>,
    pub(super) server: Arc<ServerConfig>,
}

impl Configs {
    pub(super) fn new(pem: &Pem, client_name: Option<&ServerName<'static>>) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        for certificate in certificates("the authority", &pem.authority)? {
            roots.add(certificate).map_err(in_part("the authority"))?;
        }
        let roots = Arc::new(roots);
        let chain = certificates("the certificate chain", &pem.chain)?;
        let key = PrivateKeyDer::from_pem_slice(&pem.key).map_err(in_part("the private key"))?;

        #[allow(deprecated, reason = "it has no post-quantum key exchange, as docs/net.md says")]
        let mut provider = ring::default_provider();
        // The fastest suite goes first.
        provider.cipher_suites.sort_by_key(|it| *it != cipher_suite::TLS13_AES_128_GCM_SHA256);
        let provider = Arc::new(provider);

        let mut verifier =
            WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone())
                .build()
                .map_err(in_part("the authority"))?;
        if let Some(name) = client_name {
            verifier = Arc::new(NamedClientVerifier { chain: verifier, name: name.clone() });
        }
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])
            .map_err(in_part("TLS 1.3"))?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain.clone(), key.clone_key())
            .map_err(in_part("the certificate and its key"))?;
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])
            .map_err(in_part("TLS 1.3"))?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)
            .map_err(in_part("the certificate and its key"))?;
        // Without resumption, each connection checks both certificates.
        server.send_tls13_tickets = 0;
        client.resumption = Resumption::disabled();
        Ok(Self { client: client.into(), server: server.into() })
    }
}

fn certificates(part: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Vec<_> =
        CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().map_err(in_part(part))?;
    if found.is_empty() { Err(in_part(part)("no certificate in PEM form")) } else { Ok(found) }
}

/// Returns a function that makes an error which names the `part` at fault.
pub(super) fn in_part<E: fmt::Display>(part: impl fmt::Display) -> impl FnOnce(E) -> Error {
    move |error| Error::Tls(format!("{part}: {error}"))
}
