//! One run in a process of its own, so that its memory, its cores and its CPU time are its own.

use std::{
    collections::BTreeMap,
    fmt::Display,
    process::{Command, Stdio},
    time::Duration,
};

use eyewall_runtime::Config;
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};

use crate::Result;

/// A name and settings, which are also the topology's configuration.
#[derive(Clone)]
pub struct Trial {
    arguments: Vec<String>,
}

/// What a trial's processes printed, as lines of a name and a number. Equal names add up.
pub struct Figures(BTreeMap<String, f64>);

impl Trial {
    pub fn new(name: &str) -> Self {
        Self { arguments: vec![name.to_owned()] }
    }

    pub fn parse(arguments: &[String]) -> Result<Self> {
        arguments.first().ok_or("which trial?")?;
        Ok(Self { arguments: arguments.to_vec() })
    }

    pub fn with(&self, key: &str, value: impl Display) -> Self {
        Self { arguments: [&self.arguments[..], &[format!("{key}={value}")]].concat() }
    }

    pub fn name(&self) -> &str {
        &self.arguments[0]
    }

    pub fn config(&self) -> Result<Config> {
        Ok(self.arguments[1..]
            .iter()
            .try_fold(Config::new(), |config, setting| config.assign(setting))?)
    }

    /// A numeric setting, or 0.
    pub fn number(&self, key: &str) -> Result<u64> {
        Ok(self.config()?.get(key)?.unwrap_or(0))
    }

    pub fn run(&self) -> Result<Figures> {
        let mut command = Command::new(std::env::current_exe()?);
        let output = command
            .args(["child", "runtime"])
            .args(&self.arguments)
            .stderr(Stdio::inherit())
            .output()?;
        if !output.status.success() {
            return Err(format!("{:?} ended with {}", self.arguments, output.status).into());
        }
        let mut figures = BTreeMap::new();
        for line in String::from_utf8(output.stdout)?.lines() {
            let (name, number) = line.split_once(' ').ok_or("a figure has no name")?;
            *figures.entry(name.to_owned()).or_default() += number.parse::<f64>()?;
        }
        Ok(Figures(figures))
    }
}

impl Figures {
    pub fn get(&self, name: &str) -> Result<f64> {
        Ok(*self.0.get(name).ok_or_else(|| format!("the trial printed no {name:?}"))?)
    }
}

/// Runs of one trial that several rows take their figures from.
pub struct Series {
    trial: Trial,
    runs: Vec<Figures>,
}

impl Series {
    pub fn new(trial: Trial) -> Self {
        Self { trial, runs: Vec::new() }
    }

    /// Gives one figure of each run in turn, and makes the runs that are missing.
    pub fn figures(&mut self, name: &str) -> impl FnMut() -> Result<f64> {
        let mut round = 0;
        move || {
            if round == self.runs.len() {
                self.runs.push(self.trial.run()?);
            }
            round += 1;
            self.runs[round - 1].get(name)
        }
    }
}

/// The CPU time that this process has used.
pub fn cpu_time() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok(Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64))
}

/// Prints the peak resident memory of the largest worker that has ended, in MiB.
pub fn print_peak_memory() -> Result {
    println!("peak {}", getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 / 1024.0);
    Ok(())
}
