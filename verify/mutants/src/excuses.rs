//! The mutants that may survive, each with its reason.

use std::{collections::HashSet, fs, path::Path};

use crate::{Result, source::Mutant};

const FILE: &str = "verify/mutants/excuses.txt";

#[derive(Debug)]
pub struct Excuses(HashSet<String>);

impl Excuses {
    /// Fails on an excuse that gives no reason, or names none of `mutants`.
    pub fn read(root: &Path, mutants: &[Mutant]) -> Result<Self> {
        let exists = |name: &str| mutants.iter().any(|mutant| mutant.name == name);
        fs::read_to_string(root.join(FILE))
            .map_err(|error| error.to_string())
            .and_then(|text| Self::parse(&text, exists))
            .map_err(|error| format!("{FILE}: {error}").into())
    }

    fn parse(text: &str, exists: impl Fn(&str) -> bool) -> Result<Self, String> {
        let is_reason = |line: &&str| line.starts_with(char::is_whitespace);
        let lines = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
        let (mut lines, mut names) = (lines.peekable(), HashSet::new());
        while let Some(name) = lines.next() {
            if !exists(name) {
                return Err(format!("a stale excuse: no mutant is called {name:?}"));
            }
            if std::iter::from_fn(|| lines.next_if(is_reason)).count() == 0 {
                return Err(format!("{name:?} has no reason below it"));
            }
            names.insert(name.to_owned());
        }
        Ok(Self(names))
    }

    pub fn covers(&self, mutant: &Mutant) -> bool {
        self.0.contains(&mutant.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excuse_needs_a_mutant_and_a_reason() {
        let parse = |text| Excuses::parse(text, |name| ["a", "b"].contains(&name));
        assert_eq!(parse("# c\na\n  one\n  two\n\nb\n  three").unwrap().0.len(), 2);
        assert!(parse("c\n  gone").unwrap_err().contains("stale"));
        assert!(parse("a\nb\n  only b").unwrap_err().contains("no reason"));
    }

    #[test]
    fn every_excuse_on_file_names_a_mutant() {
        Excuses::read(crate::root(), &crate::source::mutants(crate::root()).unwrap()).unwrap();
    }
}
