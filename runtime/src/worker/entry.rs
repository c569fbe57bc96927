//! Where a worker process leaves the user's `main`.

use std::{
    ffi::CString,
    io::{self, Write},
    os::unix::{net::UnixStream, process::parent_id},
    process,
    sync::Arc,
};

use nix::sys::{prctl, signal::Signal};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{main_loop, registry};
use crate::{
    RunError, Topology,
    protocol::{
        self, Report, ToWorker,
        launch::{self, LaunchArgs},
    },
};

/// Returns the arguments that make a new process serve `topology`. `test` is the name of the test
/// that the process will run, if any. Fails if the process would serve another topology.
pub(crate) fn launch_args(
    worker: usize,
    token: u64,
    topology: &Topology,
    test: Option<&str>,
) -> io::Result<LaunchArgs> {
    Ok(LaunchArgs {
        worker,
        token,
        occurrence: registry::occurrence_of(topology, test)?,
        topology: topology.name().to_owned(),
    })
}

/// In a worker process, serves the topology that it was started for and never returns. In any other
/// process, does nothing.
///
/// A worker is the same program started again, with the same arguments, so all that comes before
/// this call runs in each of them. [`Topology::run`] and [`Topology::start`] make this call for
/// their own topology. Make it yourself if the program has several, or to keep workers out of what
/// lies between building and running.
///
/// A worker never gets past the first such call, so that call must list every topology that the
/// program runs. They may share a name, if the program always lists them in the same order. Running
/// a topology that a worker would mistake for another is an error.
///
/// ```no_run
/// # use eyewall_runtime::{Config, Topology};
/// # fn run(ingest: Topology, report: Topology) -> eyewall_runtime::Result {
/// eyewall_runtime::serve_if_worker(&[&ingest, &report]);
///
/// let ingesting = ingest.start(Config::new())?;
/// report.run(Config::new())?;
/// ingesting.wait()?;
/// # Ok(()) }
/// ```
pub fn serve_if_worker(topologies: &[&Topology]) {
    let Some(args) = LaunchArgs::own() else {
        registry::record(topologies);
        return;
    };
    launch::begin_serving();
    let Err(error) = serve(&args, topologies) else { process::exit(0) };
    let message = format!("worker {} cannot serve its supervisor: {error}", args.worker);
    if tracing::enabled!(tracing::Level::ERROR) {
        tracing::error!("{message}");
    } else {
        let _ = writeln!(io::stderr(), "{message}");
    }
    process::exit(1)
}

fn serve(args: &LaunchArgs, topologies: &[&Topology]) -> io::Result<()> {
    // The supervisor has asked for this already, but the kernel forgets it if the program has file
    // capabilities or has changed its user. If the supervisor is dead by now, the connection fails.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    prctl::set_name(&CString::new(launch::PROGRAM)?)?;
    // A terminal and systemd signal the whole process group, but only the supervisor may act on that.
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let socket = UnixStream::connect_addr(&args.address()?)?;
    if LaunchArgs::peer_of(&socket)? != parent_id() {
        return Err(io::Error::other("another process is listening on the supervisor's socket"));
    }

    let mut namesakes = topologies.iter().filter(|topology| topology.name() == args.topology);
    if let Some(topology) = namesakes.nth(args.occurrence) {
        return main_loop::serve(topology, socket, || process::exit(1));
    }
    let names: Vec<_> = topologies.iter().map(|topology| topology.name()).collect();
    let cause = format!(
        "was started for {:?} but came to {names:?} first; a program with several topologies must \
         pass them all to `serve_if_worker` before it runs one",
        args.topology
    );
    // The set-up is read first, since closing a socket with unread data resets the connection.
    protocol::receive::<ToWorker>(&socket)?;
    protocol::send(&socket, &Report::Failed(RunError::Worker { worker: args.worker, cause }))
}
