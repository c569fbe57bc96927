//! Runs a topology with acks on two loopback hosts, so that it has ring, shm and TCP lanes, and
//! meanwhile kills and pauses its workers, resets their connections and rebalances it.
//!
//! With `--exactly-once` the topology has checkpoints instead, and its supervisors are killed too.

mod audit;
mod exactly_once;
mod faults;
mod footprint;
mod topology;
mod waiting;

use std::{
    io,
    net::TcpListener,
    path::Path,
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use clap::{Parser, Subcommand};
use eyewall_runtime::{Config, Result, Running, Topology};

use self::{
    audit::Audit, exactly_once::SupervisorOptions, faults::Faults, footprint::Footprints,
    waiting::wait_until,
};

/// Injects faults into a running topology, and fails if a tuple is lost or corrupt, the flow stalls,
/// or memory or open files grow.
#[derive(Parser)]
#[command(name = "chaos", subcommand_negates_reqs = true, disable_help_subcommand = true)]
struct Options {
    /// How long to apply faults
    #[arg(long, value_name = "N", required = true)]
    seconds: Option<u32>,
    /// Chooses the faults. Their timing still varies [default: random]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Makes each worker's executors share this many threads [default: a thread for each]
    #[arg(long, value_name = "N")]
    threads: Option<u32>,
    /// Runs from rotating files to files with checkpoints, and fails if a line is lost or doubled
    #[arg(long, conflicts_with = "no_replay")]
    exactly_once: bool,
    /// Makes the spout drop failed messages, to show that losses are noticed
    #[arg(long)]
    no_replay: bool,
    /// Shows the runtime's warnings
    #[arg(long)]
    verbose: bool,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    #[command(hide = true)]
    Supervisor(SupervisorOptions),
}

/// Returns the configuration of both hosts, as YAML.
fn config(options: &Options, folder: &Path) -> Result<String> {
    let free = |ip| TcpListener::bind((ip, 0))?.local_addr();
    let (a, b) = (free("127.0.0.2")?, free("127.0.0.3")?);
    let threads = options.threads.map_or("null".to_owned(), |count| count.to_string());
    let of_mode = if options.exactly_once {
        format!(
            "topology.guarantee: exactly-once
topology.state.dir: {:?}
topology.state.checkpoint.interval.ms: 10",
            folder.join("state")
        )
    } else {
        format!(
            "topology.enable.message.timeouts: false
topology.max.spout.pending: 2048
chaos.dir: {folder:?}
chaos.replay: {}",
            !options.no_replay
        )
    };
    Ok(format!(
        "topology.hosts: [{{name: a, address: '{a}'}}, {{name: b, address: '{b}'}}]
supervisor.slots.ports: [0, 0, 0]
topology.workers: 4
topology.worker.threads: {threads}
topology.worker.max.restarts: 1000000
topology.executor.receive.buffer.size: 1024
{of_mode}"
    ))
}

fn start(topology: &Topology, config: &Config) -> Result<[Running; 2]> {
    let on = |host| topology.start(config.clone().set("supervisor.host.name", host));
    thread::scope(|scope| {
        let follower = scope.spawn(|| on("b"));
        Ok([on("a")?, follower.join().expect("`start` does not panic")?])
    })
}

/// Applies bursts of faults, and after each waits until tuples flow again.
fn inject_faults(
    hosts: [Running; 2],
    span: Duration,
    faults: &mut Faults,
    audit: &Audit,
) -> Result {
    let (began, mut footprints) = (Instant::now(), Footprints::default());
    let controls = hosts.each_ref().map(Running::control);
    let ended = || hosts.iter().any(Running::has_ended);
    let mut run = || {
        while began.elapsed() < span && !ended() {
            faults.burst(controls)?;
            // This is more than can be pending, so roots must have been acked as well.
            let goal = audit.arrived() + 2 * 2048;
            wait_until("tuples to flow", || Ok(audit.arrived() > goal || ended()))?;
            footprints.sample(controls[0], began.elapsed() > span / 2);
        }
        audit.end_input()?;
        wait_until("the run to end", || Ok(ended()))
    };
    if let Err(error) = run().or_else(|error| if ended() { Ok(()) } else { Err(error) }) {
        eprintln!("{:#?}", controls[0].status().map(|status| (status.state, status.tasks)));
        return Err(error);
    }
    hosts.into_iter().try_for_each(|host| host.wait().map(drop))?;
    footprints.judge()
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let level = if options.verbose { tracing::Level::WARN } else { tracing::Level::ERROR };
    tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(level).init();
    if let Some(Role::Supervisor(supervisor)) = &options.role {
        return exactly_once::supervise(supervisor).map(|()| ExitCode::SUCCESS);
    }
    let topology = topology::build()?;
    eyewall_runtime::serve_if_worker(&[&topology]);

    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..));
    println!("seed {seed}");
    let span = Duration::from_secs(options.seconds.unwrap_or_default().into());
    if options.exactly_once {
        let has_passed = exactly_once::run(span, seed, |folder| config(&options, folder))?;
        return Ok(u8::from(!has_passed).into());
    }
    let folder = tempfile::tempdir()?;
    let (audit, mut faults) = (Audit::start(folder.path())?, Faults::new(seed));
    let hosts = start(&topology, &Config::from_yaml(&config(&options, folder.path())?)?)?;
    let outcome = inject_faults(hosts, span, &mut faults, &audit);
    let outcome = outcome.inspect_err(|error| eprintln!("error: {error}"));

    let audit::Verdict { sent, lost, corrupt } = audit.close()?;
    println!("{}; {sent} tuples sent, {lost} lost, {corrupt} corrupt", faults.describe(&[]));
    Ok(u8::from(outcome.is_err() || lost > 0 || corrupt > 0).into())
}
