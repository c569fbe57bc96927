//! The text that every side counts, and the hash map that every side counts it in.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use super::trial::Trial;
use crate::Result;

#[derive(Clone)]
pub struct Text {
    pub path: PathBuf,
    pub lines: &'static [&'static str],
    /// The words of one pass over the text.
    total: Total,
}

/// A number of words, and the sum of their lengths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Total {
    pub words: u64,
    pub bytes: u64,
}

impl std::iter::Sum for Total {
    fn sum<I: Iterator<Item = Self>>(totals: I) -> Self {
        totals.fold(Self::default(), |a, b| Self {
            words: a.words + b.words,
            bytes: a.bytes + b.bytes,
        })
    }
}

impl Text {
    pub fn load_or_generate(path: Option<&Path>, directory: &Path) -> Result<Self> {
        let generated = directory.join("text");
        if path.is_none() {
            fs::write(&generated, eyewall_peers::generate_text())?;
        }
        Self::load(path.unwrap_or(&generated))
    }

    /// Loads the text that `trial` names.
    pub fn of(trial: &Trial) -> Result<Self> {
        Self::load(&trial.config()?.get::<PathBuf>("text")?.ok_or("the trial needs a text")?)
    }

    fn load(path: &Path) -> Result<Self> {
        let text =
            fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
        let text = text.leak().trim_start_matches('\u{feff}');
        let words = text.split_ascii_whitespace();
        let total: Total = words.map(|word| Total { words: 1, bytes: word.len() as u64 }).sum();
        if total.words == 0 {
            return Err(format!("{} has no words", path.display()).into());
        }
        Ok(Self { path: path.to_owned(), lines: text.lines().collect::<Vec<_>>().leak(), total })
    }

    /// Returns how many passes over the text it takes to count at least `words`.
    pub fn passes(&self, words: u64) -> usize {
        words.div_ceil(self.total.words) as usize
    }

    /// Returns the lines of as many passes as it takes to count at least `words`.
    pub fn repeated(&self, words: u64) -> impl Iterator<Item = &'static str> + Send + use<> {
        self.lines.iter().copied().cycle().take(self.lines.len() * self.passes(words))
    }

    /// Checks what a side counted of `repeated(words)`.
    pub fn check(&self, words: u64, counted: Total) -> Result {
        let expected: Total = std::iter::repeat_n(self.total, self.passes(words)).sum();
        if counted != expected {
            return Err(format!("counted {counted:?}, not {expected:?}").into());
        }
        Ok(())
    }

    /// Makes the same check, and returns the side's millions of words a second.
    pub fn rate(&self, words: u64, counted: Total, took: Duration) -> Result<f64> {
        self.check(words, counted)?;
        Ok(counted.words as f64 / took.as_secs_f64() / 1e6)
    }
}

#[derive(Default)]
pub struct Counts(foldhash::HashMap<Box<str>, u64>);

impl Counts {
    #[inline]
    pub fn add(&mut self, word: &str) {
        self.add_times(word, 1);
    }

    #[inline]
    pub fn add_times(&mut self, word: &str, times: u64) {
        match self.0.get_mut(word) {
            Some(count) => *count += times,
            None => {
                self.0.insert(word.into(), times);
            }
        }
    }

    pub fn total(&self) -> Total {
        self.0.iter().map(|(word, &words)| Total { words, bytes: words * word.len() as u64 }).sum()
    }
}

/// The hash by which the peers choose a word's counter.
#[inline]
pub fn route(word: &str) -> u64 {
    use std::hash::BuildHasher;
    foldhash::fast::FixedState::default().hash_one(word)
}
