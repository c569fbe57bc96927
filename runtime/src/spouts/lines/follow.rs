//! Follows the files that some patterns name, as they grow, appear and are rotated.

use std::{
    collections::BTreeSet,
    mem,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::Weak,
    thread,
    time::{Duration, Instant, SystemTime},
};

use super::{
    block::BlockSender,
    file::{Found, OpenFile, READ_BYTES},
    patterns::{Patterns, id_of, original_of},
    position::{Position, Positions},
    rotation::{Candidate, Heir, Kinship, find_heirs},
};
use crate::Result;

/// How often the files are listed and read.
const SCAN_INTERVAL: Duration = Duration::from_millis(100);
/// How long a file that was deleted or moved away stays open after it last grew. Its writer may not
/// have switched to the new file yet.
const LINGER: Duration = Duration::from_secs(5);

pub(super) struct Follower<'a> {
    patterns: &'a Patterns,
    allows_gaps: bool,
    sender: &'a mut BlockSender,
    /// The oldest first.
    files: Vec<Followed>,
    next_key: u64,
    /// Whether the spout's list of files is out of date.
    has_changed: bool,
}

struct Followed {
    file: OpenFile,
    /// When a listing first missed the file, unless it has been listed or has grown since. A listing
    /// can miss a file that is being renamed, so one alone must not close it.
    missing_since: Option<Instant>,
    /// Whether its last line is to be emitted although it has no end.
    is_cut_short: bool,
}

/// A position that has no open file.
struct Orphan {
    position: Position,
    /// Whether this run saw its file being truncated. If not, an earlier run saved it.
    was_truncated: bool,
}

impl<'a> Follower<'a> {
    pub(super) fn new(
        patterns: &'a Patterns,
        allows_gaps: bool,
        sender: &'a mut BlockSender,
    ) -> Self {
        Self { patterns, allows_gaps, sender, files: Vec::new(), next_key: 0, has_changed: true }
    }

    /// Returns the positions that a very first start begins at.
    pub(super) fn first_positions(mut self) -> Result<Positions> {
        self.update_files(Vec::new(), true)?;
        Ok(self.positions())
    }

    /// Fails if going on from positions that were saved at `saved_at` would repeat or miss lines in
    /// a way that no scan can notice.
    pub(super) fn check_resumable(
        &self,
        saved: &Positions,
        saved_at: Option<SystemTime>,
    ) -> Result {
        let mut paths = saved.by_file.values().map(|position| &position.path);
        if let Some(path) = paths.find(|path| self.patterns.is_for_another_task(Path::new(path))) {
            return Err(format!(
                "it saved a position in {path}, which another task would now read from its start; \
                 keep the order of the patterns, and add new ones at the end"
            )
            .into());
        }
        let Some(saved_at) = saved_at else { return Ok(()) };
        match self.patterns.find_compressed_since(saved_at)? {
            Some(path) => self.gap(format!(
                "{} was written after the position was saved, and cannot be read unless it is \
                 uncompressed",
                path.display()
            )),
            None => Ok(()),
        }
    }

    /// Follows the files from the `saved` positions, or else from their start, until `spout` is dropped.
    pub(super) fn run(mut self, saved: Option<Positions>, spout: &Weak<()>) -> Result {
        let is_first_start = saved.is_none();
        let positions = saved.unwrap_or_default().by_file.into_values();
        self.scan(
            positions.map(|position| Orphan { position, was_truncated: false }).collect(),
            is_first_start,
        )?;
        if self.files.is_empty() && !self.patterns.own.is_empty() {
            tracing::warn!("there is no file to follow yet; waiting for one to appear");
        }

        let mut buffer = vec![0; READ_BYTES];
        while spout.strong_count() > 0 {
            let started = Instant::now();
            self.read_files(&mut buffer)?;
            thread::sleep(SCAN_INTERVAL.saturating_sub(started.elapsed()));
            self.scan(Vec::new(), false)?;
        }
        Ok(())
    }

    /// Reads each file as far as it went at the last scan, so that a busy one cannot starve the others.
    fn read_files(&mut self, buffer: &mut [u8]) -> Result {
        for followed in &mut self.files {
            let size = followed.file.metadata().len();
            while followed.file.next_offset() < size {
                if followed.file.read(buffer, self.sender)? != Found::Bytes {
                    break;
                }
                followed.missing_since = None;
            }
            if followed.is_cut_short && followed.file.next_offset() >= size {
                followed.file.finish(self.sender)?;
            }
        }
        Ok(())
    }

