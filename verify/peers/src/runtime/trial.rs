//! One run in a process of its own, so that its memory, its cores and its CPU time are its own.

use std::{
    collections::BTreeMap,
    fmt::Display,
    process::{Command, Stdio},
    time::Duration,
};

use eyewall_runtime::Config;
use nix::{
    sys::resource::{UsageWho, getrusage},
    time::{ClockId, clock_getcpuclockid},
    unistd::Pid,
};

use crate::Result;

/// The name of a program to run, and its settings, which are also the topology's configuration.
#[derive(Clone)]
pub struct Trial {
    name: String,
    /// Each is `key=value`. A later one overrides an earlier one.
    settings: Vec<String>,
}

/// What a trial's processes printed, as lines of a name and a number. A name may come many times.
pub struct Figures(BTreeMap<String, Vec<f64>>);

impl Trial {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), settings: Vec::new() }
    }

    pub fn parse(arguments: &[String]) -> Result<Self> {
        let (name, settings) = arguments.split_first().ok_or("expected the name of a trial")?;
        Ok(Self { name: name.clone(), settings: settings.to_vec() })
    }

    pub fn with(&self, key: &str, value: impl Display) -> Self {
        let mut trial = self.clone();
        trial.settings.push(format!("{key}={value}"));
        trial
    }

    /// Returns a trial of another program with the same settings.
    pub fn named(&self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self.clone() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn config(&self) -> Result<Config> {
        let mut config = Config::new();
        for setting in &self.settings {
            config = config.assign(setting)?;
        }
        Ok(config)
    }

    pub fn number(&self, key: &str) -> Result<u64> {
        Ok(self.config()?.get(key)?.ok_or_else(|| format!("the trial needs {key:?}"))?)
    }

    /// Returns a setting that is false unless it was given.
    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.config()?.get(key)?.unwrap_or(false))
    }

    pub fn run(&self) -> Result<Figures> {
        let output = Command::new(std::env::current_exe()?)
            .args(["child", "runtime", &self.name])
            .args(&self.settings)
            .stderr(Stdio::inherit())
            .output()?;
        if !output.status.success() {
            let Self { name, settings } = self;
            return Err(format!("{name} {settings:?} ended with {}", output.status).into());
        }
        let mut figures = BTreeMap::<_, Vec<_>>::new();
        for line in String::from_utf8(output.stdout)?.lines() {
            let (name, number) = line.split_once(' ').ok_or("a figure has no name")?;
            figures.entry(name.to_owned()).or_default().push(number.parse()?);
        }
        Ok(Figures(figures))
    }
}

impl Figures {
    fn all(&self, name: &str) -> Result<impl Iterator<Item = f64> + use<'_>> {
        let numbers = self.0.get(name).ok_or_else(|| format!("the trial printed no {name:?}"))?;
        Ok(numbers.iter().copied())
    }

    /// Returns the sum of the figures that have this name.
    pub fn get(&self, name: &str) -> Result<f64> {
        Ok(self.all(name)?.sum())
    }

    pub fn get_each(&self, names: &[&str]) -> Result<Vec<f64>> {
        names.iter().map(|name| self.get(name)).collect()
    }

    /// Returns the time from the first [`print_start`] to the last [`print_end`].
    pub fn elapsed(&self) -> Result<Duration> {
        let start = self.all("start")?.fold(f64::INFINITY, f64::min);
        let end = self.all("end")?.fold(0.0, f64::max);
        Ok(Duration::try_from_secs_f64(end - start)?)
    }
}

/// Reads a clock that all of a trial's processes share.
pub fn now() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().expect("Linux has a monotonic clock").into()
}

/// A spout calls this when it is activated.
pub fn print_start() {
    println!("start {}", now().as_secs_f64());
}

/// A last bolt calls this when it is told that its input has ended.
pub fn print_end() {
    println!("end {}", now().as_secs_f64());
}

/// Measures the CPU time that some processes use.
pub struct CpuMeter {
    processes: Vec<Pid>,
    start: Duration,
    used_at_start: Duration,
}

impl CpuMeter {
    /// Starts to measure this process and `others`.
    pub fn start(others: impl IntoIterator<Item = u32>) -> Result<Self> {
        let mut processes = vec![Pid::this()];
        processes.extend(others.into_iter().map(|pid| Pid::from_raw(pid.cast_signed())));
        Ok(Self { used_at_start: cpu_time(&processes)?, start: now(), processes })
    }

    /// Prints the use since the start, as a percentage of one core.
    pub fn print(&self) -> Result {
        let used = cpu_time(&self.processes)? - self.used_at_start;
        println!("CPU {}", used.div_duration_f64(now() - self.start) * 100.0);
        Ok(())
    }
}

fn cpu_time(processes: &[Pid]) -> Result<Duration> {
    processes.iter().map(|&pid| Ok(Duration::from(clock_getcpuclockid(pid)?.now()?))).sum()
}

/// Prints the peak resident memory of the largest worker that has ended, in MiB.
pub fn print_peak_memory() -> Result {
    println!("peak {}", getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 / 1024.0);
    Ok(())
}
