//! The rows as Markdown tables.

use eyewall_peers::{Figure, Row};

use crate::headlines::Headline;

pub fn of_headlines(headlines: &[Headline]) -> String {
    let mut table = header(&["Workload", "Eyewall", "Peer", "Theirs", "Eyewall is"]);
    for &Headline { workload, peer, row } in headlines {
        let lead = format!("{:.1} × as fast", row.lead());
        table += &line(&[workload, &row.ours, peer, &row.theirs, &lead]);
    }
    table
}

pub fn of_comparisons(rows: &[Row]) -> String {
    let mut table =
        header(&["Workload", "Against", "Cores", "Eyewall", "Theirs", "Ratio (95% interval)"]);
    let mut previous: Option<&Row> = None;
    for row in rows.iter().filter(|row| !row.is_budget()) {
        // A workload or a peer is named only in the first of its rows.
        let same_workload = previous.is_some_and(|previous| previous.workload == row.workload);
        let same_peer = previous.is_some_and(|previous| previous.name() == row.name());
        let peer_wins = row.lead() < 1.0 && !is_against_ourselves(row);
        let theirs = if peer_wins { format!("**{}**", row.theirs) } else { row.theirs.clone() };
        table += &line(&[
            if same_workload { "" } else { &row.workload },
            if same_peer { "" } else { &row.peer },
            &row.cores,
            &row.ours,
            &theirs,
            &ratio(row),
        ]);
        previous = Some(row);
    }
    table
}

/// Lists the figures that have no peer, such as memory.
pub fn of_amounts(rows: &[Row]) -> String {
    let mut table = header(&["Workload", "Median", "Range"]);
    for row in rows.iter().filter(|row| row.is_budget()) {
        table += &line(&[&row.workload, &row.ours, &row.our_range]);
    }
    table
}

fn is_against_ourselves(row: &Row) -> bool {
    row.peer.starts_with("our")
}

fn ratio(row: &Row) -> String {
    match row.interval.as_str() {
        "-" => Figure(row.ratio).to_string(),
        interval => format!("{} ({interval})", Figure(row.ratio)),
    }
}

fn header(titles: &[&str]) -> String {
    line(titles) + &line(&vec!["---"; titles.len()])
}

fn line(cells: &[&str]) -> String {
    let escape = |cell: &&str| cell.replace('&', "&amp;").replace('<', "&lt;").replace('|', "\\|");
    format!("| {} |\n", Vec::from_iter(cells.iter().map(escape)).join(" | "))
}
