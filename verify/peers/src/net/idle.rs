//! What idle sessions cost their server. The clients are in another process.

use std::{
    env, io,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use eyewall_net::{
    Driver,
    lane::RecvError,
    session::{Builder, Server, Session},
};
use nix::{
    sys::resource::{Resource, getrlimit, setrlimit},
    time::ClockId,
};

use crate::Result;

const SESSIONS: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(30);
/// With default settings, each side of each session sends one heartbeat in this time.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

/// The share of a core that the server's process uses, in percent.
pub fn server_load() -> Result<f64> {
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let mut server = Server::bind("127.0.0.1:0")?;
    let mut clients = Command::new(env::current_exe()?)
        .args(["child", "net", &server.local_addr().to_string()])
        .stdin(Stdio::piped())
        .spawn()?;
    let load = measure(&mut server);
    // This closes the child's input, at which it exits.
    clients.wait()?;
    load
}

fn measure(server: &mut Server) -> Result<f64> {
    for _ in 0..SESSIONS {
        server.recv_timeout(TIMEOUT)?;
    }
    let cpu_time = || ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map(Duration::from);
    let started = Instant::now();
    let before = cpu_time()?;
    let stayed_idle = matches!(server.recv_timeout(HEARTBEAT_INTERVAL), Err(RecvError::TimedOut));
    let used = cpu_time()? - before;
    let counters = server.counters();
    if !stayed_idle || counters.peers != SESSIONS as u64 || counters.sends < SESSIONS as u64 {
        return Err("the sessions did not stay connected and idle".into());
    }
    Ok(100.0 * used.as_secs_f64() / started.elapsed().as_secs_f64())
}

/// Holds the sessions open until standard input ends.
pub fn clients(arguments: &[String]) -> Result {
    let address = arguments.first().ok_or("no address")?;
    // A thousand io_urings could pass the limit on locked memory.
    let connect = |_| Session::connect_with(address, Builder::new().driver(Driver::Epoll));
    let sessions = (0..SESSIONS).map(connect).collect::<std::result::Result<Vec<_>, _>>()?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    std::mem::forget(sessions);
    Ok(())
}
