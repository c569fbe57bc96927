//! One round: a run of each side, with the distance between the cores measured around every run.

use super::{distance, pairs::Measurement};
use crate::Result;

/// One side of a comparison.
pub struct Side<'a> {
    /// Names the side in errors and in the log of runs.
    pub name: String,
    pub run: Box<dyn FnMut() -> Result<Vec<f64>> + 'a>,
}

/// Runs every side once, and returns their measurements in the order of `sides`.
///
/// Odd rounds run the sides in reverse. Then neither a drift nor what one run leaves behind favours
/// one side.
pub fn run(sides: &mut [Side], round: usize, verbose: bool) -> Result<Vec<Measurement>> {
    let reversed = round % 2 == 1;
    let mut order = Vec::from_iter(sides);
    if reversed {
        order.reverse();
    }
    let mut measurements = Vec::new();
    let mut before = distance::measure()?;
    for Side { name, run } in order {
        let figures = run().map_err(|error| format!("{name}: {error}"))?;
        let after = distance::measure()?;
        if verbose {
            eprintln!("{name}\t{figures:.2?}\t{before:.0} ns\t{after:.0} ns");
        }
        measurements.push(Measurement { figures, distances: [before, after] });
        before = after;
    }
    if reversed {
        measurements.reverse();
    }
    Ok(measurements)
}
