//! The Rust code of every page is compiled as a doctest.

use std::fs;

use crate::page::{CRATES, Page, workspace};

/// Its code needs the `kafka` feature, so it repeats a doctest of the runtime.
const KAFKA_PAGE: &str = "docs/between-topologies.md";

fn source(path: &str) -> String {
    fs::read_to_string(workspace().join(path)).unwrap()
}

#[test]
fn every_page_with_rust_code_is_a_doctest() {
    let list = source("verify/src/lib.rs");
    for page in Page::manual().into_iter().chain([Page::read("README.md")]) {
        if page.code("rust").next().is_some() && page.path != KAFKA_PAGE {
            let inclusion = format!("include_str!(\"../../{}\")", page.path);
            assert!(list.contains(&inclusion), "verify/src/lib.rs lacks {inclusion}");
        }
    }
    for name in CRATES {
        let root = source(&format!("{name}/src/lib.rs"));
        assert!(root.contains("include_str!(\"../README.md\")"), "{name} lacks its README");
    }
}

#[test]
fn the_kafka_page_repeats_the_modules_doctest() {
    let module = source("runtime/src/kafka/mod.rs");
    let documentation = module.replace("//! ", "").replace("//!", "");
    for code in Page::read(KAFKA_PAGE).code("rust") {
        assert!(documentation.contains(code), "the module's documentation lacks:\n{code}");
    }
}
