//! The keys that a topology's hosts share.

use std::path::Path;

use eyewall_net::Builder;

use crate::Result;

/// The name that the certificate in `topology.tls.dir` must be valid for, as a server's and as a
/// client's. Hosts are told apart by the handshake that follows, so one certificate serves them all.
pub const TLS_NAME: &str = "eyewall.internal";

#[cfg(feature = "tls")]
pub(crate) fn secure(builder: Builder, folder: &Path) -> Result<Builder> {
    let read = |name| std::fs::read(folder.join(name)).map_err(|error| format!("{name}: {error}"));
    let tls = eyewall_net::Tls::from_pem(&read("ca.pem")?, &read("cert.pem")?, &read("key.pem")?)?;
    Ok(builder.tls(tls.server_name(TLS_NAME)?))
}

#[cfg(not(feature = "tls"))]
pub(crate) fn secure(_: Builder, _: &Path) -> Result<Builder> {
    Err("this program was built without the `tls` feature of eyewall-runtime".into())
}
