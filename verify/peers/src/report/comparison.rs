//! The rounds that one comparison has had so far, and the rows that they make.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use eyewall_peers::{Figure, Row, Target, row_name};

use super::{
    distance::Placement,
    pairs::{Group, Measurement},
    rounds::{self, Side},
    statistics::Sample,
};

/// What each pass adds to a comparison's time, for each of its rows.
const TIME_IN_A_PASS: Duration = Duration::from_millis(100);
/// A comparison whose round is longer than that gets the time for one round, up to this limit.
const LONGEST_ROUND_IN_A_PASS: Duration = Duration::from_millis(500);
/// A comparison may stop early once it has had rounds in this many passes, and the top of each of
/// its intervals is at most `PRECISE` times the bottom. Its time then goes to noisier comparisons.
const FEWEST_PASSES: u32 = 8;
const PRECISE: f64 = 1.08;

/// What one row is about.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub workload: &'a str,
    pub unit: &'a str,
    pub target: Target,
}

/// What our figure is divided by.
pub enum Against {
    /// The figure of the best of these sides, which are ways to run one peer.
    Sides(Range<usize>),
    Amount(f64),
}

/// How to make the rows of one name from a comparison's runs.
pub struct RowPlan {
    workload: String,
    unit: String,
    target: Target,
    peer: String,
    against: Against,
    /// Which of a run's figures the rows show.
    figure: usize,
}

pub struct Comparison {
    plans: Vec<RowPlan>,
    /// The runs of each side, in the order of the rounds. The first side is ours.
    runs: Vec<Vec<Measurement>>,
    allowed: Duration,
    spent: Duration,
    /// The number of passes in which it had a round.
    passes: u32,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Measuring,
    Precise,
    Failed,
}

impl Comparison {
    pub fn new(plans: Vec<RowPlan>, sides: usize) -> Self {
        Self {
            plans,
            runs: vec![Vec::new(); sides],
            allowed: Duration::ZERO,
            spent: Duration::ZERO,
            passes: 0,
            state: State::Measuring,
        }
    }

    pub fn row_names(&self) -> impl Iterator<Item = String> {
        self.plans.iter().map(RowPlan::name)
    }

    /// Every comparison gets one round, even after the deadline.
    pub fn needs_rounds(&self, deadline: Instant) -> bool {
        self.state == State::Measuring && (self.passes == 0 || Instant::now() < deadline)
    }

    pub fn has_failed(&self) -> bool {
        self.state == State::Failed
    }

    /// Uses this pass's share of the time. A comparison whose rounds are very long skips some passes.
    pub fn add_rounds(&mut self, sides: &mut [Side], verbose: bool) {
        let mean_round = self.spent.checked_div(self.runs[0].len() as u32).unwrap_or_default();
        let for_the_rows = TIME_IN_A_PASS * self.plans.len() as u32;
        self.allowed += for_the_rows.max(mean_round.min(LONGEST_ROUND_IN_A_PASS));
        if self.spent >= self.allowed {
            return;
        }
        while self.spent < self.allowed {
            let start = Instant::now();
            match rounds::run(sides, self.runs[0].len(), verbose) {
                Ok(round) => self.record(round),
                Err(error) => {
                    eprintln!("error: {error}");
                    self.state = State::Failed;
                    return;
                }
            }
            self.spent += start.elapsed();
        }
        self.passes += 1;
        if self.passes >= FEWEST_PASSES && self.plans.iter().all(|plan| plan.is_precise(&self.runs))
        {
            self.state = State::Precise;
        }
    }

    /// Returns no rows if a side has failed, because its earlier figures are then in doubt.
    pub fn rows(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        if self.has_failed() {
            return rows;
        }
        for plan in &self.plans {
            for group in plan.groups(&self.runs) {
                rows.push(plan.row(&group, &self.runs));
            }
        }
        rows
    }

    fn record(&mut self, round: Vec<Measurement>) {
        for (runs, measurement) in self.runs.iter_mut().zip(round) {
            runs.push(measurement);
        }
    }
}

