//! Creating, finding and joining a service.

use std::{fmt, marker::PhantomData, os::fd::OwnedFd, path::Path, sync::Arc, time::Duration};

use eyewall_ring::Wait;

use super::{client::Client, server::Server};
use crate::{
    Error,
    channel::{Settings, Shape, Types, party_setters},
    record::Payload,
    segment::{Segment, named},
};

/// Creates or finds a [`Service`]. All its parties must give the same number of clients and the
/// same two types. A service is named, shared and removed like a [`Channel`](crate::Channel).
#[derive(Clone, Debug)]
pub struct Builder {
    settings: Settings,
    request_name: Option<String>,
    reply_name: Option<String>,
}

impl Builder {
    /// A service for up to `clients` at a time, which is at most 256.
    pub fn new(clients: usize) -> Self {
        let settings = Settings::new(Shape::RequestReply { clients });
        Self { settings, request_name: None, reply_name: None }
    }

    /// The size of each of a client's two lanes: a power of two from 64 B to 1 GiB. A request or a
    /// reply can be up to half of it, less 16.
    ///
    /// Without this, a new service gets 1 MiB and one that exists is taken as it is.
    #[must_use]
    pub fn capacity(mut self, bytes: usize) -> Self {
        self.settings.capacity = Some(bytes);
        self
    }

    party_setters!();

    /// The names by which parties recognise the two types, as for a channel's
    /// [`type_name`](crate::Builder::type_name).
    #[must_use]
    pub fn type_names(self, request: impl Into<String>, reply: impl Into<String>) -> Self {
        Self { request_name: Some(request.into()), reply_name: Some(reply.into()), ..self }
    }

    /// Joins the service called `name`, and creates it if it has no living party.
    ///
    /// # Errors
    ///
    /// Those of a channel's [`open`](crate::Builder::open).
    pub fn open<Q: Payload + ?Sized, R: Payload + ?Sized>(
        &self,
        name: &str,
    ) -> Result<Service<Q, R>, Error> {
        self.open_path(named::path_of(name)?)
    }

    /// Like [`open`](Self::open), for a file anywhere.
    ///
    /// # Errors
    ///
    /// Those of a channel's [`open_path`](crate::Builder::open_path).
    pub fn open_path<Q: Payload + ?Sized, R: Payload + ?Sized>(
        &self,
        path: impl AsRef<Path>,
    ) -> Result<Service<Q, R>, Error> {
        self.join(|types| self.settings.open(path.as_ref(), types))
    }

    /// Joins the service called `name`, but never creates it. If it has no living party, this waits
    /// up to `timeout` for one.
    ///
    /// # Errors
    ///
    /// Those of a channel's [`open_existing`](crate::Builder::open_existing).
    pub fn open_existing<Q: Payload + ?Sized, R: Payload + ?Sized>(
        &self,
        name: &str,
        timeout: Duration,
    ) -> Result<Service<Q, R>, Error> {
        self.open_existing_path(named::path_of(name)?, timeout)
    }

    /// Like [`open_existing`](Self::open_existing), for a file anywhere.
    ///
    /// # Errors
    ///
    /// Those of a channel's [`open_existing_path`](crate::Builder::open_existing_path).
    pub fn open_existing_path<Q: Payload + ?Sized, R: Payload + ?Sized>(
        &self,
        path: impl AsRef<Path>,
        timeout: Duration,
    ) -> Result<Service<Q, R>, Error> {
        self.join(|types| self.settings.open_existing(path.as_ref(), types, timeout))
    }

    /// Creates a service that has no name. Pass it on with [`Service::descriptor`].
    ///
    /// # Errors
    ///
    /// Those of a channel's [`anonymous`](crate::Builder::anonymous).
    pub fn anonymous<Q: Payload + ?Sized, R: Payload + ?Sized>(
        &self,
    ) -> Result<Service<Q, R>, Error> {
        self.join(|types| self.settings.anonymous(types))
    }

    /// Joins the anonymous service that a [`Service::descriptor`] refers to.
    ///
    /// # Errors
    ///
    /// Those of a channel's [`adopt`](crate::Builder::adopt).
    pub fn adopt<Q: Payload + ?Sized, R: Payload + ?Sized>(
        &self,
        descriptor: OwnedFd,
    ) -> Result<Service<Q, R>, Error> {
        self.join(|types| self.settings.adopt(descriptor, types))
    }

    fn join<Q: Payload + ?Sized, R: Payload + ?Sized>(
        &self,
        open: impl FnOnce(&Types) -> Result<Arc<Segment>, Error>,
    ) -> Result<Service<Q, R>, Error> {
        let types =
            Types::of_service::<Q, R>(self.request_name.as_deref(), self.reply_name.as_deref())?;
        Ok(Service { segment: open(&types)?, wait: self.settings.wait, types: PhantomData })
    }
}

/// A service that this process has joined, from which it claims ends. Its requests have the type
/// `Q`, and its replies `R`. The ends keep it open, so this can be dropped once they are claimed.
pub struct Service<Q: Payload + ?Sized = [u8], R: Payload + ?Sized = [u8]> {
    segment: Arc<Segment>,
    wait: Wait,
    types: PhantomData<fn(&Q, &R)>,
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Service<Q, R> {
    /// Claims a calling end.
    ///
    /// # Errors
    ///
    /// [`Error::Taken`] if living parties hold them all, [`Error::Corrupt`] if a lane is damaged,
    /// and [`Error::Io`] if the thread that watches for deaths cannot be started.
    pub fn client(&self) -> Result<Client<Q, R>, Error> {
        Client::claim(&self.segment, self.wait)
    }

    /// Claims the answering end.
    ///
    /// # Errors
    ///
    /// The same as for [`client`](Self::client).
    pub fn server(&self) -> Result<Server<Q, R>, Error> {
        Server::claim(&self.segment, self.wait)
    }

    /// Returns the service's [capacity](Builder::capacity), in bytes.
    pub fn capacity(&self) -> usize {
        self.segment.layout.capacity()
    }

    /// Returns a descriptor of an anonymous service, for [`Builder::adopt`].
    ///
    /// # Errors
    ///
    /// Those of a channel's [`descriptor`](crate::Channel::descriptor).
    pub fn descriptor(&self) -> Result<OwnedFd, Error> {
        self.segment.descriptor()
    }
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> fmt::Debug for Service<Q, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service")
            .field("clients", &self.segment.layout.spokes())
            .field("capacity", &self.capacity())
            .finish_non_exhaustive()
    }
}
