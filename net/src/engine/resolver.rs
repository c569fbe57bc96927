//! Looks host names up on threads of their own, since `getaddrinfo` blocks.

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc, thread};

use super::{command::Command, shared::Shared};
use crate::{
    address::{Address, look_up},
    ids::Token,
};

/// A dial that waits for its address.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dial {
    pub(super) token: Token,
    pub(super) attempt: usize,
}

/// There is one thread at most for each address, however long a look-up hangs.
#[derive(Debug)]
pub(super) struct Resolver {
    pub(super) look_up: fn(&str) -> io::Result<Vec<SocketAddr>>,
    waiting: BTreeMap<Address, Vec<Dial>>,
}

impl Resolver {
    pub(super) fn new() -> Self {
        Self { look_up, waiting: BTreeMap::new() }
    }

    /// Starts a look-up, unless one is under way. Its result comes as a `Command::Resolved`.
    pub(super) fn start(
        &mut self,
        address: Address,
        dial: Dial,
        shared: &Arc<Shared>,
    ) -> io::Result<()> {
        if !self.waiting.contains_key(&address) {
            let look_up = self.look_up;
            let address = address.clone();
            let shared = shared.clone();
            thread::Builder::new().name("eyewall-lookup".into()).spawn(move || {
                let found = look_up(&address.to_string());
                // The endpoint may have stopped meanwhile.
                let _ = shared.command(Command::Resolved(address, found));
            })?;
        }
        self.waiting.entry(address).or_default().push(dial);
        Ok(())
    }

    pub(super) fn cancel(&mut self, token: Token) {
        for dials in self.waiting.values_mut() {
            dials.retain(|dial| dial.token != token);
        }
    }

    /// The dials that waited for `address`.
    pub(super) fn finish(&mut self, address: &Address) -> Vec<Dial> {
        self.waiting.remove(address).unwrap_or_default()
    }
}
