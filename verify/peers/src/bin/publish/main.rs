//! Turns the benchmark's output, on standard input, into the table and the chart of
//! `docs/performance.md`.

mod chart;
mod table;

use std::{fs, io, path::Path, process::ExitCode};

use eyewall_peers::Row;

/// The table lies between two of these lines.
const MARK: &str = "<!-- figures -->\n";

fn main() -> ExitCode {
    match publish() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn publish() -> Result<(), Box<dyn std::error::Error>> {
    let output = io::read_to_string(io::stdin())?;
    let rows = Row::parse_all(&output).map_err(|error| format!("standard input: {error}"))?;
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let page = fs::read_to_string(docs.join("performance.md"))?;
    let [before, _, after] = page.split(MARK).collect::<Vec<_>>()[..] else {
        return Err(format!("docs/performance.md must have {MARK:?} twice").into());
    };
    fs::write(docs.join("performance.md"), [before, &table::write(&rows), after].join(MARK))?;
    fs::write(docs.join("performance.svg"), chart::draw(&rows))?;
    Ok(())
}
