//! Following a broadcast without knowing its message type.

use std::{fmt, path::Path, time::Duration};

use eyewall_ring::Wait;

use super::status::MessageType;
use crate::{
    Error,
    channel::{Shape, find_group},
    end::RecvError,
    receive::{Inbox, Message},
    record::Format,
    segment::{Layout, NEWEST_VERSION, Segment, named},
};

/// A [lossy receiver](crate::Channel::lossy_receiver) of a broadcast of any type, which gets each
/// message as bytes. It is for tools, and takes up one of the broadcast's places for receivers.
///
/// ```
/// use std::time::Duration;
///
/// let name = format!("ticks-{}", std::process::id());
/// let mut sender = eyewall_shm::Builder::one_to_many(4).open::<u16>(&name)?.sender()?;
/// let mut tail = eyewall_shm::Tail::open_path(eyewall_shm::inspect(&name)?.path, None)?;
/// sender.send(&0x0707)?;
/// assert_eq!(*tail.recv_timeout(Duration::from_secs(1))?, [7, 7]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Tail {
    inbox: Inbox,
    format: Format,
}

impl Tail {
    /// Joins the broadcast at `path`. One that is shared with a [group](crate::Builder::group) needs
    /// that group's name or number.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if the channel has no living party, and otherwise those of
    /// [`open_path`](crate::Builder::open_path) and
    /// [`lossy_receiver`](crate::Channel::lossy_receiver).
    pub fn open_path(path: impl AsRef<Path>, group: Option<&str>) -> Result<Self, Error> {
        let file = named::open_existing(path.as_ref(), find_group(group)?, Duration::ZERO)?;
        let layout = Layout::read(&file, NEWEST_VERSION)?;
        let expected = "a broadcast";
        let shape = Shape::of(&layout, expected)?;
        if !matches!(shape, Shape::OneToMany { .. }) {
            return Err(Error::WrongShape { found: shape.to_string(), expected: expected.into() });
        }
        let format = Format::of(&layout.description.schema)?;
        let inbox = Inbox::claim(&Segment::join(file, layout)?, format, Wait::Sleep, true)?;
        Ok(Self { inbox, format })
    }

    /// Returns the type of the broadcast's messages.
    pub fn message_type(&self) -> MessageType {
        MessageType::of(&self.inbox.end.segment().layout.description.schema)
    }

    /// Returns the bytes of the next message, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// Those of [`Receiver::recv_timeout`](crate::Receiver::recv_timeout).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Message<'_>, RecvError> {
        self.inbox.find(timeout)?;
        self.inbox.lend(self.format)
    }
}

impl fmt::Debug for Tail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tail").field("message_type", &self.message_type()).finish_non_exhaustive()
    }
}
