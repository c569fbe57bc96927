//! `eyewall run`, which is the supervisor of a Flux topology and, started again, each of its workers.

use std::io;

use eyewall_runtime::{
    BoxError, Result, RunError,
    flux::{self, Source},
};
use tracing::Level;

use crate::{arguments::RunArguments, text::escape};

/// Returns what there is to print at the end.
pub fn run(arguments: RunArguments) -> Result<String> {
    let RunArguments { file, config, filter, env_filter, dry_run, verbose } = arguments;
    let level = match verbose {
        0 => Level::INFO,
        1 => Level::DEBUG,
        _ => Level::TRACE,
    };
    // The subscriber would panic if it reported its own failure to write there too.
    let log = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
    log.with_ansi(false).with_target(false).with_max_level(level).init();

    let flux = flux::load(&Source { file, assignments: config, filter, env_filter })?;
    if dry_run {
        return Ok(flux.describe().iter().map(|line| escape(line) + "\n").collect());
    }
    let status = flux.run().map_err(add_advice)?;
    tracing::info!("{:?} has {}", status.name, status.state);
    Ok(String::new())
}

fn add_advice(error: RunError) -> BoxError {
    if !matches!(error, RunError::StopTimedOut { .. }) {
        return error.into();
    }
    format!("{error}, and the tuples in its queue were dropped; raise topology.stop.timeout.secs")
        .into()
}
