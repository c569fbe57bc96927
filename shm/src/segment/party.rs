//! The locks by which a party proves that it is alive and publishes its pid.
//!
//! A party locks the byte whose offset is its id. It also locks one byte far beyond the end of the
//! file, whose offset encodes its pid. That needs no room in the layout, and can never be stale.

use std::{fs::File, process};

use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, fstatfs};

use super::lock::{self, Lock};
use crate::{Error, error::During, protocol::PartyId};

/// Linux has no more pids than this.
const PIDS: u64 = 1 << 22;

/// The offset of the lock that would say that `party` has pid 0.
fn first_pid_byte(party: PartyId) -> u64 {
    (1 << 32) + u64::from(party.get()) * PIDS
}

/// The open file description that holds a party's locks, where the mapping cannot keep it open.
///
/// Normally only the mapping keeps that description open. The party then counts as alive for
/// exactly as long as it can touch the segment, and a forked child, which does not inherit the
/// mapping, cannot hide its parent's death. On overlayfs a mapping refers to the underlying file
/// instead, so the descriptor itself has to stay open.
#[derive(Debug)]
pub(super) struct LockHolder {
    file: File,
    party: PartyId,
}

/// Takes the locks of `party` through `mapped`. Returns false if another party has that id.
pub(super) fn try_lock(mapped: &File, party: PartyId) -> Result<bool, Error> {
    if !lock::try_set(mapped, party.get().into(), Lock::Exclusive)? {
        return Ok(false);
    }
    // The pid is only for people to read, so a failure to publish it does no harm.
    let _ = lock::try_set(mapped, first_pid_byte(party) + u64::from(process::id()), Lock::Shared);
    Ok(true)
}

/// Closes `mapped` if the mapping will keep its locks, and otherwise returns it in a holder.
/// `other` is another description of the same file.
pub(super) fn keep_locked(
    mapped: File,
    other: &File,
    party: PartyId,
) -> Result<Option<LockHolder>, Error> {
    if fstatfs(&mapped).is_ok_and(|stats| stats.filesystem_type() == OVERLAYFS_SUPER_MAGIC) {
        return Ok(Some(LockHolder { file: mapped, party }));
    }
    drop(mapped);
    if is_alive(other, party) { Ok(None) } else { Err(Error::UnsupportedFileSystem) }
}

impl Drop for LockHolder {
    fn drop(&mut self) {
        // Closing is not enough, because a child process may share the description.
        let _ = lock::try_set(&self.file, self.party.get().into(), Lock::None);
    }
}

/// Returns false only once the kernel confirms that `party` can no longer touch the segment.
pub(crate) fn is_alive(file: &File, party: PartyId) -> bool {
    lock::is_held(file, party.get().into())
}

/// Returns the pid that a living party has published, as its own pid namespace knows it.
pub(crate) fn pid(file: &File, party: PartyId) -> Option<u32> {
    let first = first_pid_byte(party);
    let locked = lock::find(file, first..first + PIDS).ok()??;
    Some(locked.start.checked_sub(first)? as u32)
}

/// Lists the living parties of a segment, in the order of their ids.
pub(crate) fn all_alive(file: &File) -> Result<Vec<PartyId>, Error> {
    let mut parties = Vec::new();
    // The kernel reports any one lock in a range, so search again on both sides of each.
    let mut unsearched = Vec::new();
    unsearched.push(1..u64::from(PartyId::MAX) + 1);
    while let Some(range) = unsearched.pop() {
        if range.is_empty() {
            continue;
        }
        if let Some(locked) = lock::find(file, range.clone()).during("list the segment's locks")? {
            parties.push(PartyId::nth(locked.start.max(range.start) as u32 - 1));
            unsearched.push(range.start..locked.start);
            unsearched.push(locked.end..range.end);
        }
    }
    parties.sort_by_key(|party| party.get());
    Ok(parties)
}
