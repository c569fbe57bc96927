//! The instrument: it runs the sides of each comparison in short paired rounds, and reports the
//! median of the pairs' ratios for each placement of the cores.
//!
//! A run makes many passes over the suites, and each pass adds a few rounds to every comparison. So
//! every row samples the whole run, and a slow minute of the host does not fall on a few rows alone.

mod comparison;
mod distance;
mod pairs;
mod printer;
mod rounds;
mod statistics;

use std::{
    io::{self, Write},
    time::{Duration, Instant},
};

pub use eyewall_peers::Target;
use eyewall_peers::{BUDGET, row_name};

pub use self::comparison::Subject;
use self::{
    comparison::{Against, Comparison, RowPlan},
    printer::Printer,
    rounds::Side,
};
use crate::{Options, Result};

/// Unless `--seconds` says otherwise, a run takes this long for each row, up to `LONGEST_RUN`.
const TIME_FOR_A_ROW: Duration = Duration::from_secs(4);
const LONGEST_RUN: Duration = Duration::from_secs(330);

/// One run of one side. It checks its own result and returns its figure.
///
/// Keep it to some tens of milliseconds, so that there are many pairs and few are dropped.
pub type Run<'a> = &'a mut dyn FnMut() -> Result<f64>;

/// How a run of the benchmark ended. A later variant is worse than an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Met,
    Missed,
    /// A side failed, so its rows are missing.
    Failed,
}

/// What a suite declares its comparisons to. It must declare the same ones in every pass.
pub struct Report<'a> {
    options: &'a Options,
    /// Which of the `--only` patterns have matched a row.
    matched: Vec<bool>,
    comparisons: Vec<Comparison>,
    /// `None` during the first pass, which only collects the comparisons.
    measuring: Option<Measuring>,
}

struct Measuring {
    deadline: Instant,
    printer: Printer,
}

/// Calls `pass` until every row is precise or the time is up, and prints the rows.
pub fn measure(options: &Options, mut pass: impl FnMut(&mut Report) -> Result) -> Result<Outcome> {
    let matched = vec![false; options.only.len()];
    let mut report = Report { options, matched, comparisons: Vec::new(), measuring: None };
    pass(&mut report)?;
    if let Some(index) = report.matched.iter().position(|&matched| !matched) {
        let pattern = &options.only[index];
        return Err(format!("no row's name contains {pattern:?}; --list shows the names").into());
    }
    let names = Vec::from_iter(report.comparisons.iter().flat_map(Comparison::row_names));
    if options.list {
        writeln!(io::stdout(), "{}", names.join("\n"))?;
        return Ok(Outcome::Met);
    }

    let usual_length = LONGEST_RUN.min(TIME_FOR_A_ROW * names.len() as u32);
    let deadline = Instant::now() + options.seconds.map_or(usual_length, Duration::from_secs);
    report.measuring = Some(Measuring { deadline, printer: Printer::start() });
    while report.comparisons.iter().any(|comparison| comparison.needs_rounds(deadline)) {
        pass(&mut report)?;
    }
    report.finish()
}

impl Report<'_> {
    /// Compares our side with each peer.
    ///
    /// Neighbours in `peers` that have the same name are ways to run one peer, and its row shows
    /// the way that does best. More is better if `unit` ends in `/s`, and otherwise less is.
    pub fn compare(
        &mut self,
        workload: &str,
        unit: &str,
        ours: Run,
        peers: &mut [(&str, Target, Run)],
    ) -> Result {
        let mut sides = vec![single_figure_side(workload, "ours", ours)];
        let mut plans = Vec::new();
        for ways in peers.chunk_by_mut(|a, b| a.0 == b.0) {
            let (peer, target, _) = ways[0];
            if !self.select(workload, peer) {
                continue;
            }
            let first = sides.len();
            for (_, _, run) in ways {
                sides.push(single_figure_side(workload, peer, &mut **run));
            }
            let against = Against::Sides(first..sides.len());
            plans.push(RowPlan::new(Subject { workload, unit, target }, peer, against, 0));
        }
        self.visit(plans, &mut sides)
    }

    /// Compares our side with one peer, where each run yields a figure for each of `subjects`.
    #[cfg_attr(not(feature = "runtime"), allow(dead_code))]
    pub fn compare_figures(
        &mut self,
        subjects: &[Subject],
        ours: impl FnMut() -> Result<Vec<f64>>,
        peer: &str,
        theirs: impl FnMut() -> Result<Vec<f64>>,
    ) -> Result {
        let mut plans = Vec::new();
        for (figure, &subject) in subjects.iter().enumerate() {
            if self.select(subject.workload, peer) {
                plans.push(RowPlan::new(subject, peer, Against::Sides(1..2), figure));
            }
        }
        let workload = subjects.first().ok_or("a comparison needs a subject")?.workload;
        let mut sides = [
            Side { name: row_name(workload, "ours"), run: Box::new(ours) },
            Side { name: row_name(workload, peer), run: Box::new(theirs) },
        ];
        self.visit(plans, &mut sides)
    }

    /// Holds a figure that does not depend on the cores, such as memory, to a stated `amount`.
    #[cfg_attr(not(feature = "runtime"), allow(dead_code))]
    pub fn budget(&mut self, workload: &str, unit: &str, ours: Run, amount: f64) -> Result {
        if !self.select(workload, BUDGET) {
            return Ok(());
        }
        let subject = Subject { workload, unit, target: Target::AtMost(1.0) };
        let plan = RowPlan::new(subject, BUDGET, Against::Amount(amount), 0);
        self.visit(vec![plan], &mut [single_figure_side(workload, "ours", ours)])
    }

    /// Returns whether the row is to be measured.
    fn select(&mut self, workload: &str, peer: &str) -> bool {
        let name = row_name(workload, peer);
        let mut selected = self.options.only.is_empty();
        for (pattern, matched) in self.options.only.iter().zip(&mut self.matched) {
            if name.contains(pattern) {
                selected = true;
                *matched = true;
            }
        }
        selected
    }

    /// Collects the comparison in the first pass, and adds rounds to it in the later ones.
    fn visit(&mut self, plans: Vec<RowPlan>, sides: &mut [Side]) -> Result {
        let Some(name) = plans.first().map(RowPlan::name) else { return Ok(()) };
        let known = self.comparisons.iter().position(|known| known.row_names().any(|n| n == name));
        match (&self.measuring, known) {
            (None, None) => self.comparisons.push(Comparison::new(plans, sides.len())),
            (None, Some(_)) => return Err(format!("two rows are named {name:?}").into()),
            (Some(_), None) => return Err(format!("{name:?} was not in the first pass").into()),
            (Some(Measuring { deadline, printer }), Some(index)) => {
                let comparison = &mut self.comparisons[index];
                if comparison.needs_rounds(*deadline) {
                    printer.begin(name);
                    comparison.add_rounds(sides, self.options.verbose);
                    printer.update(index, comparison.rows());
                }
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Outcome> {
        if let Some(Measuring { printer, .. }) = self.measuring {
            printer.finish()?;
        }
        let outcome = |comparison: &Comparison| {
            if comparison.has_failed() {
                Outcome::Failed
            } else if comparison.rows().iter().any(|row| row.missed) {
                Outcome::Missed
            } else {
                Outcome::Met
            }
        };
        Ok(self.comparisons.iter().map(outcome).max().unwrap_or(Outcome::Met))
    }
}

fn single_figure_side<'a>(workload: &str, name: &str, run: Run<'a>) -> Side<'a> {
    Side { name: row_name(workload, name), run: Box::new(move || Ok(vec![run()?])) }
}
