//! Sends each line of standard input to the `receiver` example, which may start later.
//!
//! ```text
//! cargo run -p eyewall-net --example sender -- localhost:6700 < FILE
//! ```

use std::{error::Error, io::BufRead, process::ExitCode, time::Duration};

use eyewall_net::{Builder, lane};

fn send() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1).ok_or("usage: sender HOST:PORT")?;
    let endpoint =
        Builder::new("sender").identity("lines").on_event(|event| eprintln!("{event}")).bind()?;
    endpoint.connect("receiver", address)?;

    let mut writer = endpoint.writer("receiver", 0, lane::Builder::new(1 << 20))?;
    let (mut input, mut line) = (std::io::stdin().lock(), Vec::new());
    while input.read_until(b'\n', &mut line)? > 0 {
        writer.send(&line)?;
        line.clear();
    }
    Ok(endpoint.close(Duration::from_secs(60))?)
}

fn main() -> ExitCode {
    send()
        .inspect_err(|error| eprintln!("sender: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
