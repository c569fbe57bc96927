//! As much HTTP as Prometheus and a health check need: one `GET` on each connection.

use std::{
    io::{self, Read, Write},
    net::SocketAddr,
};

use socket2::{Domain, Socket, Type};

use super::{
    control::Control,
    prometheus,
    server::{IO_TIMEOUT, Server, Timed},
};
use crate::Result;

pub(crate) const REQUEST_BYTES: usize = 8 << 10;
const OK: &str = "200 OK";
const UNAVAILABLE: &str = "503 Service Unavailable";

/// Serves the metrics and the health of the workers of `host`.
pub(crate) fn serve(
    address: SocketAddr,
    host: String,
    control: Control,
) -> Result<(SocketAddr, Server)> {
    let listener = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    listener.set_reuse_address(true)?;
    listener.bind(&address.into())?;
    let address = listener.local_addr()?.as_socket().unwrap_or(address);
    let answer = move |socket: &Socket| {
        let request = receive(Timed::new(socket, IO_TIMEOUT))?;
        let (code, body) = match &request {
            Some((method, path)) if method == "GET" || method == "HEAD" => {
                get(path, &host, &control)
            }
            Some(_) => ("405 Method Not Allowed", "only GET and HEAD are served\n".into()),
            None => ("400 Bad Request", "that is not HTTP, or it is too long\n".into()),
        };
        let len = body.len();
        let body = if request.is_some_and(|(method, _)| method == "HEAD") { "" } else { &body };
        let response = format!(
            "HTTP/1.1 {code}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
             Content-Length: {len}\r\nX-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\n\
             Connection: close\r\n\r\n{body}"
        );
        Timed::new(socket, IO_TIMEOUT).write_all(response.as_bytes())
    };
    Ok((address, Server::start("eyewall-metrics", listener, |_| true, answer)?))
}

/// Returns the method and the path, unless the request is malformed or too long.
pub(crate) fn receive(mut client: impl Read) -> io::Result<Option<(String, String)>> {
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
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|target| target.split('?').next());
                return Ok(request.method.map(String::from).zip(path.map(String::from)));
            }
            Err(_) => break,
        }
    }
    Ok(None)
}

fn get(path: &str, host: &str, control: &Control) -> (&'static str, String) {
    let answer = match path {
        "/metrics" => control.host_status().map(|status| (OK, prometheus::render(&status, host))),
        "/health" => control.status().map(|status| match &status.problems(Some(host))[..] {
            [] => (OK, "ok\n".into()),
            problems => (UNAVAILABLE, problems.join("\n") + "\n"),
        }),
        _ => Ok(("404 Not Found", "there are /metrics and /health\n".into())),
    };
    answer.unwrap_or_else(|error| (UNAVAILABLE, format!("{error}\n")))
}
