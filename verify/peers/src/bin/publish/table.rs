//! The rows as a Markdown table.

use eyewall_peers::{Figure, Row, Target};

pub fn write(rows: &[Row]) -> String {
    let mut table = String::from(
        "| Workload | Peer | Cores | Ours | Theirs | Ratio (95% interval) | Target |\n\
         | --- | --- | --- | --- | --- | --- | --- |\n",
    );
    let mut previous: Option<&Row> = None;
    for row in rows {
        // A workload or a peer is named only in the first of its rows.
        let same_workload = previous.is_some_and(|previous| previous.workload == row.workload);
        let same_peer = previous.is_some_and(|previous| previous.name() == row.name());
        let cells = [
            if same_workload { String::new() } else { escape(&row.workload) },
            if same_peer { String::new() } else { escape(&row.peer) },
            escape(&row.cores),
            escape(&row.ours),
            escape(&row.theirs),
            ratio(row),
            target(row),
        ];
        table += &format!("| {} |\n", cells.join(" | "));
        previous = Some(row);
    }
    table
}

fn ratio(row: &Row) -> String {
    match row.interval.as_str() {
        "-" => Figure(row.ratio).to_string(),
        interval => format!("{} ({})", Figure(row.ratio), escape(interval)),
    }
}

fn target(row: &Row) -> String {
    let verdict = if row.missed { ", **missed**" } else { "" };
    match row.target {
        Target::AtLeast(bound) => format!("≥ {bound}{verdict}"),
        Target::AtMost(bound) => format!("≤ {bound}{verdict}"),
        Target::None => "-".to_owned(),
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('|', "\\|")
}