impl RowPlan {
    pub fn new(subject: Subject, peer: &str, against: Against, figure: usize) -> Self {
        Self {
            workload: subject.workload.to_owned(),
            unit: subject.unit.to_owned(),
            target: subject.target,
            peer: peer.to_owned(),
            against,
            figure,
        }
    }

    pub fn name(&self) -> String {
        row_name(&self.workload, &self.peer)
    }

    /// Returns a group for each placement that has enough pairs, or one of all pairs if none has.
    fn groups(&self, runs: &[Vec<Measurement>]) -> Vec<Group> {
        let ours = &runs[0];
        let ways = match &self.against {
            Against::Sides(ways) => &runs[ways.clone()],
            Against::Amount(amount) => return vec![Group::against_amount(ours, *amount)],
        };
        let whole = ways.iter().map(|theirs| Group::of_all(ours, theirs, self.figure));
        let whole = Vec::from_iter(whole);
        let mut groups = Vec::new();
        for placement in [Placement::Near, Placement::Far] {
            // A placement counts only if every way was measured at it, or the best might be missing.
            let placed: Option<Vec<Group>> = whole.iter().map(|way| way.at(placement)).collect();
            groups.extend(placed.and_then(|ways| self.best_way(ways)));
        }
        if groups.is_empty() {
            groups.extend(self.best_way(whole));
        }
        groups
    }

    /// Returns the way in which the peer does best beside us.
    fn best_way(&self, ways: Vec<Group>) -> Option<Group> {
        let our_lead = |group: &Group| {
            let ratio = group.ratios().median();
            if self.unit.ends_with("/s") { ratio } else { ratio.recip() }
        };
        ways.into_iter().min_by(|a, b| our_lead(a).total_cmp(&our_lead(b)))
    }

    fn is_precise(&self, runs: &[Vec<Measurement>]) -> bool {
        self.groups(runs).iter().all(|group| {
            group.ratios().confidence_interval().is_some_and(|(low, high)| high <= low * PRECISE)
        })
    }

    fn row(&self, group: &Group, runs: &[Vec<Measurement>]) -> Row {
        let Self { unit, target, .. } = self;
        let ours = Sample::new(group.pairs.iter().map(|pair| pair.ours));
        let theirs = Sample::new(group.pairs.iter().map(|pair| pair.theirs));
        let distances = Sample::new(group.pairs.iter().flat_map(|pair| pair.distances));
        let ratios = group.ratios();
        let span = |(low, high)| format!("{} to {}", Figure(low), Figure(high));
        Row {
            workload: self.workload.clone(),
            ours: format!("{} {unit}", Figure(ours.median())),
            peer: self.peer.clone(),
            theirs: format!("{} {unit}", Figure(theirs.median())),
            ratio: ratios.median(),
            target: *target,
            missed: target.is_missed_by(ratios.median()),
            our_range: span(ours.range()),
            their_range: span(theirs.range()),
            interval: ratios.confidence_interval().map_or("-".to_owned(), span),
            pairs: format!("{} of {}", group.pairs.len(), runs[0].len()),
            cores: group.placement.map_or("any", Placement::name).to_owned(),
            distance: format!("{} ns", Figure(distances.median())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the row of ten rounds, in which we score 60 and the peer's two ways 20 and 30.
    fn row_in(unit: &str) -> Row {
        let subject = Subject { workload: "work", unit, target: Target::AtLeast(2.5) };
        let plan = RowPlan::new(subject, "peer", Against::Sides(1..3), 0);
        let mut comparison = Comparison::new(vec![plan], 3);
        let run = |figure| Measurement { figures: vec![figure], distances: [80.0; 2] };
        for _ in 0..10 {
            comparison.record(vec![run(60.0), run(20.0), run(30.0)]);
        }
        let [row] = comparison.rows().try_into().unwrap();
        row
    }

    #[test]
    fn the_peer_with_the_highest_rate_counts() {
        let row = row_in("M/s");
        assert_eq!((row.ratio, row.missed), (2.0, true));
    }

    #[test]
    fn the_peer_with_the_shortest_time_counts() {
        assert_eq!(row_in("ns").ratio, 3.0);
    }
}
