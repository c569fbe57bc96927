//! Runs a topology with acks on two loopback hosts, so that it has ring, shm and TCP lanes, and
//! meanwhile kills and pauses its workers, resets their connections and rebalances it.

mod audit;
mod faults;
mod footprint;
mod topology;

use std::{
    io,
    net::TcpListener,
    path::Path,
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use clap::Parser;
use eyewall_runtime::{Config, Result, Running, Topology};

use self::{audit::Audit, faults::Faults, footprint::Footprints};

/// How long the flow may stall. Roots have no time-out, so that no replay can hide a lost tuple.
const STALL: Duration = Duration::from_secs(30);

/// Injects faults into a running topology, and fails if a tuple is lost or corrupt, the flow stalls,
/// or memory or open files grow.
#[derive(Parser)]
#[command(name = "chaos")]
struct Options {
    /// How long to apply faults
    #[arg(long, value_name = "N")]
    seconds: u32,
    /// Chooses the faults. Their timing still varies [default: random]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Makes each worker's executors share this many threads [default: a thread for each]
    #[arg(long, value_name = "N")]
    threads: Option<u32>,
    /// Makes the spout drop failed messages, to show that losses are noticed
    #[arg(long)]
    no_replay: bool,
    /// Shows the runtime's warnings
    #[arg(long)]
    verbose: bool,
}

fn config(options: &Options, folder: &Path) -> Result<Config> {
    let free = |ip| TcpListener::bind((ip, 0))?.local_addr();
    let (a, b) = (free("127.0.0.2")?, free("127.0.0.3")?);
    let threads = options.threads.map_or("null".to_owned(), |count| count.to_string());
    Ok(Config::from_yaml(&format!(
        "topology.hosts: [{{name: a, address: '{a}'}}, {{name: b, address: '{b}'}}]
supervisor.slots.ports: [0, 0, 0]
topology.workers: 4
topology.worker.threads: {threads}
topology.worker.max.restarts: 1000000
topology.enable.message.timeouts: false
topology.max.spout.pending: 2048
topology.executor.receive.buffer.size: 1024
chaos.dir: {folder:?}
chaos.replay: {}",
        !options.no_replay
    ))?)
}

fn start(topology: &Topology, config: &Config) -> Result<[Running; 2]> {
    let on = |host| topology.start(config.clone().set("supervisor.host.name", host));
    thread::scope(|scope| {
        let follower = scope.spawn(|| on("b"));
        Ok([on("a")?, follower.join().expect("`start` does not panic")?])
    })
}

fn wait_until(what: &str, mut holds: impl FnMut() -> bool) -> Result {
    let deadline = Instant::now() + STALL;
    while !holds() {
        if Instant::now() > deadline {
            return Err(format!("stalled: waited {STALL:?} for {what}").into());
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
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
            wait_until("tuples to flow", || audit.arrived() > goal || ended())?;
            footprints.sample(controls[0], began.elapsed() > span / 2);
        }
        audit.end_input()?;
        wait_until("the run to end", ended)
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
    let topology = topology::build()?;
    eyewall_runtime::serve_if_worker(&[&topology]);

    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..));
    println!("seed {seed}");
    let folder = tempfile::tempdir()?;
    let (audit, mut faults) = (Audit::start(folder.path())?, Faults::new(seed));
    let hosts = start(&topology, &config(&options, folder.path())?)?;
    let outcome =
        inject_faults(hosts, Duration::from_secs(options.seconds.into()), &mut faults, &audit);
    let outcome = outcome.inspect_err(|error| eprintln!("error: {error}"));

    let audit::Verdict { sent, lost, corrupt } = audit.close()?;
    println!("{faults}; {sent} tuples sent, {lost} lost, {corrupt} corrupt");
    Ok(u8::from(outcome.is_err() || lost > 0 || corrupt > 0).into())
}