    /// Brings the set of followed files up to date, and tells the spout of any change.
    fn scan(&mut self, orphans: Vec<Orphan>, is_first_start: bool) -> Result {
        self.update_files(orphans, is_first_start)?;
        if mem::take(&mut self.has_changed) {
            self.sender.send_positions(self.positions())?;
        }
        Ok(())
    }

    fn positions(&self) -> Positions {
        let by_file = self.files.iter().map(|it| (it.file.key, it.file.position())).collect();
        Positions { passes: 0, by_file }
    }

    fn update_files(&mut self, mut orphans: Vec<Orphan>, is_first_start: bool) -> Result {
        let (heirs, candidates) = self.settled_candidates(&mut orphans)?;
        self.adopt(&orphans, heirs, &candidates)?;
        for mut candidate in candidates.into_iter().filter(|candidate| !candidate.is_pending_copy) {
            if is_first_start && !candidate.is_named {
                candidate.skip_to_end()?;
            }
            self.add(candidate.file, false);
        }
        // This must follow the listing. A copy counts as a new file only once its original has been
        // truncated, and no fingerprint of the original may then lay claim to it.
        for followed in &mut self.files {
            followed.file.ensure_fingerprint()?;
        }
        self.close_vanished_files()
    }

    /// Adds the files that have been truncated or replaced to `orphans`. Returns the heir of each
    /// orphan, and the other candidates with the oldest first.
    fn settled_candidates(
        &mut self,
        orphans: &mut Vec<Orphan>,
    ) -> Result<(Vec<Option<Heir>>, Vec<Candidate>)> {
        let mut previous = None;
        loop {
            let mut candidates = self.list_candidates()?;
            // A candidate's `is_pending_copy` is right only if no file was truncated meanwhile.
            if self.orphan_rewritten_files(orphans)? {
                previous = None;
                continue;
            }
            candidates.sort_by_cached_key(Candidate::age);
            self.orphan_replaced_files(&candidates, orphans)?;
            let ids: BTreeSet<_> = candidates.iter().map(|it| id_of(it.file.metadata())).collect();
            let heirs = find_heirs(orphans.iter().map(|it| &it.position), &mut candidates)?;

            // An orphan would seem lost if the listing missed a file that was being renamed, or if
            // its file was copied and truncated after the listing. So two rounds must agree.
            let kinships = Vec::from_iter(heirs.iter().map(|heir| heir.as_ref().map(|it| it.1)));
            let outcome = Some((ids, kinships));
            if orphans.is_empty() || previous == outcome {
                return Ok((heirs, candidates));
            }
            previous = outcome;
        }
    }

    /// Notes the current names of the followed files, and opens the files that are not followed.
    fn list_candidates(&mut self) -> Result<Vec<Candidate>> {
        let mut listed = self.patterns.list()?;
        let mut open = BTreeSet::new();
        for followed in &mut self.files {
            let id = id_of(followed.file.metadata());
            open.insert(id);
            let Some(entries) = listed.remove(&id) else {
                followed.missing_since.get_or_insert_with(Instant::now);
                continue;
            };
            followed.missing_since = None;
            if entries.iter().all(|entry| entry.path.to_string_lossy() != *followed.file.name) {
                followed.file.name = entries[0].path.to_string_lossy().into();
                self.has_changed = true;
            }
        }

        let mut candidates = Vec::new();
        for entries in listed.values() {
            let entry = entries.iter().find(|entry| entry.is_named).unwrap_or(&entries[0]);
            // A rename since the listing may have put a file that is already open at this path.
            if let Some(candidate) = Candidate::open(entry)?
                && open.insert(id_of(candidate.file.metadata()))
            {
                candidates.push(candidate);
            }
        }
        Ok(candidates)
    }

    /// Closes the files that no longer hold what was read from them. Returns whether there were any.
    fn orphan_rewritten_files(&mut self, orphans: &mut Vec<Orphan>) -> Result<bool> {
        let before = orphans.len();
        for mut followed in mem::take(&mut self.files) {
            if followed.file.is_rewritten()? {
                orphans.push(Orphan { position: followed.file.position(), was_truncated: true });
                self.has_changed = true;
            } else {
                self.files.push(followed);
            }
        }
        Ok(orphans.len() > before)
    }

