//! Addresses given as text, and the look-up of host names.

use std::{
    fmt, io,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    thread,
    time::{Duration, Instant},
};

use crate::Error;

/// The longest name that DNS has.
const MAX_HOST: usize = 254;
/// The pause after a failed look-up doubles from the first of these to the second.
const FIRST_RETRY: Duration = Duration::from_millis(10);
const LONGEST_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Address {
    Numeric(SocketAddr),
    /// Looked up at each dial.
    Named(String, u16),
}

impl Address {
    /// Parses an address that can be dialled.
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let address = Self::parse_with_any_port(text)?;
        if address.port() == 0 { Err(Error::InvalidAddress(text.to_owned())) } else { Ok(address) }
    }

    fn parse_with_any_port(text: &str) -> Result<Self, Error> {
        let named = || {
            let (host, port) = text.rsplit_once(':')?;
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
            let valid = (1..=MAX_HOST).contains(&host.len()) && host.bytes().all(allowed);
            valid.then_some(Self::Named(host.to_owned(), port.parse().ok()?))
        };
        let address = text.parse().ok().map(Self::Numeric).or_else(named);
        address.ok_or_else(|| Error::InvalidAddress(text.to_owned()))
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

/// Returns the first address that `address` stands for, such as `db.internal:6700`, to pass to
/// [`Builder::listen`](crate::Builder::listen).
///
/// A look-up that fails is tried again until `timeout` has passed, after a pause that doubles from
/// 10 ms to 1 s: a new host's name often reaches DNS later than its programs start. A look-up that
/// is under way is not cut short. [`Endpoint::connect`](crate::Endpoint::connect) retries by itself.
///
/// ```
/// let address = eyewall_net::resolve("localhost:0", std::time::Duration::from_secs(30))?;
/// let endpoint = eyewall_net::Builder::new("worker").listen(address).bind()?;
/// # Ok::<(), eyewall_net::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::InvalidAddress`] at once if the text is not a host and a port, and [`Error::Io`] with
/// the last failure once the time is up.
pub fn resolve(address: impl fmt::Display, timeout: Duration) -> Result<SocketAddr, Error> {
    resolve_with(look_up, &address.to_string(), timeout)
}

fn resolve_with(
    mut look_up: impl FnMut(&str) -> io::Result<Vec<SocketAddr>>,
    text: &str,
    timeout: Duration,
) -> Result<SocketAddr, Error> {
    if let Address::Numeric(address) = Address::parse_with_any_port(text)? {
        return Ok(address);
    }
    let started = Instant::now();
    let mut pause = FIRST_RETRY;
    loop {
        let cause = match look_up(text).map(|found| found.first().copied()) {
            Ok(Some(address)) => return Ok(address),
            Ok(None) => io::ErrorKind::NotFound.into(),
            Err(error) => error,
        };
        let remaining = timeout.saturating_sub(started.elapsed());
        if remaining.is_zero() {
            return Err(Error::io(format_args!("look up {text}"), cause));
        }
        if pause == FIRST_RETRY {
            tracing::warn!("cannot look up {text}, and trying again: {cause}");
        }
        thread::sleep(pause.min(remaining));
        pause = (2 * pause).min(LONGEST_RETRY);
    }
}

/// Asks the system for the addresses of `host:port`. It blocks.
pub(crate) fn look_up(address: &str) -> io::Result<Vec<SocketAddr>> {
    address.to_socket_addrs().map(Vec::from_iter)
}

/// Whether traffic to `ip` stays on this host. An IPv4 address may be given in IPv6's form.
pub(crate) fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_look_up_is_tried_again_after_growing_pauses() {
        let address = SocketAddr::from(([127, 0, 0, 1], 7));
        let mut times = Vec::new();
        let flaky = |_: &str| {
            times.push(Instant::now());
            match times.len() {
                1 | 2 => Err(io::ErrorKind::NotFound.into()),
                3 => Ok(Vec::new()),
                _ => Ok(vec![address]),
            }
        };
        assert_eq!(resolve_with(flaky, "new.test:7", Duration::MAX).unwrap(), address);
        for (pair, least) in times.windows(2).zip([10, 20, 40]) {
            assert!(pair[1] - pair[0] >= Duration::from_millis(least));
        }
    }

    #[test]
    fn a_look_up_that_keeps_failing_names_the_host_and_the_cause() {
        let failing = |_: &str| Err(io::Error::other("no such name"));
        let error = resolve_with(failing, "gone.test:7", Duration::from_millis(30)).unwrap_err();
        assert_eq!(error.to_string(), "cannot look up gone.test:7: no such name");
        let malformed = resolve_with(failing, "no port", Duration::MAX);
        assert!(matches!(malformed, Err(Error::InvalidAddress(_))));
    }
}
