//! The benchmark's output format, which `eyewall-peers` writes and `agree` and `publish` read, and the
//! text that its programs count words in.

mod zipf;

use std::fmt;

pub use zipf::generate_text;

/// The first line of the output.
pub const HEADER: &str = "workload\tours\tpeer\ttheirs\tratio\ttarget\tverdict\tour range\t\
                          their range\tinterval\tpairs\tcores\tdistance";

/// The name in the `peer` column of a row that is held against a stated amount.
pub const BUDGET: &str = "the budget";

/// One comparison at one placement of the cores: a line of tab-separated columns.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub workload: String,
    /// Our median, with its unit.
    pub ours: String,
    pub peer: String,
    /// The peer's median, with its unit.
    pub theirs: String,
    /// The median of the pairs' ratios, ours over theirs.
    pub ratio: f64,
    pub target: Target,
    pub missed: bool,
    pub our_range: String,
    pub their_range: String,
    /// The 95% confidence interval of `ratio`, or `-` if there are too few pairs for one.
    pub interval: String,
    /// How many of the rounds count in this row, such as `14 of 20`.
    pub pairs: String,
    /// `near`, `far`, or `any` for a row that takes no account of the placement.
    pub cores: String,
    /// The median round trip of a cache line between the cores, with its unit.
    pub distance: String,
}

/// What our figure, divided by the peer's, should be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// The row is for information.
    None,
}

impl Target {
    pub fn is_missed_by(self, ratio: f64) -> bool {
        // A ratio that is not a number misses either kind of bound.
        match self {
            Self::AtLeast(bound) => ratio.is_nan() || ratio < bound,
            Self::AtMost(bound) => ratio.is_nan() || ratio > bound,
            Self::None => false,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        match text.split_once(' ') {
            Some((">=", bound)) => bound.parse().ok().map(Self::AtLeast),
            Some(("<=", bound)) => bound.parse().ok().map(Self::AtMost),
            _ => (text == "-").then_some(Self::None),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(bound) => write!(f, ">= {bound}"),
            Self::AtMost(bound) => write!(f, "<= {bound}"),
            Self::None => f.write_str("-"),
        }
    }
}

impl Row {
    /// Reads the output of one run, or of several runs that were joined together.
    pub fn parse_all(output: &str) -> Result<Vec<Self>, String> {
        let mut rows = Vec::new();
        for (index, line) in output.trim_start_matches('\u{feff}').lines().enumerate() {
            if line.trim().is_empty() || line == HEADER {
                continue;
            }
            let problem = || format!("line {} is not a row of the benchmark: {line:?}", index + 1);
            rows.push(Self::parse(line).ok_or_else(problem)?);
        }
        if rows.is_empty() {
            return Err("there are no rows".to_owned());
        }
        Ok(rows)
    }

    fn parse(line: &str) -> Option<Self> {
        let mut columns = line.split('\t');
        let mut next = || columns.next().map(str::to_owned);
        let row = Self {
            workload: next()?,
            ours: next()?,
            peer: next()?,
            theirs: next()?,
            ratio: next()?.parse().ok()?,
            target: Target::parse(&next()?)?,
            missed: next()? == "MISSED",
            our_range: next()?,
            their_range: next()?,
            interval: next()?,
            pairs: next()?,
            cores: next()?,
            distance: next()?,
        };
        next().is_none().then_some(row)
    }

    /// The name that `--only` searches. The rows of one comparison share it.
    pub fn name(&self) -> String {
        row_name(&self.workload, &self.peer)
    }

    /// Returns how many times better than the peer we are. For a time or a size, less is better.
    pub fn lead(&self) -> f64 {
        if self.ours.ends_with("/s") { self.ratio } else { self.ratio.recip() }
    }

    pub fn is_budget(&self) -> bool {
        self.peer == BUDGET
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match (self.target, self.missed) {
            (Target::None, _) => "-",
            (_, true) => "MISSED",
            (_, false) => "met",
        };
        let columns: [&str; 13] = [
            &self.workload,
            &self.ours,
            &self.peer,
            &self.theirs,
            &Figure(self.ratio).to_string(),
            &self.target.to_string(),
            verdict,
            &self.our_range,
            &self.their_range,
            &self.interval,
            &self.pairs,
            &self.cores,
            &self.distance,
        ];
        f.write_str(&columns.join("\t"))
    }
}

pub fn row_name(workload: &str, peer: &str) -> String {
    format!("{workload} / {peer}")
}

/// Shows a number with three significant digits, or with all of its whole digits if it has more.
pub struct Figure(pub f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = (2.0 - self.0.abs().log10().floor()).clamp(0.0, 6.0) as usize;
        write!(f, "{:.decimals$}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = "ring\t214 M/s\trtrb\t220 M/s\t0.970\t>= 1\tMISSED\t200 to 243\t\
                        210 to 252\t0.950 to 0.990\t14 of 20\tnear\t95.0 ns";

    #[test]
    fn a_row_is_written_as_it_was_read() {
        let rows = Row::parse_all(&format!("\u{feff}{HEADER}\r\n{LINE}\r\n\r\n")).unwrap();
        assert_eq!(rows.len(), 1);
        assert_eq!(rows[0].to_string(), LINE);
    }

    #[test]
    fn a_row_that_was_cut_short_is_refused_by_its_line_number() {
        let error = Row::parse_all(&format!("{HEADER}\n{}", &LINE[..40])).unwrap_err();
        assert!(error.starts_with("line 2 "), "{error}");
    }

    #[test]
    fn a_higher_rate_and_a_shorter_time_both_lead() {
        let row = |ours: &str| Row { ours: ours.into(), ratio: 4.0, ..Row::parse(LINE).unwrap() };
        assert_eq!([row("8 M/s").lead(), row("8 µs").lead()], [4.0, 0.25]);
    }

    #[test]
    fn figures_keep_three_digits() {
        let shown = [0.002_84, 0.97, 1.0, 35.46, 90_372.4].map(|value| Figure(value).to_string());
        assert_eq!(shown, ["0.00284", "0.970", "1.00", "35.5", "90372"]);
    }
}
