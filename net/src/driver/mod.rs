//! The two ways of waiting for sockets and moving their bytes. Neither knows the protocol.

mod buffers;
mod direct;
mod epoll;
mod interface;
mod uring;

use std::{fmt, io};

pub(crate) use self::interface::{Alarm, Io, Parts, Ready};
use self::{epoll::Epoll, uring::Uring};

/// The kernel interface that an endpoint runs on.
///
/// It takes io_uring if it can, and otherwise epoll, with a warning in the log that says why.
/// [`Builder::driver`](crate::Builder::driver) demands one of them, and so does the environment
/// variable `EYEWALL_NET_DRIVER`, set to `io_uring` or `epoll`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Driver {
    /// io_uring, which needs Linux 6.1.
    IoUring,
    /// epoll.
    Epoll,
}

impl Driver {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::IoUring => "io_uring",
            Self::Epoll => "epoll",
        }
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Starts the `demanded` driver, or else the best one that works. An error names its driver.
pub(crate) fn open(
    demanded: Option<Driver>,
    parts: Parts,
) -> Result<(Driver, Box<dyn Io>), (Driver, io::Error)> {
    if demanded != Some(Driver::Epoll) {
        match Uring::new(parts.clone()) {
            Ok(uring) => return Ok((Driver::IoUring, Box::new(uring))),
            Err(error) if demanded.is_some() => return Err((Driver::IoUring, error)),
            Err(error) => tracing::warn!("using epoll, because io_uring cannot be used: {error}"),
        }
    }
    let epoll = Epoll::new(parts).map_err(|error| (Driver::Epoll, error))?;
    Ok((Driver::Epoll, Box::new(epoll)))
}
