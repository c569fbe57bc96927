//! The endpoints of workers and supervisors.

mod tls;

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    time::Duration,
};

use eyewall_net::Builder;
use socket2::{Domain, Socket, Type};
pub use tls::TLS_NAME;

use crate::{
    RunError,
    config::{Hosts, keys},
    retry::retry,
};

/// How long a host's own name may fail to resolve. A new pod's name takes a while to appear, and a
/// cluster's DNS may cache its absence for 30 s. This is less than the time that a worker has to start.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(45);
/// How long the keys may be unreadable. While they are being renewed, the files may not fit together.
const KEYS_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns the address that this host's supervisor listens on. Its workers use other ports of it.
pub(crate) fn own_address(hosts: &Hosts) -> Result<SocketAddr, RunError> {
    await_own_address(hosts, &mut || false)
}

/// Like `own_address`, but gives up as soon as `is_cancelled` returns true.
pub(crate) fn await_own_address(
    hosts: &Hosts,
    is_cancelled: &mut dyn FnMut() -> bool,
) -> Result<SocketAddr, RunError> {
    let address = &hosts.list[hosts.own].address;
    if let Ok(literal) = address.parse() {
        return Ok(literal);
    }
    let doing = format!("look up this host's address {address:?}");
    let look_up = || first_local(address.to_socket_addrs()?, try_bind);
    retry(&doing, LOOKUP_TIMEOUT, is_cancelled, look_up)
}

/// Returns the first of `addresses` that belongs to this host. For a while after a pod is replaced,
/// its name still resolves to the address of the old one.
fn first_local(
    addresses: impl IntoIterator<Item = SocketAddr>,
    try_bind: impl Fn(SocketAddr) -> io::Result<()>,
) -> io::Result<SocketAddr> {
    let mut failure = io::Error::other("it has none");
    for address in addresses {
        let Err(error) = try_bind(address) else { return Ok(address) };
        failure = io::Error::other(format!("cannot listen on {}: {error}", address.ip()));
    }
    Err(failure)
}

/// Fails unless this host has the IP address. The port is left alone.
fn try_bind(mut address: SocketAddr) -> io::Result<()> {
    address.set_port(0);
    Socket::new(Domain::for_address(address), Type::STREAM, None)?.bind(&address.into())
}

/// Returns the builder of an endpoint that is secured as the configuration says.
pub(crate) fn endpoint(name: &str, identity: &str, hosts: &Hosts) -> Result<Builder, RunError> {
    let builder = Builder::new(name).identity(identity).insecure(hosts.insecure);
    let Some(directory) = &hosts.tls_dir else { return Ok(builder) };
    let doing = format!("use the keys in {} ({})", directory.display(), keys::TLS_DIR);
    // Without the feature, no second attempt can succeed.
    let timeout = if cfg!(feature = "tls") { KEYS_TIMEOUT } else { Duration::ZERO };
    retry(&doing, timeout, &mut || false, || tls::secure(builder.clone(), directory))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_of_another_host_counts_as_a_failed_look_up() {
        let stale = SocketAddr::from(([127, 0, 0, 2], 6699));
        let own = SocketAddr::from(([127, 0, 0, 1], 6699));
        let try_bind = |address| {
            if address == stale {
                return Err(io::ErrorKind::AddrNotAvailable.into());
            }
            try_bind(address)
        };
        let error = first_local([stale], try_bind).unwrap_err().to_string();
        assert!(error.starts_with("cannot listen on 127.0.0.2"), "{error}");
        assert_eq!(first_local([stale, own], try_bind).unwrap(), own);
    }
}
