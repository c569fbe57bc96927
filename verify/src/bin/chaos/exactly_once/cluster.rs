//! The two supervisors, each a child of this program, and the faults that kill them.

use std::{
    env, fs,
    os::unix::process::parent_id,
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use clap::Args;
use eyewall_runtime::{Config, Control, Result};
use fastrand::Rng;
use rustix::process::{Signal, set_parent_process_death_signal};

use super::topology;
use crate::waiting::wait_until;

const HOSTS: [&str; 2] = ["a", "b"];

/// What makes this program one of the supervisors.
#[derive(Args)]
pub struct SupervisorOptions {
    host: String,
    folder: PathBuf,
    extra_tasks: usize,
    /// The process that this one must not outlive.
    parent: u32,
}

/// Runs one host's supervisor, or one of its workers, to the end.
pub fn supervise(options: &SupervisorOptions) -> Result {
    let SupervisorOptions { host, folder, extra_tasks, parent } = options;
    let topology = topology::build(folder, *extra_tasks)?;
    eyewall_runtime::serve_if_worker(&[&topology]);
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if parent_id() != *parent {
        return Err("the program that started this supervisor has gone".into());
    }
    let config = Config::load(folder.join("storm.yaml"))?.set("supervisor.host.name", &**host);
    let running = topology.start(config)?;
    fs::write(id_file(folder, host), running.id())?;
    running.wait()?;
    Ok(())
}

fn id_file(folder: &Path, host: &str) -> PathBuf {
    folder.join(format!("{host}.id"))
}

/// Dropping it kills the supervisors, and their workers with them.
pub struct Cluster {
    folder: PathBuf,
    random: Rng,
    extra_tasks: usize,
    supervisors: Vec<Child>,
    kills: u64,
    kills_in_commit: u64,
}

impl Cluster {
    pub fn start(folder: &Path, seed: u64) -> Result<Self> {
        let mut cluster = Self {
            folder: folder.to_owned(),
            random: Rng::with_seed(seed),
            extra_tasks: 0,
            supervisors: Vec::new(),
            kills: 0,
            kills_in_commit: 0,
        };
        for host in 0..HOSTS.len() {
            let supervisor = cluster.spawn(host)?;
            cluster.supervisors.push(supervisor);
        }
        cluster.controls()?;
        Ok(cluster)
    }

    fn spawn(&self, host: usize) -> Result<Child> {
        fs::write(id_file(&self.folder, HOSTS[host]), "")?;
        let mut command = Command::new(env::current_exe()?);
        command.args(env::args().filter(|argument| argument == "--verbose"));
        command.args(["supervisor", HOSTS[host]]).arg(&self.folder);
        Ok(command.args([self.extra_tasks.to_string(), std::process::id().to_string()]).spawn()?)
    }

    /// Waits until both supervisors have started, and connects to them.
    pub fn controls(&mut self) -> Result<[Control; 2]> {
        let mut connect = |host| -> Result<Control> {
            let mut id = String::new();
            wait_until("a supervisor to start", || {
                id = fs::read_to_string(id_file(&self.folder, host))?;
                Ok(self.check_alive()? && !id.is_empty())
            })?;
            Ok(Control::connect(&id)?)
        };
        Ok([connect(HOSTS[0])?, connect(HOSTS[1])?])
    }

    /// Fails if a supervisor has exited by itself.
    pub fn check_alive(&mut self) -> Result<bool> {
        for (supervisor, host) in self.supervisors.iter_mut().zip(HOSTS) {
            if let Some(status) = supervisor.try_wait()? {
                return Err(format!("the supervisor of {host} ended with {status}").into());
            }
        }
        Ok(true)
    }

    /// Kills the leader, the follower or both, and starts them again a moment later.
    pub fn kill_supervisors(&mut self) -> Result {
        let hosts = self.random.choice([&[0][..], &[1], &[0, 1]]).unwrap_or_default();
        self.kill(hosts)?;
        self.kills += hosts.len() as u64;
        self.restart(hosts)
    }

    /// Kills the leader as soon as it is seen to write a manifest, or to have renamed a checkpoint
    /// that the sinks have yet to hear of.
    pub fn kill_in_commit(&mut self) -> Result {
        let state = self.folder.join("state/chaos-exactly-once");
        let deadline = Instant::now() + Duration::from_secs(1);
        let mut manifest = None;
        while manifest.is_none() && Instant::now() < deadline {
            let entries = fs::read_dir(&state)?.flatten();
            let pending =
                entries.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"pending"));
            manifest =
                pending.map(|it| it.path().join("manifest")).find(|path| is_being_committed(path));
            thread::yield_now();
        }
        let waits_for_rename = self.random.bool();
        while waits_for_rename
            && manifest.as_ref().is_some_and(|path| path.exists())
            && Instant::now() < deadline
        {
            thread::yield_now();
        }
        self.kill(&[0])?;
        *if manifest.is_some() { &mut self.kills_in_commit } else { &mut self.kills } += 1;
        self.restart(&[0])
    }

    fn kill(&mut self, hosts: &[usize]) -> Result {
        for &host in hosts {
            self.supervisors[host].kill()?;
        }
        for &host in hosts {
            self.supervisors[host].wait()?;
        }
        Ok(())
    }

    fn restart(&mut self, hosts: &[usize]) -> Result {
        if hosts.len() == HOSTS.len() {
            self.extra_tasks = self.random.usize(..3);
        }
        thread::sleep(Duration::from_millis(self.random.u64(..50)));
        for &host in hosts {
            self.supervisors[host] = self.spawn(host)?;
        }
        Ok(())
    }

    /// Returns how many supervisors have been killed, by kind.
    pub fn kills(&self) -> [(u64, &'static str); 2] {
        [(self.kills, "kills of supervisors"), (self.kills_in_commit, "more in mid-commit")]
    }

    pub fn stop(&mut self) -> Result {
        self.controls()?[0].stop_and_wait(None)?;
        for supervisor in &mut self.supervisors {
            let status = supervisor.wait()?;
            if !status.success() {
                return Err(format!("a supervisor ended with {status}").into());
            }
        }
        Ok(())
    }
}

/// Returns whether a pending directory's manifest is that of a new checkpoint. An old checkpoint gets
/// such a name too while it is being removed, but then a complete one has a higher number.
fn is_being_committed(manifest: &Path) -> bool {
    let number = |path: &Path| path.file_name()?.to_str()?.split('-').nth(1)?.parse::<u64>().ok();
    let (Some(pending), true) = (manifest.parent(), manifest.exists()) else { return false };
    let mut others =
        pending.parent().and_then(|state| fs::read_dir(state).ok()).into_iter().flatten();
    others.all(|other| other.is_ok_and(|other| number(&other.path()) <= number(pending)))
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for supervisor in &mut self.supervisors {
            let _ = supervisor.kill();
            let _ = supervisor.wait();
        }
    }
}
