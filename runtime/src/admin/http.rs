//! As much HTTP as Prometheus, a health check and the page need: one `GET` on each connection.

use std::{
    borrow::Cow,
    io::{self, Read, Write},
    net::SocketAddr,
};

use socket2::{Domain, Socket, Type};

use super::{
    control::Control,
    page::{CONTENT_SECURITY_POLICY, Page},
    prometheus,
    server::{IO_TIMEOUT, Server, Timed},
};

pub(crate) const REQUEST_BYTES: usize = 8 << 10;
const OK: &str = "200 OK";
const UNAVAILABLE: &str = "503 Service Unavailable";
const WRONG_HOST: &str = "on loopback the page answers only to localhost and loopback addresses\n";

#[derive(Debug, PartialEq)]
pub(crate) struct Request {
    method: String,
    path: String,
    /// The `Host` header.
    host: Option<String>,
}

struct Response {
    code: &'static str,
    media_type: &'static str,
    body: Cow<'static, str>,
}

impl Response {
    fn text(code: &'static str, body: impl Into<Cow<'static, str>>) -> Self {
        Self { code, media_type: "text/plain; version=0.0.4; charset=utf-8", body: body.into() }
    }
}

/// Serves the page, and the metrics and the health of the workers of `host`.
pub(crate) fn serve(
    address: SocketAddr,
    host: String,
    control: Control,
) -> io::Result<(SocketAddr, Server)> {
    let listener = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    listener.set_reuse_address(true)?;
    listener.bind(&address.into())?;
    let address = listener.local_addr()?.as_socket().unwrap_or(address);
    let page = Page::open(address.ip(), control.clone())?;
    let answer = move |socket: &Socket| {
        let request = receive(Timed::new(socket, IO_TIMEOUT))?;
        let Response { code, media_type, body } = match &request {
            Some(request) if request.method == "GET" || request.method == "HEAD" => {
                get(request, &host, &control, &page)
            }
            Some(_) => Response::text("405 Method Not Allowed", "only GET and HEAD are served\n"),
            None => Response::text("400 Bad Request", "that is not HTTP, or it is too long\n"),
        };
        let len = body.len();
        let body = if request.is_some_and(|request| request.method == "HEAD") { "" } else { &body };
        let response = format!(
            "HTTP/1.1 {code}\r\nContent-Type: {media_type}\r\nContent-Length: {len}\r\n\
             X-Content-Type-Options: nosniff\r\nContent-Security-Policy: {CONTENT_SECURITY_POLICY}\r\n\
             Cache-Control: no-store\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n{body}"
        );
        Timed::new(socket, IO_TIMEOUT).write_all(response.as_bytes())
    };
    Ok((address, Server::start("eyewall-metrics", listener, |_| true, answer)?))
}

/// Returns the request, unless it is malformed or too long.
pub(crate) fn receive(mut client: impl Read) -> io::Result<Option<Request>> {
    let mut bytes = [0; REQUEST_BYTES];
    let mut len = 0;
    while len < REQUEST_BYTES {
        match client.read(&mut bytes[len..]) {
            Ok(0) => break,
            Ok(more) => len += more,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..len]) {
            Ok(httparse::Status::Partial) => {}
            Ok(httparse::Status::Complete(_)) => return Ok(extract(&request)),
            Err(_) => break,
        }
    }
    Ok(None)
}

fn extract(request: &httparse::Request<'_, '_>) -> Option<Request> {
    let host = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("host"));
    Some(Request {
        method: request.method?.to_owned(),
        path: request.path?.split('?').next()?.to_owned(),
        host: host.map(|header| String::from_utf8_lossy(header.value).into_owned()),
    })
}

fn get(request: &Request, host: &str, control: &Control, page: &Page) -> Response {
    let response = match &*request.path {
        "/metrics" => control
            .host_status()
            .map(|status| Response::text(OK, prometheus::render(&status, host))),
        "/health" => control.status().map(|status| match &status.problems(Some(host))[..] {
            [] => Response::text(OK, "ok\n"),
            problems => Response::text(UNAVAILABLE, problems.join("\n") + "\n"),
        }),
        path => Ok(match page.get(path) {
            None => Response::text("404 Not Found", "there are /, /metrics and /health\n"),
            Some(_) if !page.admits(request.host.as_deref()) => {
                Response::text("403 Forbidden", WRONG_HOST)
            }
            Some((media_type, body)) => Response { code: OK, media_type, body },
        }),
    };
    response.unwrap_or_else(|error| Response::text(UNAVAILABLE, format!("{error}\n")))
}
