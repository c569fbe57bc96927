//! A released supervisor and today's either run one topology together, or refuse each other with a
//! message that names both formats. Either way the hosts can be upgraded, with the keys and the state
//! that the release made.

use std::{
    collections::BTreeSet,
    fs,
    net::{Ipv4Addr, TcpListener},
    process,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tempfile::TempDir;

use crate::{
    rig::{BOTH_WAYS, Process, Version, assert_contains, unique_name, wait_for},
    totals,
};

/// The files that the hosts `a` and `b` share. Host `a` leads.
struct Cluster {
    directory: TempDir,
    /// The ports are unbound while a supervisor is away, when another cluster could take them.
    _only_cluster: MutexGuard<'static, ()>,
}

impl Cluster {
    fn new() -> Self {
        static ONLY_CLUSTER: Mutex<()> = Mutex::new(());
        let cluster = Self {
            directory: tempfile::tempdir().unwrap(),
            _only_cluster: ONLY_CLUSTER.lock().unwrap_or_else(PoisonError::into_inner),
        };
        Version::Released.eyewall(&["keys", &cluster.path("keys")]);

        // No other process uses the loopback address that is made from this one's id.
        let [_, high, middle, low] = process::id().to_be_bytes();
        let ip = Ipv4Addr::new(127, 64 + high, middle, low);
        let listeners = [(); 2].map(|()| TcpListener::bind((ip, 0)).unwrap());
        let [a, b] = listeners.map(|listener| listener.local_addr().unwrap());
        let config = format!(
            "topology.workers: 3\n\
             topology.tls.dir: {keys}\n\
             topology.hosts:\n\
             - {{name: a, address: '{a}', slots: [0, 0]}}\n\
             - {{name: b, address: '{b}', slots: [0, 0]}}\n",
            keys = cluster.path("keys"),
        );
        fs::write(cluster.path("storm.yaml"), config).unwrap();
        cluster
    }

    fn path(&self, name: &str) -> String {
        self.directory.path().join(name).to_str().unwrap().to_owned()
    }

    fn totals(&self, version: Version, host: &str, name: &str, settings: &[&str]) -> Process {
        let file = self.path("storm.yaml");
        let host = format!("supervisor.host.name={host}");
        let state = format!("topology.state.dir={}", self.path("state"));
        totals::start(version, name, &[&[&*file, &*host, &*state], settings].concat())
    }

    fn ledger(&self, version: Version, host: &str) -> Process {
        let (books, file) = (self.path("books"), self.path("storm.yaml"));
        let host = format!("supervisor.host.name={host}");
        let pending = "topology.max.spout.pending=200";
        version.start("ledger", &["--dir", &books, "--config", &file, "-c", &host, "-c", pending])
    }

    /// Waits until the ledger has acked a thousand more numbers.
    #[track_caller]
    fn wait_for_flow(&self, supervisors: &mut [Process; 2]) -> Outcome {
        let acked = || match fs::read_to_string(self.path("books/position")) {
            Ok(text) => text.trim().parse::<u64>().unwrap(),
            Err(_) => 0,
        };
        let goal = acked() + 1000;
        wait_for_progress(supervisors, |_| acked() >= goal)
    }
}

#[derive(Debug)]
enum Outcome {
    RunTogether,
    RefusedByFormat,
}

/// Whether the line names two different formats.
fn names_two_formats(line: &str) -> bool {
    let digits = |text: &str| text.chars().take_while(char::is_ascii_digit).collect::<String>();
    let formats: BTreeSet<_> = line.split("format ").skip(1).map(digits).collect();
    formats.iter().filter(|format| !format.is_empty()).count() >= 2
}

/// Waits until the supervisors' output shows progress, or until they refuse each other by format.
#[track_caller]
fn wait_for_progress(
    supervisors: &mut [Process; 2],
    has_progressed: impl Fn(&str) -> bool,
) -> Outcome {
    let are_mixed = supervisors[0].version != supervisors[1].version;
    wait_for("progress, or a refusal that names both formats", || {
        let has_exited = supervisors.iter_mut().any(Process::has_exited);
        let output: String = supervisors.iter().map(Process::stdout).collect();
        let log: String = supervisors.iter().map(Process::stderr).collect();
        if has_progressed(&output) {
            return Some(Outcome::RunTogether);
        }
        if are_mixed && log.lines().any(names_two_formats) {
            return Some(Outcome::RefusedByFormat);
        }
        assert!(!has_exited, "a supervisor has exited");
        None
    })
}

/// Stops the run by a command to its follower, and returns the output of both supervisors.
#[track_caller]
fn stop(mut supervisors: [Process; 2]) -> String {
    let follower = &supervisors[1];
    follower.version.eyewall(&["kill", &follower.topology_id()]);
    supervisors.iter_mut().map(Process::succeed).collect()
}

/// The release saves state, mixed hosts add to it if they can, and today's hosts finish the count.
#[test]
fn mixed_hosts_run_together_or_name_their_formats() {
    for (leading, following) in BOTH_WAYS {
        let cluster = Cluster::new();
        let name = unique_name();
        let start = |[leading, following]: [Version; 2], settings: &[&str]| {
            [(leading, "a"), (following, "b")]
                .map(|(version, host)| cluster.totals(version, host, &name, settings))
        };

        let mut released = start([Version::Released; 2], &["probe.end=1000"]);
        wait_for_progress(&mut released, |output| output.contains("acked 1000\n"));
        stop(released);

        let mut mixed = start([leading, following], &["probe.end=2000"]);
        let outcome = wait_for_progress(&mut mixed, |output| output.contains("acked 2000\n"));
        println!("{leading:?} leading {following:?}: {outcome:?}");
        let saved = match outcome {
            Outcome::RunTogether => {
                // This moves state between workers of different versions.
                let executors = format!("{}=5", totals::ACCOUNTS);
                let id = mixed[1].topology_id();
                following.eyewall(&["rebalance", &id, "-n", "4", "-e", &executors]);
                stop(mixed);
                2000
            }
            Outcome::RefusedByFormat => {
                drop(mixed);
                1000
            }
        };

        let mut today = start([Version::Today; 2], &["probe.end=3000", "probe.finish=true"]);
        let output: String = today.iter_mut().map(Process::succeed).collect();
        assert_contains(&output, &format!("restored at {saved}\n"));
        totals::assert_complete(&output, 3000);
    }
}

/// Each released supervisor is killed in turn and replaced by today's. The ledger may pause while
/// the versions differ, but it must flow afterwards with nothing missing.
#[test]
fn hosts_are_upgraded_one_at_a_time_while_the_ledger_runs() {
    for order in [[0, 1], [1, 0]] {
        let cluster = Cluster::new();
        let hosts = ["a", "b"];
        let mut supervisors = hosts.map(|host| cluster.ledger(Version::Released, host));
        cluster.wait_for_flow(&mut supervisors);
        for host in order {
            supervisors[host].kill();
            supervisors[host] = cluster.ledger(Version::Today, hosts[host]);
            cluster.wait_for_flow(&mut supervisors);
        }
        assert_contains(&stop(supervisors), "numbers arrived, none missing");
    }
}
