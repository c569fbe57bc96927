//! Looks host names up on threads of their own, since `getaddrinfo` blocks.

use std::{collections::BTreeMap, io, net::ToSocketAddrs, sync::Arc, thread};

use crate::{
    address::Address,
    protocol::Token,
    shared::{Command, Shared},
};

/// A dial that waits for its address.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dial {
    pub(super) token: Token,
    pub(super) attempt: usize,
}

/// There is one thread at most for each address, however long a look-up hangs.
#[derive(Debug, Default)]
pub(super) struct Resolver {
    waiting: BTreeMap<Address, Vec<Dial>>,
}

impl Resolver {
    /// Has a `Command::Resolved` follow.
    pub(super) fn start(
        &mut self,
        address: Address,
        dial: Dial,
        shared: &Arc<Shared>,
    ) -> io::Result<()> {
        if !self.waiting.contains_key(&address) {
            let (address, shared) = (address.clone(), shared.clone());
            thread::Builder::new().name("eyewall-lookup".into()).spawn(move || {
                let found = address.to_string().to_socket_addrs().map(Vec::from_iter);
                // The endpoint may have stopped meanwhile.
                let _ = shared.command(Command::Resolved(address, found));
            })?;
        }
        self.waiting.entry(address).or_default().push(dial);
        Ok(())
    }

    pub(super) fn cancel(&mut self, token: Token) {
        self.waiting.values_mut().for_each(|dials| dials.retain(|dial| dial.token != token));
    }

    /// The dials that waited for `address`.
    pub(super) fn finish(&mut self, address: &Address) -> Vec<Dial> {
        self.waiting.remove(address).unwrap_or_default()
    }
}
