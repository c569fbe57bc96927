//! The manual describes every metric whose name the runtime's tests pin.

use std::collections::BTreeSet;

use crate::page::Page;

#[test]
fn the_table_of_metrics_has_each_pinned_name() {
    let page = Page::read("docs/monitoring.md");
    let cells = page.section("Metrics").filter_map(|row| row.split('|').nth(1));
    let listed: BTreeSet<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    for line in include_str!("../../../runtime/tests/ops/metric-names.txt").lines() {
        let (name, _) = line.strip_prefix("eyewall_").unwrap().split_once(' ').unwrap();
        assert!(listed.contains(name), "{name} is not listed");
    }
}
