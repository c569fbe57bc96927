//! Mutual TLS 1.3, with rustls.

mod channel;
mod credentials;
mod verifier;

use std::{
    fmt, io,
    path::{Path, PathBuf},
};

use rustls::{ClientConnection, Connection, ServerConnection, pki_types::ServerName};

pub(crate) use self::channel::{Channel, Decrypted};
use self::credentials::{Configs, Pem, in_part};
use crate::{Error, address::Address};

/// The certificates for mutual TLS.
///
/// Both sides of each connection must show a certificate that the authority has signed, and the
/// listener's must be valid for the host that was dialled. Unless you set a
/// [`client_name`](Self::client_name), every certificate of the authority is let in.
///
/// ```no_run
/// use eyewall_net::{Builder, Tls};
///
/// let tls = Tls::from_files("ca.pem", "host.pem", "host.key")?.client_name("cluster.internal")?;
/// let endpoint = Builder::new("host").tls(tls).listen(([0, 0, 0, 0], 6700)).bind()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Tls {
    /// The text that `configs` was made from.
    pem: Pem,
    configs: Configs,
    /// The files of the authority, the chain and the key, if the text came from files.
    files: Option<[PathBuf; 3]>,
    /// Why the files could not be used when they were last read. Each cause is logged once.
    reload_error: Option<String>,
    server_name: Option<ServerName<'static>>,
    client_name: Option<ServerName<'static>>,
}

impl Tls {
    /// Takes the certificates of the `authority`, this endpoint's certificate `chain` with its own
    /// certificate first, and its private `key`.
    ///
    /// # Errors
    ///
    /// [`Error::Tls`], naming the part that is missing, is damaged or does not fit the others.
    pub fn from_pem(authority: &[u8], chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        Self::new(Pem::new(authority, chain, key), None)
    }

    /// Like [`from_pem`](Self::from_pem), with the paths of three files.
    ///
    /// The files are read again for each new connection, so a renewed certificate or authority
    /// takes effect without a restart. Connections that are already open are not checked again. If
    /// the files cannot be used, as in the middle of their replacement, the last usable set serves
    /// and the log has a warning.
    ///
    /// # Errors
    ///
    /// [`Error::Tls`], naming the file that cannot be read or the part that cannot be used.
    pub fn from_files(
        authority: impl AsRef<Path>,
        chain: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Result<Self, Error> {
        // The paths must keep their meaning if the program changes its working directory.
        let absolute = |path: &Path| std::path::absolute(path).map_err(in_part(path.display()));
        let files =
            [absolute(authority.as_ref())?, absolute(chain.as_ref())?, absolute(key.as_ref())?];
        Self::new(Pem::read(&files)?, Some(files))
    }

    fn new(pem: Pem, files: Option<[PathBuf; 3]>) -> Result<Self, Error> {
        let configs = Configs::new(&pem, None)?;
        Ok(Self { pem, configs, files, reload_error: None, server_name: None, client_name: None })
    }

    /// Expects each listener's certificate to be valid for `name`, whatever host was dialled. All
    /// endpoints can then share one certificate.
    ///
    /// # Errors
    ///
    /// [`Error::Tls`] if `name` is neither a DNS name nor an IP address.
    pub fn server_name(self, name: &str) -> Result<Self, Error> {
        let name = ServerName::try_from(name.to_owned()).map_err(in_part("the server name"))?;
        Ok(Self { server_name: Some(name), ..self })
    }

    /// Refuses whoever dials this endpoint, unless their certificate is valid for `name`. Set it
    /// when the authority also signs certificates for other purposes.
    ///
    /// # Errors
    ///
    /// [`Error::Tls`] if `name` is neither a DNS name nor an IP address.
    pub fn client_name(self, name: &str) -> Result<Self, Error> {
        let name = ServerName::try_from(name.to_owned()).map_err(in_part("the client name"))?;
        let configs = Configs::new(&self.pem, Some(&name))?;
        Ok(Self { configs, client_name: Some(name), ..self })
    }

    /// Starts TLS for a connection that was accepted, or that goes to the `dialled` address.
    pub(crate) fn channel(&mut self, dialled: Option<&Address>) -> io::Result<Channel> {
        let reload_error = self.reload().err().map(|error| error.to_string());
        if let Some(error) = &reload_error
            && reload_error != self.reload_error
        {
            tracing::warn!("keeping the earlier certificates: {error}");
        }
        self.reload_error = reload_error;

        let connection = match dialled {
            None => ServerConnection::new(self.configs.server.clone()).map(Connection::from),
            Some(address) => {
                let name = self.expected_name(address)?;
                ClientConnection::new(self.configs.client.clone(), name).map(Connection::from)
            }
        };
        connection.map(Channel::new).map_err(io::Error::other)
    }

    /// Switches to the present contents of the files, if they have changed.
    fn reload(&mut self) -> Result<(), Error> {
        let Some(files) = &self.files else { return Ok(()) };
        let pem = Pem::read(files)?;
        if pem != self.pem {
            self.configs = Configs::new(&pem, self.client_name.as_ref())?;
            self.pem = pem;
            tracing::info!("using the new certificates in {}", files[1].display());
        }
        Ok(())
    }

    /// The name that the certificate of the listener at `address` must be valid for.
    fn expected_name(&self, address: &Address) -> io::Result<ServerName<'static>> {
        match (&self.server_name, address) {
            (Some(name), _) => Ok(name.clone()),
            (None, Address::Numeric(address)) => Ok(address.ip().into()),
            (None, Address::Named(host, _)) => host.clone().try_into().map_err(io::Error::other),
        }
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls")
            .field("files", &self.files)
            .field("server_name", &self.server_name)
            .field("client_name", &self.client_name)
            .finish_non_exhaustive()
    }
}
