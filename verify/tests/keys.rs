//! The manual has every configuration key that the runtime has.

use std::collections::BTreeSet;

/// The list is private to the runtime, so it is read from the source: `NAME = "key",`.
fn keys() -> BTreeSet<&'static str> {
    let source = include_str!("../../runtime/src/config/keys.rs").lines();
    source.filter_map(|line| line.split_once(" = \"")?.1.strip_suffix("\",")).collect()
}

#[test]
fn the_reference_has_a_row_for_each_key_and_no_other() {
    let rows = include_str!("../../docs/configuration.md").lines();
    let listed = rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0));
    assert_eq!(listed.collect::<BTreeSet<_>>(), keys());
}

#[test]
fn the_page_for_storm_users_names_each_key() {
    let named: BTreeSet<_> = include_str!("../../docs/storm.md").split('`').collect();
    assert_eq!(keys().difference(&named).next(), None);
}
