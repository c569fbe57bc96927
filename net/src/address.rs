//! Where a peer listens.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
};

use crate::Error;

/// The longest name that DNS has.
const MAX_HOST: usize = 254;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Address {
    Numeric(SocketAddr),
    /// Looked up at each dial.
    Named(String, u16),
}

impl Address {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let named = || {
            let (host, port) = text.rsplit_once(':')?;
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
            let valid = (1..=MAX_HOST).contains(&host.len()) && host.bytes().all(allowed);
            valid.then_some(Self::Named(host.to_owned(), port.parse().ok()?))
        };
        let address = text.parse().ok().map(Self::Numeric).or_else(named);
        address.filter(|it| it.port() != 0).ok_or_else(|| Error::InvalidAddress(text.to_owned()))
    }

    fn port(&self) -> u16 {
        match self {
            Self::Numeric(address) => address.port(),
            Self::Named(_, port) => *port,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Numeric(address) => address.fmt(f),
            Self::Named(host, port) => write!(f, "{host}:{port}"),
        }
    }
}

/// Whether traffic to `ip` stays on this host, be it IPv4 in IPv6's form.
pub(crate) fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}
