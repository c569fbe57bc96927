//! What the control socket and the metrics endpoint make of any bytes.

use std::time::Duration;

use crate::{
    Rebalance,
    admin::socket::{self, COMMAND_BYTES},
    protocol::{self, Command, Request},
};

/// One command of each kind, without the length that comes before it.
pub fn commands() -> Vec<Vec<u8>> {
    let rebalance = Rebalance::new().workers(2).executors("count", 4).timeout(Duration::MAX);
    let requests = [
        Request::AwaitStart,
        Request::Status,
        Request::SetActive(true),
        Request::Stop(Some(Duration::from_millis(1500))),
        Request::Abort,
        Request::HostStatus,
        Request::Terminate,
        Request::Rebalance(rebalance),
    ];
    let commands = requests.map(Command::Ask).into_iter().chain([Command::StopAndWait(None)]);
    commands.map(|command| encode(&command)[8..].to_vec()).collect()
}

fn encode(command: &Command) -> Vec<u8> {
    let mut frame = Vec::new();
    protocol::send(&mut frame, command).unwrap();
    frame
}

/// Gives the control socket's parser the bytes as they are, and then after their length.
pub fn command(bytes: &[u8]) -> bool {
    let mut rest = bytes;
    drop(socket::receive(&mut rest));
    assert!((bytes.len() - rest.len()) as u64 <= 8 + COMMAND_BYTES);

    let framed = [&(bytes.len() as u64).to_le_bytes(), bytes, b"next"].concat();
    let mut rest = &framed[..];
    let Ok(command) = socket::receive(&mut rest) else { return false };
    assert_eq!(rest, b"next");
    let again = socket::receive(&encode(&command)[..]).unwrap();
    assert_eq!(format!("{again:?}"), format!("{command:?}"));
    true
}

/// Requests that the metrics endpoint understands.
pub fn requests() -> Vec<Vec<u8>> {
    ["GET /metrics?a=b HTTP/1.1\r\nHost: x\r\n\r\n", "HEAD /health HTTP/1.0\n\n"]
        .map(Vec::from)
        .into()
}

/// Gives the metrics endpoint's parser the bytes at once, and then in two pieces.
#[cfg(feature = "metrics")]
pub fn request(bytes: &[u8]) -> bool {
    use std::io::Read;

    use crate::admin::http::{REQUEST_BYTES, receive};

    let (mut rest, (front, back)) = (bytes, bytes.split_at(bytes.len() / 2));
    let whole = receive(&mut rest).unwrap();
    assert!(bytes.len() - rest.len() <= REQUEST_BYTES);
    assert_eq!(receive(front.chain(back)).unwrap(), whole);
    whole.is_some()
}

#[test]
fn a_damaged_command_is_refused_or_means_one_thing() {
    super::try_damaged(&commands(), command);
}

#[test]
#[cfg(feature = "metrics")]
fn a_damaged_request_reads_the_same_however_it_arrives() {
    super::try_damaged(&requests(), request);
}

#[test]
fn a_command_has_up_to_128_kib() {
    let of = |len| {
        let rebalance = Rebalance::new().executors(&"n".repeat(len), 1);
        encode(&Command::Ask(Request::Rebalance(rebalance)))
    };
    let longest = (128 << 10) - (of(1 << 16).len() - 8 - (1 << 16));
    socket::receive(&of(longest)[..]).unwrap();
    let error = socket::receive(&of(longest + 1)[..8]).unwrap_err();
    assert_eq!(error.to_string(), "a command cannot have 131073 bytes");
}

#[test]
#[cfg(feature = "metrics")]
fn a_request_has_up_to_8_kib() {
    let of = |len: usize| format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(len - 18));
    assert!(request(of(8192).as_bytes()) && !request(of(8193).as_bytes()));
}
