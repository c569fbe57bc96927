//! The endpoints of workers and supervisors.

mod tls;

use std::net::{SocketAddr, ToSocketAddrs};
pub use tls::TLS_NAME;

use eyewall_net::Builder;

use crate::{
    RunError,
    config::{Hosts, keys},
};

/// The address that this host's supervisor listens on. Its workers use other ports of it.
pub(crate) fn own_address(hosts: &Hosts) -> Result<SocketAddr, RunError> {
    let address = &hosts.list[hosts.own].address;
    let doing = format!("look up this host's address {address:?}");
    let mut found = address.to_socket_addrs().map_err(RunError::while_trying_to(&doing))?;
    found.next().ok_or("it has none").map_err(RunError::while_trying_to(&doing))
}

/// An endpoint with the configuration's security.
pub(crate) fn endpoint(name: &str, identity: &str, hosts: &Hosts) -> Result<Builder, RunError> {
    let builder = Builder::new(name).identity(identity).insecure(hosts.insecure);
    let Some(folder) = &hosts.tls_dir else { return Ok(builder) };
    let doing = format!("use the keys in {} ({})", folder.display(), keys::TLS_DIR);
    tls::secure(builder, folder).map_err(RunError::while_trying_to(&doing))
}

/// Says in the configuration's terms why an endpoint could not be made or used.
pub(crate) fn explain(error: eyewall_net::Error) -> RunError {
    let cause = match error {
        eyewall_net::Error::Insecure(address) => format!(
            "{address} is not a loopback address: set {} to the keys from `eyewall keys`, or {} \
             to true to allow plain text",
            keys::TLS_DIR,
            keys::INSECURE
        ),
        error => error.to_string(),
    };
    RunError::System { doing: "use the network".into(), cause }
}
