//! The part of a session's hello that takes the place of the receiver's name.

use std::time::Duration;

use zerocopy::{
    FromBytes, Immutable, IntoBytes,
    little_endian::{U16, U32},
};

use crate::{
    MAX_NAME,
    settings::{Role, SessionSettings},
};

/// The client's name follows this, if it has one.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Encoded {
    pattern: u8,
    is_resuming: u8,
    reserved: U16,
    capacity: U32,
    max_message: U32,
    timeout_ms: U32,
}

/// A client fills in the first three fields, and a server the first and the last three.
#[derive(Clone, Debug)]
pub(in crate::protocol) struct Terms {
    pub(in crate::protocol) pattern: u8,
    /// Whether the client has been welcomed to this session before.
    pub(in crate::protocol) is_resuming: bool,
    pub(in crate::protocol) client_name: Option<String>,
    pub(in crate::protocol) capacity: usize,
    pub(in crate::protocol) max_message: usize,
    pub(in crate::protocol) timeout: Duration,
}

impl Terms {
    /// The terms that an endpoint sends, or `None` if it has no sessions.
    pub(in crate::protocol) fn encode(role: &Role, is_resuming: bool) -> Option<Vec<u8>> {
        let mut encoded = Encoded { pattern: role.session()?.pattern as u8, ..Encoded::default() };
        let mut name = "";
        match role {
            Role::Peer => {}
            Role::Client(settings) => {
                encoded.is_resuming = is_resuming.into();
                name = settings.client_name.as_deref().unwrap_or_default();
            }
            Role::Server(settings) => {
                encoded.capacity = (settings.capacity as u32).into();
                encoded.max_message = (settings.max_message as u32).into();
                encoded.timeout_ms = (settings.timeout.as_millis() as u32).into();
            }
        }
        Some([encoded.as_bytes(), name.as_bytes()].concat())
    }

    pub(in crate::protocol) fn decode(bytes: &[u8]) -> Option<Self> {
        let (encoded, name) = Encoded::read_from_prefix(bytes).ok()?;
        let name = str::from_utf8(name).ok()?;
        if encoded.is_resuming > 1 || encoded.reserved != 0 || name.len() > MAX_NAME {
            return None;
        }
        Some(Self {
            pattern: encoded.pattern,
            is_resuming: encoded.is_resuming == 1,
            client_name: (!name.is_empty()).then(|| name.to_owned()),
            capacity: encoded.capacity.get() as usize,
            max_message: encoded.max_message.get() as usize,
            timeout: Duration::from_millis(encoded.timeout_ms.get().into()),
        })
    }

    /// A client's `settings`, with those that the server decides taken from the server's terms.
    pub(in crate::protocol) fn applied_to(&self, settings: &SessionSettings) -> SessionSettings {
        SessionSettings {
            capacity: self.capacity,
            max_message: self.max_message,
            timeout: self.timeout,
            ..settings.clone()
        }
    }
}
