//! The shipped source, and its mutants.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
};

use crate::{
    Result,
    scan::{self, Change},
};

pub const CRATES: [&str; 4] = ["ring", "shm", "net", "runtime"];

/// The shipped source with one change.
#[derive(Debug)]
pub struct Mutant {
    /// The file, the function and the change, which other edits leave as they are. The second of
    /// its kind in a function ends in `#2`.
    pub name: String,
    /// From the root of the repository.
    pub file: PathBuf,
    pub change: Change,
}

pub fn mutants(root: &Path) -> Result<Vec<Mutant>> {
    let (mut mutants, mut unshipped) = (Vec::new(), Vec::new());
    let mut seen = HashMap::<String, usize>::new();
    for name in CRATES {
        for file in files(root, &Path::new(name).join("src"))? {
            if file.extension().is_none_or(|extension| extension != "rs") {
                continue;
            }
            let found = scan::scan(&fs::read_to_string(root.join(&file))?)
                .map_err(|error| format!("{}: {error}", file.display()))?;
            let is_top = file.ends_with("mod.rs") || file.ends_with("src/lib.rs");
            let folder = if is_top { file.with_file_name("") } else { file.with_extension("") };
            unshipped.extend(found.unshipped_modules.iter().map(|module| folder.join(module)));
            for change in found.changes {
                let mut name = format!("{} {}: {}", file.display(), change.function, change.what);
                let count = *seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
                if count > 1 {
                    name += &format!(" #{count}");
                }
                mutants.push(Mutant { name, file: file.clone(), change });
            }
        }
    }
    mutants.retain(|it| {
        !unshipped.iter().any(|module| it.file.with_extension("").starts_with(module))
    });
    Ok(mutants)
}

/// The files under `folder` in order, from `root`, less build output.
pub fn files(root: &Path, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(root.join(folder))? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        if !entry.file_type()?.is_dir() {
            found.push(path);
        } else if entry.file_name() != "target" {
            found.extend(files(root, &path)?);
        }
    }
    found.sort();
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_of_test_modules_are_passed_over_and_twins_are_numbered() {
        let root = tempfile::tempdir().unwrap();
        let load = "fn f() { a.load(Ordering::Acquire); }";
        for (path, text) in [
            ("ring/src/lib.rs", "#[cfg(test)] mod tests; mod tests_of_time;"),
            ("ring/src/tests.rs", load),
            ("ring/src/tests/more.rs", load),
            ("ring/src/tests_of_time.rs", load),
            ("shm/src/seat.rs", "#[cfg(test)] mod rig;"),
            ("shm/src/seat/rig.rs", load),
            ("net/src/rig.rs", &load.repeat(2)),
            ("runtime/src/notes.md", load),
        ] {
            fs::create_dir_all(root.path().join(path).with_file_name("")).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        }
        assert_eq!(
            Vec::from_iter(mutants(root.path()).unwrap().into_iter().map(|mutant| mutant.name)),
            [
                "ring/src/tests_of_time.rs f: load Acquire to Relaxed",
                "net/src/rig.rs f: load Acquire to Relaxed",
                "net/src/rig.rs f: load Acquire to Relaxed #2",
            ]
        );
    }

    /// They are known by name, so a rename would take them out of the run unnoticed.
    #[test]
    fn every_kind_of_fence_is_found_in_the_shipped_source() {
        let mutants = mutants(crate::root()).unwrap();
        for (fence, _) in scan::FENCES {
            let removed = format!("{fence} removed");
            assert!(mutants.iter().any(|mutant| mutant.change.what == removed), "no {fence}");
        }
    }
}
