//! Reads a fixed list of files, or standard input, to the end.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    block::{BlockSender, Origin},
    file::{Found, OpenFile, READ_BYTES, cannot_read, retry_interrupted},
    position::{Position, Positions},
    splitter::Splitter,
};
use crate::Result;

pub(super) enum Source {
    Stdin,
    File(PathBuf),
}

impl Source {
    fn name(&self) -> String {
        match self {
            Self::Stdin => "standard input".into(),
            Self::File(path) => path.display().to_string(),
        }
    }

    /// Whether what is read from it is gone afterwards, as with a pipe or a terminal.
    fn is_consumed_by_reading(&self) -> bool {
        match self {
            Self::Stdin => true,
            Self::File(path) => fs::metadata(path).is_ok_and(|file| {
                let kind = file.file_type();
                kind.is_fifo() || (kind.is_char_device() && path != Path::new("/dev/null"))
            }),
        }
    }
}

/// Refuses sources that would have to be read again, and cannot be.
pub(super) fn check_rereadable(sources: &[Source], times: usize, saves_position: bool) -> Result {
    if let Some(source) = sources.iter().find(|source| source.is_consumed_by_reading()) {
        let name = source.name();
        if times > 1 {
            return Err(format!("cannot read {name} {times} times; save it to a file first").into());
        }
        if saves_position {
            return Err(format!("cannot save a position in {name}; save it to a file first").into());
        }
    }
    Ok(())
}

/// Reads all `sources` in order, `times` over, going on from the `saved` positions if there are any.
pub(super) fn read(
    sources: &[Source],
    times: usize,
    saved: Option<Positions>,
    sender: &mut BlockSender,
) -> Result {
    check_rereadable(sources, times, sender.saves_position)?;
    let mut positions = match_to_sources(saved.unwrap_or_default(), sources)?;
    if positions.passes >= times.max(1) {
        let pass = positions.passes + 1;
        return Err(format!(
            "it saved a position in pass {pass} of its files, but has only {times} now"
        )
        .into());
    }
    let mut buffer = vec![0; READ_BYTES];
    while positions.passes < times && !sources.is_empty() {
        if sender.saves_position {
            sender.send_positions(positions.clone())?;
        }
        for (key, source) in (0..).zip(sources) {
            read_source(key, source, positions.by_file.remove(&key), &mut buffer, sender)?;
        }
        positions.passes += 1;
    }
    Ok(())
}

/// Keys the saved positions by the index of their file in `sources`, which may have grown since.
fn match_to_sources(saved: Positions, sources: &[Source]) -> Result<Positions> {
    let names: Vec<_> = sources.iter().map(Source::name).collect();
    let mut matched = Positions { passes: saved.passes, ..Positions::default() };
    for position in saved.by_file.into_values() {
        let is_its_own = |(key, name): &(u64, &String)| {
            **name == position.path && !matched.by_file.contains_key(key)
        };
        let Some((key, _)) = (0..).zip(&names).find(is_its_own) else {
            return Err(format!(
                "it saved a position in {}, which is no longer among its files; name that file as \
                 before, or remove the topology's state to start afresh",
                position.path
            )
            .into());
        };
        matched.by_file.insert(key, position);
    }
    Ok(matched)
}

fn read_source(
    key: u64,
    source: &Source,
    saved: Option<Position>,
    buffer: &mut [u8],
    sender: &mut BlockSender,
) -> Result {
    let name: Arc<str> = source.name().into();
    let Source::File(path) = source else { return read_stream(name, io::stdin(), buffer, sender) };
    let file = File::open(path).map_err(|error| cannot_read(&name, error))?;
    let metadata = file.metadata().map_err(|error| cannot_read(&name, error))?;
    // The files of /proc report no size, and some of them cannot be read at an offset.
    if !metadata.is_file() || (metadata.len() == 0 && saved.is_none()) {
        return read_stream(name, file, buffer, sender);
    }

    let size_at_start = metadata.len();
    let mut file = OpenFile::new(key, name.clone(), file, metadata);
    if let Some(Position { cursor, fingerprint, size, .. }) = saved {
        if size_at_start < size || !file.matches(&fingerprint)? {
            return Err(format!("{name} has changed since the position in it was saved").into());
        }
        if cursor.is_mid_line && size_at_start > cursor.offset {
            let line = cursor.lines_before;
            return Err(format!("{name}:{line}: this line has grown since it was emitted").into());
        }
        file.seek(cursor, fingerprint)?;
    }
    let mut found = Found::Bytes;
    while found == Found::Bytes {
        found = file.read(buffer, sender)?;
    }

    let size = file.metadata().len();
    let advice = "for a file that is being written, use `Lines::follow`";
    if found == Found::Rewritten || size < size_at_start {
        return Err(
            format!("{name} was truncated or overwritten while it was read; {advice}").into()
        );
    }
    // The next run would take the rest of the line for a line of its own.
    if sender.saves_position && size > size_at_start && file.has_unfinished_line() {
        return Err(format!(
            "{name} grew while it was read, and its last line is not finished; {advice}"
        )
        .into());
    }
    file.finish(sender)
}

/// Reads something that has no positions, such as a pipe or a terminal.
fn read_stream(
    name: Arc<str>,
    mut stream: impl Read,
    buffer: &mut [u8],
    sender: &mut BlockSender,
) -> Result {
    let origin = Origin { name, position: None };
    let failed = |error| cannot_read(&origin.name, error);
    let mut splitter = Splitter::default();
    loop {
        let len = retry_interrupted(|| stream.read(buffer)).map_err(failed)?;
        let chunk = if len == 0 { splitter.finish() } else { splitter.push(&buffer[..len]) };
        if let Some(chunk) = chunk.map_err(failed)? {
            sender.send_chunk(chunk, &origin)?;
        }
        if len == 0 {
            return Ok(());
        }
        sender.check_unfinished_line(&splitter, &origin.name)?;
    }
}
