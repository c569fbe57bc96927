//! Replaces all the state files of a directory at once, whenever the process or the machine dies.
//!
//! A save first creates the marker `saving`. It writes each new file as `STEM.draft`, and an empty
//! `STEM.obsolete` for each file that is to go. Renaming the marker to `saved` then commits the
//! save. Only after that are the state files touched.
//!
//! Recovery completes a save that has the marker `saved`, and undoes one that has `saving`. It can
//! itself be interrupted and run again. Both are planned as lists of steps, so that a test can stop
//! them at any step.

use std::{collections::BTreeMap, fs, path::Path};

use super::{
    directory::{Listing, create_private, error_at, read_file, sync_directory},
    format::StateFile,
    names::{STATE, parse_stem},
};
use crate::RunError;

const UNCOMMITTED: &str = "saving";
const COMMITTED: &str = "saved";
const DRAFT: &str = ".draft";
const OBSOLETE: &str = ".obsolete";

/// A whole set of state files, by their stems.
pub(super) type FileSet<'a> = BTreeMap<String, StateFile<'a>>;

/// One change to the directory.
#[derive(Debug)]
enum Step<'a> {
    /// Creates an empty file.
    Touch(String),
    /// Creates a state file and syncs its contents.
    Write(String, StateFile<'a>),
    Rename {
        from: String,
        to: String,
    },
    Remove(String),
    /// Makes the steps so far durable. Without it, a power cut may keep any subset of them.
    Sync,
}

/// Makes `files` the directory's only state files. After an error the old set is still there.
pub(super) fn replace(directory: &Path, files: &FileSet<'_>) -> Result<(), RunError> {
    if let Err(error) = run(directory, &plan_commit(&Listing::of(directory)?, files)) {
        // The step that failed may be the sync that follows the commit.
        let _ = fs::rename(directory.join(COMMITTED), directory.join(UNCOMMITTED));
        let _ = finish_save(directory);
        return Err(error);
    }
    if let Err(error) = finish_save(directory) {
        tracing::warn!("the state is saved, and the next start will put it in place: {error}");
    }
    Ok(())
}

/// Completes or undoes a save that was interrupted, and proves that the directory can be written.
pub(super) fn recover(directory: &Path) -> Result<(), RunError> {
    let listing = Listing::of(directory)?;
    if listing.contains(COMMITTED) || listing.contains(UNCOMMITTED) {
        finish_save(directory)?;
    } else {
        check_unmarked_drafts(directory, &listing)?;
    }
    // A save that is begun and undone needs the same rights as a real one.
    run(directory, &[Step::Touch(UNCOMMITTED.into()), Step::Sync])?;
    finish_save(directory)
}

fn finish_save(directory: &Path) -> Result<(), RunError> {
    run(directory, &plan_finish(&Listing::of(directory)?))
}

fn plan_commit<'a>(listing: &Listing, files: &FileSet<'a>) -> Vec<Step<'a>> {
    let mut steps = vec![Step::Touch(UNCOMMITTED.into()), Step::Sync];
    for (stem, &file) in files {
        steps.push(Step::Write(format!("{stem}{DRAFT}"), file));
    }
    for stem in task_stems(listing, STATE).filter(|&stem| !files.contains_key(stem)) {
        steps.push(Step::Touch(format!("{stem}{OBSOLETE}")));
    }
    let commit = Step::Rename { from: UNCOMMITTED.into(), to: COMMITTED.into() };
    steps.extend([Step::Sync, commit, Step::Sync]);
    steps
}

fn plan_finish(listing: &Listing) -> Vec<Step<'static>> {
    let is_committed = listing.contains(COMMITTED);
    let marker = if is_committed { COMMITTED } else { UNCOMMITTED };
    if !listing.contains(marker) {
        return Vec::new();
    }

    let mut steps = Vec::new();
    for stem in task_stems(listing, DRAFT) {
        let draft = format!("{stem}{DRAFT}");
        if is_committed {
            steps.push(Step::Rename { from: draft, to: format!("{stem}{STATE}") });
        } else {
            steps.push(Step::Remove(draft));
        }
    }
    for stem in task_stems(listing, OBSOLETE) {
        let file = format!("{stem}{STATE}");
        if is_committed && listing.contains(&file) {
            steps.push(Step::Remove(file));
        }
    }
    steps.push(Step::Sync);
    steps.extend(
        task_stems(listing, OBSOLETE).map(|stem| Step::Remove(format!("{stem}{OBSOLETE}"))),
    );
    steps.extend([Step::Sync, Step::Remove(marker.into()), Step::Sync]);
    steps
}

/// Returns the stems of the files with this extension that belong to tasks. No others are touched.
fn task_stems<'a>(listing: &'a Listing, extension: &'a str) -> impl Iterator<Item = &'a str> {
    listing.stems(extension).filter(|stem| parse_stem(stem).is_some())
}

