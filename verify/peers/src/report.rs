//! Interleaved runs, their medians, and the rows that show them.

use std::fmt;

use crate::Result;

/// One run of one side. It checks its own result and returns its figure.
pub type Run<'a> = &'a mut dyn FnMut() -> Result<f64>;

/// What our figure, divided by the peer's, should be.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// The row is for information.
    None,
}

pub struct Report {
    rounds: u32,
    only: Option<String>,
    missed: bool,
}

impl Report {
    pub fn new(rounds: u32, only: Option<String>) -> Self {
        println!("workload\tours\tpeer\ttheirs\tratio\ttarget\tverdict\tour range\ttheir range");
        Self { rounds, only, missed: false }
    }

    pub fn missed(&self) -> bool {
        self.missed
    }

    /// Runs our side and each peer in turn, round after round, and prints a row for each peer.
    pub fn compare(
        &mut self,
        workload: &str,
        unit: &str,
        ours: Run,
        peers: &mut [(&str, Target, Run)],
    ) -> Result {
        if self.only.as_ref().is_some_and(|only| !workload.contains(only)) {
            return Ok(());
        }
        let mut our_runs = Vec::new();
        let mut their_runs = vec![Vec::new(); peers.len()];
        for _ in 0..self.rounds {
            our_runs.push(ours().map_err(|error| format!("{workload}: {error}"))?);
            for ((name, _, run), runs) in peers.iter_mut().zip(&mut their_runs) {
                runs.push(run().map_err(|error| format!("{workload}, {name}: {error}"))?);
            }
        }
        let ours = Spread::of(our_runs);
        for ((peer, target, _), runs) in peers.iter().zip(their_runs) {
            let theirs = Spread::of(runs);
            let ratio = ours.median / theirs.median;
            let (target, met) = match *target {
                Target::AtLeast(bound) => (format!(">= {bound}"), Some(ratio >= bound)),
                Target::AtMost(bound) => (format!("<= {bound}"), Some(ratio <= bound)),
                Target::None => ("-".to_owned(), None),
            };
            self.missed |= met == Some(false);
            let verdict = met.map_or("-", |met| if met { "met" } else { "MISSED" });
            let decimals = if ratio < 0.1 { 4 } else { 2 };
            println!(
                "{workload}\t{} {unit}\t{peer}\t{} {unit}\t{ratio:.decimals$}\t{target}\t{verdict}\t{ours}\t{theirs}",
                Figure(ours.median),
                Figure(theirs.median),
            );
        }
        Ok(())
    }
}

struct Spread {
    least: f64,
    median: f64,
    most: f64,
}

impl Spread {
    fn of(mut runs: Vec<f64>) -> Self {
        runs.sort_by(f64::total_cmp);
        let median = (runs[(runs.len() - 1) / 2] + runs[runs.len() / 2]) / 2.0;
        Self { least: runs[0], median, most: runs[runs.len() - 1] }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", Figure(self.least), Figure(self.most))
    }
}

/// A number with about three significant digits.
struct Figure(f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = [100.0, 10.0].iter().take_while(|&&step| self.0 < step).count();
        write!(f, "{:.decimals$}", self.0)
    }
}
