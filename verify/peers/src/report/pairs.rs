//! Matches our runs with a peer's, and sorts the pairs by where the cores were.

use super::{
    distance::Placement,
    statistics::{FEWEST_FOR_AN_INTERVAL, Sample},
};

/// A placement makes a row only if it held in at least one round in this many.
const RAREST_PLACEMENT: usize = 4;
/// A placement lasts for seconds, so a few pairs may all come from one moment. One that held in less
/// than half of the rounds therefore needs this many pairs.
const FEWEST_IN_A_MINORITY: usize = 12;

/// One run of one side.
#[derive(Clone, Debug)]
pub struct Measurement {
    pub figures: Vec<f64>,
    /// The distance between the cores just before the run and just after it.
    pub distances: [f64; 2],
}

/// Our figure and the peer's from the same round.
#[derive(Clone, Copy)]
pub struct Pair {
    pub ours: f64,
    pub theirs: f64,
    /// The distances between the cores around both runs.
    pub distances: [f64; 4],
}

/// The pairs that make one row. There is at least one.
pub struct Group {
    /// `None` if the group holds every pair, wherever the cores were.
    pub placement: Option<Placement>,
    pub pairs: Vec<Pair>,
}

impl Pair {
    fn new(ours: &Measurement, theirs: &Measurement, figure: usize) -> Self {
        let [first, second] = ours.distances;
        let [third, fourth] = theirs.distances;
        Self {
            ours: ours.figures[figure],
            theirs: theirs.figures[figure],
            distances: [first, second, third, fourth],
        }
    }
}

impl Group {
    pub fn of_all(ours: &[Measurement], theirs: &[Measurement], figure: usize) -> Self {
        let pairs = ours.iter().zip(theirs).map(|(ours, theirs)| Pair::new(ours, theirs, figure));
        Self { placement: None, pairs: pairs.collect() }
    }

    pub fn against_amount(ours: &[Measurement], amount: f64) -> Self {
        let pairs = ours.iter().map(|run| Pair { theirs: amount, ..Pair::new(run, run, 0) });
        Self { placement: None, pairs: pairs.collect() }
    }

    /// Returns the pairs during which the cores stayed at `placement`, if there are enough of them.
    pub fn at(&self, placement: Placement) -> Option<Self> {
        let mut pairs = self.pairs.clone();
        pairs.retain(|pair| pair.distances.map(Placement::at) == [placement; 4]);
        let rounds = self.pairs.len();
        let fewest = if pairs.len() * 2 >= rounds {
            FEWEST_FOR_AN_INTERVAL
        } else {
            FEWEST_IN_A_MINORITY.max(rounds.div_ceil(RAREST_PLACEMENT))
        };
        (pairs.len() >= fewest).then_some(Self { placement: Some(placement), pairs })
    }

    /// Returns our figure over the peer's, for each pair.
    pub fn ratios(&self) -> Sample {
        Sample::new(self.pairs.iter().map(|pair| pair.ours / pair.theirs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEAR: f64 = 80.0;
    const FAR: f64 = 500.0;

    fn runs(count: usize, figure: f64, distances: [f64; 2]) -> Vec<Measurement> {
        vec![Measurement { figures: vec![figure], distances }; count]
    }

    #[test]
    fn placements_are_reported_apart_and_changed_pairs_are_dropped() {
        let ours =
            [runs(12, 200.0, [NEAR; 2]), runs(13, 50.0, [FAR; 2]), runs(9, 200.0, [NEAR; 2])];
        let theirs =
            [runs(12, 100.0, [NEAR; 2]), runs(13, 100.0, [FAR; 2]), runs(9, 1.0, [NEAR, FAR])];
        let all = Group::of_all(&ours.concat(), &theirs.concat(), 0);

        let near = all.at(Placement::Near).unwrap();
        let far = all.at(Placement::Far).unwrap();

        assert_eq!((near.pairs.len(), near.ratios().median()), (12, 2.0));
        assert_eq!((far.pairs.len(), far.ratios().median()), (13, 0.5));
    }

    #[test]
    fn a_placement_with_too_few_pairs_makes_no_row() {
        let side = runs(FEWEST_FOR_AN_INTERVAL - 1, 1.0, [FAR; 2]);
        assert!(Group::of_all(&side, &side, 0).at(Placement::Far).is_none());
    }

    #[test]
    fn a_rare_placement_makes_no_row() {
        let side = [runs(80, 1.0, [NEAR; 2]), runs(20, 1.0, [FAR; 2])].concat();
        assert!(Group::of_all(&side, &side, 0).at(Placement::Far).is_none());
    }
}
