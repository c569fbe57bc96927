//! The exactly-once mode: a topology follows two logs that rotate, and writes files.
//!
//! Its supervisors are processes of their own, so that they can be killed too.

mod cluster;
mod logs;
mod output;
mod topology;

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use eyewall_runtime::Result;
use fastrand::Rng;

pub use self::cluster::{SupervisorOptions, supervise};
use self::{cluster::Cluster, logs::Logs, output::Audit};
use crate::{faults::Faults, waiting::wait_until};

/// Applies faults for `span`, prints what became of the lines, and returns whether all is well.
/// `config` makes the YAML for both hosts, given the run's directory.
pub fn run(span: Duration, seed: u64, config: impl Fn(&Path) -> Result<String>) -> Result<bool> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::write(folder.join("storm.yaml"), config(folder)?)?;
    let mut logs = Logs::create(folder, seed)?;
    let audit = Audit::new(folder);
    let mut cluster = Cluster::start(folder, seed)?;
    let mut faults = Faults::new(seed);

    // Rotated files that exist at the very first start are not read, so a position comes first.
    logs.append()?;
    wait_until("the first lines", || Ok(audit.collect()? > 0))?;
    let is_done = AtomicBool::new(false);
    let outcome = thread::scope(|scope| {
        // Relaxed: the flag publishes nothing, and the join orders all that follows.
        let writer = scope.spawn(|| logs.write_until(|| is_done.load(Ordering::Relaxed), &audit));
        let outcome = inject_faults(span, seed, &mut cluster, &mut faults, &audit);
        is_done.store(true, Ordering::Relaxed);
        writer.join().expect("the writer does not panic").and(outcome)
    });
    let outcome = outcome.and_then(|()| {
        wait_until("the last lines", || {
            Ok(audit.collect()? >= logs.lines() || audit.has_doubles())
        })?;
        cluster.stop()?;
        audit.collect()?;
        audit.check_nothing_is_hidden()
    });
    let outcome = outcome.inspect_err(|error| eprintln!("error: {error}"));

    let (sent, rotations) = (logs.lines(), logs.rotations());
    let output::Verdict { lost, doubled, miscounted } = audit.verdict(sent);
    println!(
        "{}; {sent} lines sent in {rotations} rotations, {lost} lost, {doubled} doubled, {miscounted} miscounted",
        faults.describe(&cluster.kills())
    );
    Ok(outcome.is_ok() && lost + doubled + miscounted == 0)
}

fn inject_faults(
    span: Duration,
    seed: u64,
    cluster: &mut Cluster,
    faults: &mut Faults,
    audit: &Audit,
) -> Result {
    let mut random = Rng::with_seed(!seed);
    let began = Instant::now();
    while began.elapsed() < span && !audit.has_doubles() {
        let [leader, follower] = cluster.controls()?;
        match random.u32(..8) {
            0 => cluster.kill_in_commit()?,
            1 => {
                faults.burst([&leader, &follower])?;
                cluster.kill_supervisors()?;
            }
            _ => faults.burst([&leader, &follower])?,
        }
        let before = audit.collect()?;
        wait_until("lines to flow", || Ok(cluster.check_alive()? && audit.collect()? > before))?;
    }
    Ok(())
}
