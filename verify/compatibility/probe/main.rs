//! A program written against the release, which is built once on the release and once on today's
//! crates. The checks set the two builds to work together.

mod messages;
mod shm;
mod tcp;
mod totals;

use std::{env, io, process::ExitCode};

use eyewall_runtime::Result;

fn main() -> ExitCode {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_ansi(false);
    log.init();

    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match run(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[&str]) -> Result {
    match arguments {
        ["shm", role, shape, path] => shm::run(role, shape, path),
        ["tcp", role] => tcp::run(role, None),
        ["tcp", role, address] => tcp::run(role, Some(address)),
        ["totals", name, settings @ ..] => totals::run(name, settings),
        _ => Err(format!("unknown arguments: {arguments:?}").into()),
    }
}