fn run(directory: &Path, steps: &[Step<'_>]) -> Result<(), RunError> {
    for step in steps {
        let (name, result) = match step {
            Step::Touch(name) => (Some(name), create_private(&directory.join(name)).map(drop)),
            Step::Write(name, contents) => {
                let written = create_private(&directory.join(name)).and_then(|file| {
                    contents.encode(&file)?;
                    file.sync_all()
                });
                (Some(name), written)
            }
            Step::Rename { from, to } => {
                (Some(to), fs::rename(directory.join(from), directory.join(to)))
            }
            Step::Remove(name) => (Some(name), fs::remove_file(directory.join(name))),
            Step::Sync => (None, sync_directory(directory)),
        };
        result.map_err(|error| match name {
            Some(name) => error_at(directory, format!("cannot write {name}: {error}")),
            None => error_at(directory, format!("cannot sync it: {error}")),
        })?;
    }
    Ok(())
}

/// Refuses a set that version 0.1.0 may have left half replaced.
///
/// That version had no marker. It wrote all drafts in the order of the tasks, and then renamed them
/// in the same order. So no file was replaced if a draft is incomplete, or if no state file comes
/// before the first draft. Otherwise the files do not tell which of the two it was doing.
fn check_unmarked_drafts(directory: &Path, listing: &Listing) -> Result<(), RunError> {
    let first_task = |extension| listing.stems(extension).filter_map(parse_stem).min();
    let (Some(first_state), Some(first_draft)) = (first_task(STATE), first_task(DRAFT)) else {
        return Ok(());
    };
    if first_draft <= first_state {
        return Ok(());
    }
    for stem in task_stems(listing, DRAFT) {
        if StateFile::decode(&read_file(&directory.join(format!("{stem}{DRAFT}")))?).is_err() {
            return Ok(());
        }
    }
    let cause = format!(
        "version 0.1.0 was interrupted while it saved here, so the files may be from two stops; if a \
         {STATE} file is as new as the {DRAFT} files, rename those to {STATE}, and otherwise remove them"
    );
    Err(error_at(directory, cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    type Contents = BTreeMap<String, Vec<u8>>;

    fn file_set(stems: &[&str], state: &'static str) -> FileSet<'static> {
        let file = StateFile { task_count: 1, state: state.as_bytes() };
        stems.iter().map(|&stem| (stem.to_owned(), file)).collect()
    }

    fn encoded(files: &FileSet<'_>) -> Contents {
        let mut contents = Contents::new();
        for (stem, file) in files {
            file.encode(contents.entry(format!("{stem}{STATE}")).or_default()).unwrap();
        }
        contents
    }

    fn contents_of(directory: &Path) -> Contents {
        let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
        entries
            .map(|entry| {
                (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
            })
            .collect()
    }

    fn directory_with(contents: &Contents) -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        for (name, bytes) in contents {
            fs::write(directory.path().join(name), bytes).unwrap();
        }
        directory
    }

    fn listing_of(contents: &Contents) -> Listing {
        Listing::of(directory_with(contents).path()).unwrap()
    }

    /// Returns all that a power cut during `steps` can leave: the steps up to a sync, and any subset
    /// of those before the next. The last item is the outcome with no power cut.
    fn outcomes(before: &Contents, steps: &[Step<'_>]) -> Vec<Contents> {
        let mut outcomes = vec![before.clone()];
        for unsynced in steps.split(|step| matches!(step, Step::Sync)) {
            let durable = outcomes.last().unwrap().clone();
            for subset in 1..1 << unsynced.len() {
                let directory = directory_with(&durable);
                for index in (0..unsynced.len()).filter(|index| subset & 1 << index != 0) {
                    // A step can fail for want of one that the subset leaves out.
                    let _ = run(directory.path(), &unsynced[index..=index]);
                }
                outcomes.push(contents_of(directory.path()));
            }
        }
        outcomes
    }

    #[test]
    fn a_crash_at_any_step_of_a_save_or_its_recovery_leaves_one_whole_set() {
        let old = encoded(&file_set(&["a.0", "b.0"], "old"));
        for new in [file_set(&["b.0", "c.0"], "new"), FileSet::new()] {
            let interrupted = outcomes(&old, &plan_commit(&listing_of(&old), &new));
            assert!(interrupted.last().unwrap().contains_key(COMMITTED));
            for first_crash in interrupted {
                let is_committed = first_crash.contains_key(COMMITTED);
                let expected = if is_committed { encoded(&new) } else { old.clone() };
                for second_crash in outcomes(&first_crash, &plan_finish(&listing_of(&first_crash)))
                {
                    let directory = directory_with(&second_crash);
                    recover(directory.path()).unwrap();
                    assert_eq!(
                        contents_of(directory.path()),
                        expected,
                        "{:?}",
                        second_crash.keys()
                    );
                }
            }
        }
    }

    #[test]
    fn a_save_that_fails_leaves_the_old_set_and_nothing_else() {
        let old = encoded(&file_set(&["a.0", "b.0"], "old"));
        let directory = directory_with(&old);
        // Every write to this draft fails as it does on a full disk.
        std::os::unix::fs::symlink("/dev/full", directory.path().join("c.0.draft")).unwrap();
        let error = replace(directory.path(), &file_set(&["b.0", "c.0"], "new")).unwrap_err();
        assert!(error.to_string().contains("c.0.draft: No space left"), "{error}");
        assert!(!directory.path().join("c.0.draft").exists());
        assert_eq!(contents_of(directory.path()), old);
    }

    #[test]
    fn drafts_of_the_first_release_are_dropped_unless_a_file_may_have_been_replaced() {
        let old = encoded(&file_set(&["a.2", "a.10"], "old"));
        let whole = &old["a.2.state"][..];
        for (name, draft, is_refused) in [
            ("a.2.draft", whole, false),
            ("a.10.draft", &whole[..20], false),
            ("a.10.draft", whole, true),
        ] {
            let mut found = old.clone();
            found.insert(name.into(), draft.into());
            let directory = directory_with(&found);
            assert_eq!(recover(directory.path()).is_err(), is_refused, "{name}");
            assert_eq!(&contents_of(directory.path()), if is_refused { &found } else { &old });
        }
    }
}
