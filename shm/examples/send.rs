//! Passes the lines of its standard input to the `receive` program, which may start later, die and
//! start again without losing one.
//!
//! `cargo run -p eyewall-shm --example send [NAME]`

use std::{
    env,
    error::Error,
    io::{self, BufRead},
    process::ExitCode,
};

use eyewall_shm::{Builder, SendError};

fn main() -> ExitCode {
    let Err(error) = run(&env::args().nth(1).unwrap_or("lines".into())) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run(name: &str) -> Result<(), Box<dyn Error>> {
    let mut sender = Builder::many_to_one(4).open::<[u8]>(name)?.sender()?;
    eprintln!("sending on {name:?} as {}", sender.id());
    for line in io::stdin().lock().split(b'\n') {
        let line = line?;
        outlast_receivers(|| sender.send(&line))?;
    }
    Ok(outlast_receivers(|| sender.drain())?)
}

/// A call that reports a receiver's leaving has done nothing else, so it is made again.
fn outlast_receivers(mut call: impl FnMut() -> Result<(), SendError>) -> Result<(), SendError> {
    loop {
        match call() {
            Err(SendError::Gone(why)) => {
                eprintln!("{why}; keeping the lines for the next receiver")
            }
            result => return result,
        }
    }
}
