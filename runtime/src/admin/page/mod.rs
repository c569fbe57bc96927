//! The web page: its files, its data, and who may ask for them.

mod errors;
mod sampler;
mod view;

use std::{borrow::Cow, io, net::IpAddr};

use self::sampler::Samples;
use super::control::Control;

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The path, the media type and the text of each file.
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
    ("/page/charts.js", SCRIPT, include_str!("assets/charts.js")),
    ("/page/dom.js", SCRIPT, include_str!("assets/dom.js")),
    ("/page/format.js", SCRIPT, include_str!("assets/format.js")),
    ("/page/graph.js", SCRIPT, include_str!("assets/graph.js")),
    ("/page/layout.js", SCRIPT, include_str!("assets/layout.js")),
    ("/page/main.js", SCRIPT, include_str!("assets/main.js")),
    ("/page/tables.js", SCRIPT, include_str!("assets/tables.js")),
];

/// Forbids the browser to load anything from elsewhere, or to run a script that is not a file here.
pub(super) const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; \
    style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'";

#[derive(Clone)]
pub(super) struct Page {
    samples: Samples,
    is_on_loopback: bool,
}

impl Page {
    /// Begins to sample the topology, until the last clone is dropped. `address` is the listener's.
    pub(super) fn open(address: IpAddr, control: Control) -> io::Result<Self> {
        let samples = Samples::start(control)?;
        Ok(Self { samples, is_on_loopback: address.to_canonical().is_loopback() })
    }

    /// Returns whether a request with this `Host` header may see the page. A web site can make its
    /// own name resolve to loopback, but a browser then still sends that name.
    pub(super) fn admits(&self, host: Option<&str>) -> bool {
        !self.is_on_loopback || host.is_none_or(names_loopback)
    }

    /// Returns the media type and the text at a path, if it is one of the page's.
    pub(super) fn get(&self, path: &str) -> Option<(&'static str, Cow<'static, str>)> {
        if path == "/page/data.json" {
            return Some(("application/json", self.samples.to_json().into()));
        }
        let &(_, media_type, text) = FILES.iter().find(|(known, ..)| *known == path)?;
        Some((media_type, text.into()))
    }
}

/// `host` is a name or an address, and perhaps a port.
fn names_loopback(host: &str) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => host,
    };
    let address = name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name);
    if let Ok(address) = address.parse::<IpAddr>() {
        return address.to_canonical().is_loopback();
    }
    let last_label = name.strip_suffix('.').unwrap_or(name).rsplit('.').next();
    last_label.is_some_and(|label| label.eq_ignore_ascii_case("localhost"))
}

#[test]
fn only_names_that_cannot_point_elsewhere_count_as_loopback() {
    let loopback =
        ["localhost", "LocalHost.:80", "a.localhost:1", "127.0.0.2:9464", "[::1]", "[::1]:9464"];
    for host in loopback {
        assert!(names_loopback(host), "{host}");
    }
    let others =
        ["", "example.com", "localhost.example:1", "notlocalhost", "127.0.0.1.example", "[::2]:1"];
    for host in others {
        assert!(!names_loopback(host), "{host}");
    }
}
