//! Signatures and re-exports stay. `cargo-semver-checks` compares neither, so this complements it.

use std::collections::BTreeMap;

use public_api::{PublicItem, tokens::Token};

use crate::rig::Version;

/// The item's declaration without module paths, which can be private and are free to change.
fn declaration(item: &PublicItem) -> String {
    let mut tokens = item.tokens().peekable();
    let mut text = String::new();
    while let Some(token) = tokens.next() {
        let is_lowercase = token.text().starts_with(char::is_lowercase);
        let is_module = is_lowercase && tokens.next_if(|next| next.text() == "::").is_some();
        if !is_module && !matches!(token, Token::Annotation(_)) {
            text += token.text();
        }
    }
    // A function may become `const`, and a tuple struct's private fields, shown as `_`, may change.
    let text = text.trim().replace("const fn", "fn");
    match text.split_once("(_") {
        Some((name, _)) if name.starts_with("pub struct") => name.to_owned(),
        _ => text,
    }
}

/// How often each declaration occurs, since types in different modules can share a name.
fn declarations(version: Version, crate_name: &str) -> BTreeMap<String, usize> {
    let json = version.file(&format!("{crate_name}.json"));
    let api = public_api::Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .omit_auto_trait_impls(true)
        .build()
        .unwrap();
    let mut counts = BTreeMap::new();
    for item in api.items() {
        *counts.entry(declaration(item)).or_default() += 1;
    }
    counts
}

/// A sealed trait's declaration shows its private supertrait, which no user can name.
fn with_todays_private_names(declaration: &str) -> String {
    declaration.replace("pub trait Source: Wakeful", "pub trait Source: Selectable")
}

#[test]
fn every_released_declaration_is_unchanged() {
    let mut missing = Vec::new();
    for crate_name in ["ring", "shm", "net", "runtime"] {
        let released = declarations(Version::Released, crate_name);
        let today = declarations(Version::Today, crate_name);
        assert!(released.len() > 100, "the API of {crate_name} was not read");
        for (declaration, &count) in &released {
            // The methods of a type may be spread over any number of blocks.
            let is_inherent_impl =
                declaration.starts_with("impl") && !declaration.contains(" for ");
            let needed = if is_inherent_impl { 1 } else { count };
            if today.get(&with_todays_private_names(declaration)) < Some(&needed) {
                missing.push(format!("{crate_name}: {declaration}"));
            }
        }
    }
    assert!(missing.is_empty(), "these are gone or changed:\n{}", missing.join("\n"));
}
