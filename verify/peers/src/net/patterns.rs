//! The three patterns, each against the sockets that ZeroMQ has for it.

use std::{thread, time::Duration};

use eyewall_net::{
    pubsub::{Delivery, Publisher, Subscriber, WhenFull},
    request::{Client, Server},
    session::Builder,
    work::{Distributor, Worker},
};

use super::{
    workload::{self, Digest, PING},
    zeromq,
};
use crate::{
    Result,
    report::{Report, Target},
};

const TIMEOUT: Duration = Duration::from_secs(5);
/// The jobs that a worker has room for: as many as one of ZeroMQ's queues holds.
const ROOM: u32 = 16_384;

pub fn run(report: &mut Report) -> Result {
    type Rate = fn() -> Result<f64>;
    let rows: [(&str, Rate, &str, Rate); 3] = [
        ("requests", requests, "ZeroMQ DEALER and ROUTER", zeromq::requests),
        ("jobs", jobs, "ZeroMQ PUSH and PULL", || zeromq::one_way(PING)),
        ("publications", publications, "ZeroMQ PUB and SUB", zeromq::publications),
    ];
    for (name, ours, peer, theirs) in rows {
        report.compare(
            &format!("net patterns: 64 B {name}"),
            "M/s",
            &mut || Ok(ours()? / 1e6),
            &mut [(peer, Target::AtLeast(3.0), &mut || Ok(theirs()? / 1e6))],
        )?;
    }
    report.compare(
        "net patterns: round trip of a request",
        "µs",
        &mut round_trip,
        &mut [("ZeroMQ REQ and REP", Target::AtMost(0.5), &mut zeromq::call)],
    )
}

/// Lanes of the size that the rows for plain lanes use.
fn settings() -> Builder {
    Builder::new().capacity(2 << 20)
}

/// Runs `measure` against a server that echoes.
fn with_echo(measure: impl FnOnce(Client) -> Result<f64>) -> Result<f64> {
    let mut server = Server::bind_with("127.0.0.1:0", settings())?;
    let client = Client::connect(server.local_addr())?;
    thread::scope(|scope| {
        let echo = scope.spawn(|| {
            loop {
                let (request, responder) = server.recv_timeout(TIMEOUT)?;
                responder.reply(&request)?;
                if workload::is_last(&request) {
                    return Ok(());
                }
            }
        });
        let measured = measure(client);
        workload::join(echo).and(measured)
    })
}

fn requests() -> Result<f64> {
    with_echo(|client| {
        workload::pipelined(
            client,
            |client, message| Ok(client.send(message, TIMEOUT).map(drop)?),
            |client| Ok(Digest::of(&client.recv().ok_or("nothing is in flight")?.1?)),
        )
    })
}

fn round_trip() -> Result<f64> {
    with_echo(|mut client| {
        workload::ping(|message| Ok(Digest::of(&client.call_timeout(message, TIMEOUT)?)))
    })
}

fn jobs() -> Result<f64> {
    let mut distributor = Distributor::bind_with("127.0.0.1:0", settings())?;
    let mut worker = Worker::connect(distributor.local_addr(), ROOM)?;
    let rate = workload::one_way(
        PING,
        |message| Ok(distributor.send(message)?),
        || {
            let job = worker.recv()?;
            let digest = Digest::of(&job);
            job.finish();
            Ok(digest)
        },
    )?;
    distributor.close(TIMEOUT)?;
    Ok(rate)
}

fn publications() -> Result<f64> {
    let mut publisher = Publisher::bind_with("127.0.0.1:0", settings())?;
    let mut subscriber = Subscriber::connect(publisher.local_addr(), WhenFull::Wait)?;
    subscriber.subscribe(b"", TIMEOUT)?;
    let rate = workload::one_way(
        PING,
        |message| Ok(publisher.send(b"", message)?),
        || match subscriber.recv()? {
            Delivery::Message(message) => Ok(Digest::of(&message)),
            _ => Err("messages were missed".into()),
        },
    )?;
    publisher.close(TIMEOUT)?;
    Ok(rate)
}
