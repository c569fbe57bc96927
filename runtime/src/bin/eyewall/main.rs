//! The `eyewall` command.

#![forbid(unsafe_code)]

mod keys;

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;

/// Shows and steers the Eyewall topologies that you run on this host.
#[derive(Parser)]
#[command(name = "eyewall", version)]
enum Command {
    /// Makes the TLS keys for a topology's hosts: ca.pem, cert.pem and key.pem
    Keys {
        /// The folder to make them in
        dir: PathBuf,
    },
}

fn main() -> ExitCode {
    let Command::Keys { dir } = Command::parse();
    match keys::write(&dir) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("eyewall: {error}");
            ExitCode::FAILURE
        }
    }
}
