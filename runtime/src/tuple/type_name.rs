//! Names a type in a schema, in the same way whichever compiler built the program.
//!
//! `std::any::type_name` is the only source of a type's name, and its format may change between
//! compilers. So only what the type's declaration fixes is kept of it.

const PUNCTUATION: [char; 9] = ['<', '>', '(', ')', '[', ']', ',', ';', '&'];
/// Default type parameters of the standard library, which some compilers print and others omit.
const DEFAULT_PARAMETERS: [&str; 2] = ["Global", "RandomState"];

/// Returns a type's name without module paths, lifetimes and default parameters.
pub(crate) fn short_name<T: ?Sized>() -> String {
    normalize(std::any::type_name::<T>())
}

fn normalize(full_name: &str) -> String {
    let mut name = String::new();
    for piece in full_name.split_inclusive(PUNCTUATION) {
        let path = piece.trim_end_matches(PUNCTUATION);
        let mut punctuation = &piece[path.len()..];
        let path = path.trim();
        let word = path.rsplit("::").next().unwrap_or(path);
        let is_default = DEFAULT_PARAMETERS.contains(&word)
            && ["std::", "alloc::"].iter().any(|library| path.starts_with(library));
        if !is_default && !word.starts_with('\'') {
            name.push_str(word);
        } else if name.ends_with(',') {
            name.pop();
        } else if punctuation == "," {
            punctuation = "";
        }
        name.push_str(punctuation);
    }
    name.replace("<>", "").replace(',', ", ").replace(';', "; ")
}

#[test]
fn every_way_of_printing_a_type_gives_one_name() {
    let spellings = [
        "std::collections::hash::map::HashMap<app::Id, alloc::vec::Vec<[u8; 4]>>",
        "HashMap<other::Id<'_>,Vec<[u8;4], alloc::alloc::Global>, std::hash::RandomState>",
    ];
    assert_eq!(spellings.map(normalize), ["HashMap<Id, Vec<[u8; 4]>>"; 2]);
    assert_eq!(short_name::<std::borrow::Cow<'static, str>>(), "Cow<str>");
    assert_eq!(normalize("app::Scope<app::Global>"), "Scope<Global>");
}
