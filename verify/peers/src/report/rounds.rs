//! One round: a run of each side, with the distance between the cores measured around every run.

use std::hint::black_box;

use super::{distance, pairs::Measurement};
use crate::Result;

/// This many frames of `run_at_depth` span at least a page.
const DEPTHS: usize = 64;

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
    // The factor is odd, so that the rounds step through all the depths in a scattered order.
    let depth = round * 27 % DEPTHS;
    let mut measurements = Vec::new();
    let mut before = distance::measure()?;
    for Side { name, run } in order {
        let figures = run_at_depth(depth, run).map_err(|error| format!("{name}: {error}"))?;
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

/// Calls `run` from `depth` frames further down the stack.
///
/// A tight loop can be much slower if its stack variables share the low bits of their addresses with
/// its data. The kernel places the stack anew for each process, so a fixed depth would give a whole
/// run the same good or bad luck.
#[inline(never)]
fn run_at_depth<T>(depth: usize, run: &mut dyn FnMut() -> T) -> T {
    let padding = [0_u8; 64];
    black_box(&padding);
    let result = if depth == 0 { run() } else { run_at_depth(depth - 1, run) };
    // The second use keeps this frame alive during the call.
    black_box(&padding);
    result
}
