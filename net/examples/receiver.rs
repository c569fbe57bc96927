//! Prints the lines that the `sender` example sends, until that closes.
//!
//! ```text
//! cargo run -p eyewall-net --example receiver -- 127.0.0.1:6700
//! ```

use std::{
    error::Error,
    io::{BufWriter, Write},
    net::SocketAddr,
    process::ExitCode,
    time::Duration,
};

use eyewall_net::{
    Builder, Gone,
    lane::{self, RecvError},
};

fn receive() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1).and_then(|text| text.parse::<SocketAddr>().ok());
    let endpoint = Builder::new("receiver")
        .identity("lines")
        .listen(address.ok_or("usage: receiver IP:PORT")?)
        .on_event(|event| eprintln!("{event}"))
        .bind()?;
    eprintln!("listening on {}, with {}", endpoint.local_addr(), endpoint.driver());

    let mut reader = endpoint.reader("sender", 0, lane::Builder::new(1 << 20))?;
    let mut output = BufWriter::new(std::io::stdout().lock());
    loop {
        if reader.backlog() == 0 {
            output.flush()?;
        }
        match reader.recv() {
            Err(RecvError::Gone(Gone::Closed)) => break,
            line => output.write_all(&line?)?,
        }
    }
    output.flush()?;
    Ok(endpoint.close(Duration::from_secs(5))?)
}

fn main() -> ExitCode {
    receive()
        .inspect_err(|error| eprintln!("receiver: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
