//! One end of a lane over TCP. It dials `address` if it is given one, and prints its own otherwise.

use std::time::Duration;

use eyewall_net::{
    Builder, Endpoint, Event,
    lane::{self, RecvError},
};
use eyewall_runtime::Result;

use crate::messages::{self, COUNT};

const CAPACITY: usize = 64 << 10;
/// Several times the lane's capacity, so that it travels in fragments.
const LARGEST: usize = 300_000;
const TIMEOUT: Duration = Duration::from_secs(60);

pub fn run(role: &str, address: Option<&str>) -> Result {
    let peer = if role == "sender" { "receiver" } else { "sender" };
    let builder = Builder::new(role).identity("probe").secret("the secret of both ends");
    let endpoint = builder.on_event(exit_if_refused).bind()?;
    match address {
        Some(address) => endpoint.connect(peer, address)?,
        None => println!("listening on {}", endpoint.local_addr()),
    }

    let lane = lane::Builder::new(CAPACITY).max_message(LARGEST);
    if role == "sender" {
        send(&endpoint, lane)?;
    } else {
        receive(&endpoint, lane)?;
    }
    Ok(endpoint.close(TIMEOUT)?)
}

/// A refused endpoint would dial again for ever.
fn exit_if_refused(event: Event) {
    eprintln!("{event}");
    if let Event::Refused { .. } = event {
        std::process::exit(1);
    }
}

fn send(endpoint: &Endpoint, lane: lane::Builder) -> Result {
    let mut writer = endpoint.writer("receiver", 7, lane)?;
    for number in 0..COUNT {
        writer.send(&messages::message(number, LARGEST))?;
    }
    Ok(())
}

fn receive(endpoint: &Endpoint, lane: lane::Builder) -> Result {
    let mut reader = endpoint.reader("sender", 7, lane)?;
    let mut count = 0;
    loop {
        match reader.recv() {
            Ok(message) => messages::check(count, LARGEST, &message)?,
            Err(RecvError::Gone(why)) => {
                println!("received {count}, then {why:?}");
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        }
        count += 1;
    }
}
