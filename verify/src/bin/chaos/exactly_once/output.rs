//! Reads and removes the parts that the sink publishes, and keeps account of every line.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard},
};

use eyewall_runtime::Result;

use super::topology::KEYS;

pub struct Audit {
    directory: PathBuf,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    /// How often each line has been published.
    lines: Vec<u32>,
    /// How often each count of each key has been, at the index `count * KEYS + key`.
    counts: Vec<u32>,
    distinct: u64,
    doubled: u64,
    /// All lines below this have been published.
    complete: usize,
}

pub struct Verdict {
    pub lost: u64,
    pub doubled: u64,
    /// How many of the keys' counts did not come exactly as often as their lines call for.
    pub miscounted: u64,
}

/// Counts one more sighting of `index`, and returns whether it is the first.
fn tally(sightings: &mut Vec<u32>, index: u64) -> bool {
    let index = index as usize;
    sightings.resize(sightings.len().max(index + 1), 0);
    sightings[index] += 1;
    sightings[index] == 1
}

impl Audit {
    pub fn new(folder: &Path) -> Self {
        Self { directory: folder.join("out"), books: Mutex::default() }
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().expect("no thread panics with the books")
    }

    /// Takes the parts that have been published, and returns how many different lines all have held.
    pub fn collect(&self) -> Result<u64> {
        let books = &mut *self.books();
        for entry in fs::read_dir(&self.directory)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            for row in fs::read_to_string(entry.path())?.split_inclusive('\n') {
                let fields = row.strip_suffix('\n').and_then(|row| row.split_once(' '));
                let (number, count) = fields.ok_or_else(|| format!("the row {row:?} is torn"))?;
                let (number, count): (u64, u64) = (number.parse()?, count.parse()?);
                let is_new = tally(&mut books.lines, number);
                books.distinct += u64::from(is_new);
                books.doubled += u64::from(!is_new);
                tally(&mut books.counts, count * KEYS + number % KEYS);
            }
            fs::remove_file(entry.path())?;
        }
        while books.lines.get(books.complete).is_some_and(|&times| times > 0) {
            books.complete += 1;
        }
        Ok(books.distinct)
    }

    pub fn published_below(&self) -> u64 {
        self.books().complete as u64
    }

    pub fn has_doubles(&self) -> bool {
        self.books().doubled > 0
    }

    /// Call this after a stop, once all has been collected.
    pub fn check_nothing_is_hidden(&self) -> Result {
        for entry in fs::read_dir(&self.directory)? {
            let entry = entry?;
            let is_mark_of_host = entry.file_name().as_encoded_bytes().starts_with(b".out-on-");
            if !is_mark_of_host {
                return Err(format!("{} was left behind", entry.path().display()).into());
            }
        }
        Ok(())
    }

    pub fn verdict(&self, sent: u64) -> Verdict {
        let books = self.books();
        // The numbers below `sent` give each key just those counts whose indexes are below it too.
        let is_wrong = |index: &u64| {
            books.counts.get(*index as usize).copied().unwrap_or(0) != u32::from(*index < sent)
        };
        let indexes = 0..sent.max(books.counts.len() as u64);
        let miscounted = indexes.filter(is_wrong).count() as u64;
        Verdict { lost: sent.abs_diff(books.distinct), doubled: books.doubled, miscounted }
    }
}
