//! The keys that a topology's hosts share.

use std::path::Path;

use eyewall_net::Builder;

use crate::Result;

/// The name that the certificate in `topology.tls.dir` must be valid for, as a server's and as a
/// client's. Hosts are told apart by the handshake that follows, so one certificate serves them all.
pub const TLS_NAME: &str = "eyewall.internal";

/// Secures an endpoint with the keys in `directory`, which are read again for each new connection.
#[cfg(feature = "tls")]
pub(super) fn secure(builder: Builder, directory: &Path) -> Result<Builder> {
    let [authority, chain, key] =
        ["ca.pem", "cert.pem", "key.pem"].map(|name| directory.join(name));
    let tls = eyewall_net::Tls::from_files(authority, chain, key)?;
    // An authority may also sign certificates for other services, and those must not be able to join.
    Ok(builder.tls(tls.server_name(TLS_NAME)?.client_name(TLS_NAME)?))
}

#[cfg(not(feature = "tls"))]
pub(super) fn secure(_: Builder, _: &Path) -> Result<Builder> {
    Err("this program was built without the `tls` feature of eyewall-runtime".into())
}
