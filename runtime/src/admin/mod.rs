//! How a running topology is watched and steered: `Control`, the control socket, the metrics
//! endpoint and the web page.

mod client;
mod control;
#[cfg(feature = "metrics")]
pub(crate) mod http;
#[cfg(feature = "metrics")]
mod page;
#[cfg(feature = "metrics")]
mod prometheus;
mod server;
pub(crate) mod socket;

use std::net::SocketAddr;

pub use client::Listing;
pub use control::Control;

use self::server::Server;
use crate::{RunError, config::keys, plan::Settings, retry::retry_shortage};

/// A supervisor's control socket and metrics endpoint. Dropping it waits for the answers that are
/// under way.
pub(crate) struct AdminServers {
    pub(crate) id: String,
    pub(crate) metrics_address: Option<SocketAddr>,
    servers: Vec<Server>,
}

impl AdminServers {
    /// Opens both. `is_cancelled` is asked while it waits for a port or a descriptor.
    pub(crate) fn open(
        name: &str,
        settings: &Settings,
        control: &Control,
        is_cancelled: &mut dyn FnMut() -> bool,
    ) -> Result<Self, RunError> {
        let mut servers = Vec::new();
        let mut metrics_address = None;
        if let Some(address) = settings.metrics_address {
            let doing = format!("serve metrics at {address} ({})", keys::METRICS_ADDRESS);
            let host = &settings.hosts.list[settings.hosts.own].name;
            let serve = || serve_metrics(address, host.clone(), control.clone());
            let (address, server) = retry_shortage(&doing, is_cancelled, serve)?;
            tracing::info!(
                "{name:?} serves http://{address}/metrics and /health, and its page at http://{address}/"
            );
            metrics_address = Some(address);
            servers.push(server);
        }
        // Each attempt draws a new id, so one that is taken does no harm.
        let serve = || socket::serve(name, control.clone());
        let (id, server) = retry_shortage("open the control socket", is_cancelled, serve)?;
        servers.push(server);
        Ok(Self { id, metrics_address, servers })
    }

    /// Stops accepting clients.
    pub(crate) fn close(&mut self) {
        for server in &mut self.servers {
            server.close();
        }
    }
}

#[cfg(feature = "metrics")]
use http::serve as serve_metrics;

#[cfg(not(feature = "metrics"))]
fn serve_metrics(_: SocketAddr, _: String, _: Control) -> std::io::Result<(SocketAddr, Server)> {
    let cause = "this program was built without the `metrics` feature of eyewall-runtime";
    Err(std::io::Error::other(cause))
}
