//! Turns the benchmark's output, on standard input, into the table and the chart of
//! `docs/performance.md`.

mod chart;
mod row;

use std::{fs, io, path::Path};

use crate::row::Row;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The table lies between two of these.
const MARK: &str = "<!-- figures -->\n";

fn main() -> Result {
    let output = io::read_to_string(io::stdin())?;
    let rows = Row::parse_all(&output)?;
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let page = fs::read_to_string(docs.join("performance.md"))?;
    let [before, _, after] = page.split(MARK).collect::<Vec<_>>()[..] else {
        return Err(format!("docs/performance.md must have {MARK:?} twice").into());
    };
    fs::write(docs.join("performance.md"), [before, &table(&rows), after].join(MARK))?;
    Ok(fs::write(docs.join("performance.svg"), chart::draw(&rows))?)
}

fn table(rows: &[Row]) -> String {
    let mut table = "| Workload | Ours | Peer | Theirs | Ratio | Target |\n".to_owned();
    table += "| --- | --- | --- | --- | --- | --- |\n";
    let mut last = "";
    for row in rows {
        let figure = |median, range| format!("{median} ({range})");
        let repeated = std::mem::replace(&mut last, row.workload) == row.workload;
        let (workload, ours) = match repeated {
            true => ("", String::new()),
            false => (row.workload, figure(row.ours, row.our_range)),
        };
        let cells = [
            workload,
            &ours,
            row.peer,
            &if row.is_budget() { row.theirs.into() } else { figure(row.theirs, row.their_range) },
            &row.ratio.to_string(),
            &format!("{}{}", row.target, if row.missed { ", **missed**" } else { "" }),
        ];
        let cells = cells.map(|cell| cell.replace('|', "\\|").replace('<', "&lt;"));
        table += &format!("| {} |\n", cells.join(" | ").replace("&lt;=", "≤").replace(">=", "≥"));
    }
    table
}
