//! The faults. All are aimed at this program's own workers.

use std::{
    fs,
    net::TcpStream,
    os::fd::OwnedFd,
    thread::{self, Scope},
    time::Duration,
};

use eyewall_runtime::{Control, ControlError, Rebalance, Result};
use fastrand::Rng;
use rustix::{
    io::Errno,
    net::connect_unspec,
    process::{
        Pid, PidfdFlags, PidfdGetfdFlags, Signal, pidfd_getfd, pidfd_open, pidfd_send_signal,
    },
};

use crate::topology::{BOLTS, TASKS};

/// Applies faults, and counts those that took effect.
pub struct Faults {
    random: Rng,
    kills: u64,
    pauses: u64,
    resets: u64,
    rebalances: u64,
}

struct Worker {
    pid: u32,
    handle: OwnedFd,
}

impl Faults {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), kills: 0, pauses: 0, resets: 0, rebalances: 0 }
    }

    /// Applies a few faults so close together that each meets the recovery from the one before.
    pub fn burst(&mut self, controls: [&Control; 2]) -> Result {
        let status = controls[0].status()?;
        let workers: Vec<_> = status.workers.iter().map(|w| w.pid.and_then(Worker::find)).collect();
        thread::scope(|scope| {
            let mut rebalances = Vec::new();
            for _ in 0..self.random.u32(1..=4) {
                let (kind, number) = (self.random.u32(..4), self.random.usize(..workers.len()));
                match (kind, &workers[number]) {
                    // Worker 0 lives throughout, so that a leak in a worker has time to show.
                    (0, Some(worker)) if number > 0 => {
                        self.kills += u64::from(worker.signal(Signal::KILL));
                    }
                    (1, Some(worker)) => self.pause(worker, scope),
                    (2, Some(worker)) => self.reset(worker)?,
                    _ => {
                        let (control, request) = (controls[number % 2], self.rebalance());
                        rebalances.push(scope.spawn(move || control.rebalance(request)));
                    }
                }
                thread::sleep(Duration::from_micros(self.random.u64(..20_000)));
            }
            for rebalance in rebalances {
                match rebalance.join().expect("`rebalance` does not panic") {
                    Ok(()) => self.rebalances += 1,
                    Err(ControlError::Busy { .. } | ControlError::CalledOff(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            Ok(())
        })
    }

    /// Describes how many faults there were of each kind, with some `further` kinds.
    pub fn describe(&self, further: &[(u64, &str)]) -> String {
        let Self { kills, pauses, resets, rebalances, .. } = *self;
        let own =
            [(kills, "kills"), (pauses, "pauses"), (resets, "resets"), (rebalances, "rebalances")];
        let kinds = || own.iter().chain(further);
        let all: u64 = kinds().map(|(count, _)| count).sum();
        let each: Vec<_> = kinds().map(|(count, kind)| format!("{count} {kind}")).collect();
        format!("{all} faults ({})", each.join(", "))
    }

    fn pause<'scope>(&mut self, worker: &'scope Worker, scope: &'scope Scope<'scope, '_>) {
        let pause = Duration::from_millis(self.random.u64(..100));
        self.pauses += u64::from(worker.signal(Signal::STOP));
        scope.spawn(move || {
            thread::sleep(pause);
            worker.signal(Signal::CONT)
        });
    }

    fn reset(&mut self, worker: &Worker) -> Result {
        let connection = self.random.choice(worker.connections()?);
        // This drops what the socket holds, and sends its peer a reset.
        self.resets += u64::from(connection.is_some_and(|socket| connect_unspec(socket).is_ok()));
        Ok(())
    }

    fn rebalance(&mut self) -> Rebalance {
        let request = Rebalance::new().workers(self.random.usize(2..=6));
        BOLTS
            .iter()
            .fold(request, |request, bolt| request.executors(bolt, self.random.usize(1..=TASKS)))
    }
}

impl Worker {
    /// Returns `None` if the process has gone. The handle never comes to refer to another process.
    fn find(pid: u32) -> Option<Self> {
        let handle = pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()?;
        Some(Self { pid, handle })
    }

    fn signal(&self, signal: Signal) -> bool {
        pidfd_send_signal(&self.handle, signal).is_ok()
    }

    /// Returns duplicates of the process's connected TCP sockets.
    fn connections(&self) -> Result<Vec<TcpStream>> {
        let files = fs::read_dir(format!("/proc/{}/fd", self.pid)).into_iter().flatten().flatten();
        let sockets = files.filter(|file| {
            fs::read_link(file.path()).is_ok_and(|to| to.to_string_lossy().starts_with("socket:"))
        });
        let mut connections = Vec::new();
        for number in sockets.filter_map(|file| file.file_name().to_str()?.parse().ok()) {
            match pidfd_getfd(&self.handle, number, PidfdGetfdFlags::empty()) {
                Ok(socket) => connections.push(TcpStream::from(socket)),
                Err(Errno::BADF | Errno::SRCH) => {}
                Err(error) => {
                    return Err(format!("cannot borrow a worker's socket: {error}").into());
                }
            }
        }
        // A listener has no peer, and a Unix socket's is no internet address.
        connections.retain(|socket| socket.peer_addr().is_ok());
        Ok(connections)
    }
}
