//! The manual has every configuration key that the runtime has, and uses no others.

use std::collections::BTreeSet;

use eyewall_runtime::Config;

use crate::page::Page;

/// The list is private to the runtime, so it is read from the source: `NAME = "key",`.
fn keys() -> BTreeSet<&'static str> {
    let source = include_str!("../../../runtime/src/config/keys.rs").lines();
    source.filter_map(|line| line.split_once(" = \"")?.1.strip_suffix("\",")).collect()
}

#[test]
fn the_reference_has_a_row_for_each_key_and_no_other() {
    let rows = include_str!("../../../docs/configuration.md").lines();
    let listed = rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0));
    assert_eq!(listed.collect::<BTreeSet<_>>(), keys());
}

#[test]
fn the_page_for_storm_users_names_each_key() {
    let named: BTreeSet<_> = include_str!("../../../docs/storm.md").split('`').collect();
    assert_eq!(keys().difference(&named).next(), None);
}

#[test]
fn other_pages_name_only_keys_that_exist() {
    let mut keys = keys();
    // The runtime does not read this key, but sends it to the child of a shell component.
    keys.insert("topology.name");
    // That page also names the keys of Storm that Eyewall ignores.
    for page in Page::all().iter().filter(|page| page.path != "docs/storm.md") {
        let code = page
            .code_spans()
            .chain(["sh", "yaml", "rust"].into_iter().flat_map(|language| page.code(language)));
        let words = code.flat_map(|code| code.split([' ', '\n', ':', '=', '"', '\'']));
        for word in words.filter(|word| looks_like_a_key(word)) {
            assert!(keys.contains(word), "{} names {word}", page.path);
        }
    }
}

fn looks_like_a_key(word: &str) -> bool {
    let Some(("topology" | "supervisor", rest)) = word.split_once('.') else { return false };
    let is_file = ["yaml", "rs"].contains(&rest);
    !rest.is_empty() && !is_file && rest.chars().all(|c| c.is_ascii_lowercase() || c == '.')
}

#[test]
fn every_yaml_example_loads() {
    for page in Page::all() {
        for yaml in page.code("yaml") {
            if let Err(error) = Config::from_yaml(yaml) {
                panic!("{}: {error}", page.path);
            }
        }
    }
}
