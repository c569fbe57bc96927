//! Turns the benchmark's output, on standard input, into the tables and the chart of
//! `docs/performance.md`.

mod chart;
mod headlines;
mod table;

use std::{fs, io, path::Path, process::ExitCode};

use eyewall_peers::Row;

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
    let headlines = headlines::choose(&rows)?;
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let page = fs::read_to_string(docs.join("performance.md"))?;
    let page = replace(&page, "headlines", &table::of_headlines(&headlines))?;
    let page = replace(&page, "figures", &table::of_comparisons(&rows))?;
    let page = replace(&page, "amounts", &table::of_amounts(&rows))?;
    fs::write(docs.join("performance.md"), page)?;
    fs::write(docs.join("performance.svg"), chart::draw(&headlines))?;
    Ok(())
}

/// Puts `table` between the page's two comments that have this name.
fn replace(page: &str, name: &str, table: &str) -> Result<String, String> {
    let mark = format!("<!-- {name} -->\n");
    match page.split(&mark).collect::<Vec<_>>()[..] {
        [before, _, after] => Ok([before, table, after].join(&mark)),
        _ => Err(format!("docs/performance.md must have {mark:?} twice")),
    }
}
