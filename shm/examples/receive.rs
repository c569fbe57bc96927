//! Prints the lines that any number of `send` programs pass it, and says when one leaves or dies.
//!
//! `cargo run -p eyewall-shm --example receive [NAME]`

use std::{
    env,
    error::Error,
    io::{self, Write},
    process::ExitCode,
};

use eyewall_shm::{Builder, RecvError};

fn main() -> ExitCode {
    let Err(error) = run(&env::args().nth(1).unwrap_or("lines".into()));
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run(name: &str) -> Result<std::convert::Infallible, Box<dyn Error>> {
    let mut receiver = Builder::many_to_one(4).open::<[u8]>(name)?.receiver()?;
    eprintln!("receiving on {name:?}");
    loop {
        match receiver.recv() {
            Ok(line) => {
                let text = String::from_utf8_lossy(&line);
                writeln!(io::stdout(), "{} #{}: {text}", line.sender(), line.sequence())?;
            }
            Err(news @ RecvError::Gone { .. }) => eprintln!("{news}"),
            Err(error) => return Err(error.into()),
        }
    }
}
