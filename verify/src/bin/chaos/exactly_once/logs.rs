//! Writes numbered lines to the logs, and rotates those by renaming and by copying and truncating.

use std::{
    collections::VecDeque,
    fs::{self, File, OpenOptions},
    io::Write,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use eyewall_runtime::Result;
use fastrand::Rng;

use super::{output::Audit, topology::LOGS};

/// The most lines that one append adds to one log.
const MOST_LINES: u64 = 40;
/// A rotated file stays until this many later lines are published. Until a checkpoint has a position
/// in the next file, the spout rightly takes its absence for a gap. The wide margin also lets a run
/// that goes back too far show as doubled lines.
const KEPT_FOR_LINES: u64 = 10_000;

pub struct Logs {
    paths: [PathBuf; 2],
    random: Rng,
    lines: u64,
    rotations: u64,
    /// The rotated files, oldest first, each with the number of lines that were written by then.
    rotated: VecDeque<(PathBuf, u64)>,
}

impl Logs {
    pub fn create(folder: &Path, seed: u64) -> Result<Self> {
        fs::create_dir(folder.join("logs"))?;
        let paths = LOGS.map(|name| folder.join("logs").join(name));
        for path in &paths {
            File::create(path)?;
        }
        Ok(Self {
            paths,
            random: Rng::with_seed(seed),
            lines: 0,
            rotations: 0,
            rotated: VecDeque::new(),
        })
    }

    pub fn lines(&self) -> u64 {
        self.lines
    }

    pub fn rotations(&self) -> u64 {
        self.rotations
    }

    pub fn write_until(&mut self, is_done: impl Fn() -> bool, audit: &Audit) -> Result {
        while !is_done() {
            self.append()?;
            if self.random.u32(..20) == 0 {
                self.rotate()?;
            }
            let published = audit.published_below().saturating_sub(KEPT_FOR_LINES);
            while let Some((path, _)) = self.rotated.pop_front_if(|(_, end)| *end <= published) {
                fs::remove_file(path)?;
            }
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// Adds some lines to each log, in two writes that part in the middle of a line.
    pub fn append(&mut self) -> Result {
        for path in &self.paths {
            let first = self.lines;
            self.lines += self.random.u64(1..=MOST_LINES);
            let text: String = (first..self.lines).map(|it| format!("line {it} ends\n")).collect();
            let (head, tail) = text.split_at(self.random.usize(..text.len()));
            let mut file = OpenOptions::new().append(true).open(path)?;
            file.write_all(head.as_bytes())?;
            file.write_all(tail.as_bytes())?;
        }
        Ok(())
    }

    fn rotate(&mut self) -> Result {
        self.rotations += 1;
        let path = &self.paths[self.random.usize(..self.paths.len())];
        let rotated = path.with_added_extension(self.rotations.to_string());
        if self.random.bool() {
            fs::rename(path, &rotated)?;
        } else {
            fs::copy(path, &rotated)?;
        }
        File::create(path)?;
        self.rotated.push_back((rotated, self.lines));
        Ok(())
    }
}