    /// Closes the files whose place a copy has taken, as after `sed -i` or `rsync`.
    fn orphan_replaced_files(&mut self, new: &[Candidate], orphans: &mut Vec<Orphan>) -> Result {
        for followed in mem::take(&mut self.files) {
            match new.iter().find(|candidate| candidate.file.name == followed.file.name) {
                Some(candidate) if candidate.replaces(&followed.file)? => {
                    orphans
                        .push(Orphan { position: followed.file.position(), was_truncated: true });
                }
                _ => self.files.push(followed),
            }
        }
        Ok(())
    }

    /// Follows the candidates that take over from orphans, and reports the orphans that are left.
    fn adopt(
        &mut self,
        orphans: &[Orphan],
        heirs: Vec<Option<Heir>>,
        candidates: &[Candidate],
    ) -> Result {
        for (orphan, heir) in orphans.iter().zip(heirs) {
            let Some((heir, how)) = heir else {
                self.report_lost(orphan, candidates)?;
                continue;
            };
            let Position { path, fingerprint, cursor, .. } = &orphan.position;
            if how == Kinship::ShorterCopy && cursor.offset < fingerprint.len {
                let copy = &heir.file.name;
                self.gap(format!(
                    "{path} grew between its copy to {copy} and its truncation, so lines may be lost"
                ))?;
            }
            // The writer goes on in the truncated original, so the copy's last line stays unfinished.
            let original_remains =
                candidates.iter().any(|it| it.file.metadata().ino() == orphan.position.inode);
            let is_cut_short = how == Kinship::Copy && original_remains && heir.ends_mid_line()?;
            if is_cut_short {
                let copy = &heir.file.name;
                self.gap(format!("{path} was copied to {copy} in the middle of a line"))?;
            }
            self.add(heir.file, is_cut_short);
        }
        Ok(())
    }

    fn report_lost(&self, orphan: &Orphan, new_files: &[Candidate]) -> Result {
        let Position { path, inode, size, fingerprint, cursor } = &orphan.position;
        let is_listed = new_files.iter().any(|it| it.file.metadata().ino() == *inode);
        if fingerprint.len == 0 && is_listed {
            // Nothing was seen in it, so it is read from its start like any new file.
            return Ok(());
        }
        let has_unread_bytes = *size > cursor.offset;
        let was_replaced =
            orphan.was_truncated || new_files.iter().any(|it| *it.file.name == **path);
        // Nothing more is written to a rotated file, and it is normal for one to be overwritten.
        let may_have_grown = was_replaced && original_of(Path::new(path)).is_none();
        if has_unread_bytes || may_have_grown {
            let line = cursor.lines_emitted;
            return self.gap(format!(
                "{path} was truncated or removed and no copy of it was found, so lines after line {line} may be lost"
            ));
        }
        tracing::info!("{path} is gone; all that it was last seen to hold had been read");
        Ok(())
    }

    /// Closes the files that are no longer listed, have been read to their end and have stopped growing.
    fn close_vanished_files(&mut self) -> Result {
        for mut followed in mem::take(&mut self.files) {
            let file = &mut followed.file;
            let has_vanished = followed.missing_since.is_some_and(|it| it.elapsed() >= LINGER);
            if !has_vanished || file.next_offset() < file.metadata().len() {
                self.files.push(followed);
                continue;
            }
            if file.has_unfinished_line() {
                self.gap(format!("{} was removed before its last line was finished", file.name))?;
                file.finish(self.sender)?;
            }
            self.has_changed = true;
        }
        Ok(())
    }

    fn add(&mut self, mut file: OpenFile, is_cut_short: bool) {
        file.key = self.next_key;
        self.next_key += 1;
        self.files.push(Followed { file, missing_since: None, is_cut_short });
        self.has_changed = true;
    }

    /// Reports that input may be missing or torn.
    fn gap(&self, what: String) -> Result {
        if !self.allows_gaps {
            return Err(format!("{what}; to go on regardless, use `Lines::allow_gaps`").into());
        }
        tracing::warn!("{what}");
        Ok(())
    }
}
