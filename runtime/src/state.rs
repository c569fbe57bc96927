//! The file in which a task's state waits between a stop and the next start.
//!
//! It holds, in little-endian: the 8 bytes `EYESTATE`, the format's version (`u32`), the number of
//! tasks that the component had (`u32`), the state, and a CRC-32 of all that (`u32`).

use std::{
    fmt::Write as _,
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use crate::{Context, Result, limits};

const MAGIC: [u8; 8] = *b"EYESTATE";
const VERSION: u32 = 1;
const HEADER: usize = 16;

pub(crate) struct StateFile {
    folder: PathBuf,
    path: PathBuf,
    tasks: u32,
}

impl StateFile {
    pub(crate) fn new(root: &Path, topology: &str, task: &Context) -> Self {
        let folder = root.join(file_name(topology));
        let path =
            folder.join(format!("{}.{}.state", file_name(task.component()), task.task_index()));
        Self { folder, path, tasks: task.task_count() as u32 }
    }

    pub(crate) fn check_size(state: Option<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        let limit = limits::STATE_BYTES;
        match state.as_ref().map(Vec::len).filter(|&len| len > limit) {
            Some(len) => {
                Err(format!("its state of {len} bytes is over the limit of {limit}").into())
            }
            None => Ok(state),
        }
    }

    /// The state, or `None` if there is no file.
    pub(crate) fn read(&self) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        let most = (HEADER + limits::STATE_BYTES + 4) as u64;
        match File::open(&self.path).and_then(|file| file.take(most).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => {
                return Err(format!("cannot read {}: {error}", self.path.display()).into());
            }
            Ok(_) => {}
        }
        let advice = |cause| format!("{} {cause}; remove it to start afresh", self.path.display());
        Ok(Some(self.decode(&bytes).map_err(advice)?.to_vec()))
    }

    fn decode<'a>(&self, bytes: &'a [u8]) -> Result<&'a [u8], String> {
        let parts = bytes.split_last_chunk().and_then(|(body, checksum)| {
            let (version, rest) = body.strip_prefix(&MAGIC)?.split_first_chunk()?;
            let (tasks, state) = rest.split_first_chunk()?;
            let intact = crc32fast::hash(body) == u32::from_le_bytes(*checksum);
            Some((u32::from_le_bytes(*version), intact, u32::from_le_bytes(*tasks), state))
        });
        match parts {
            Some((VERSION, true, tasks, state)) if tasks == self.tasks => Ok(state),
            Some((VERSION, true, tasks, _)) => {
                Err(format!("was saved by one of {tasks} tasks, but there are {} now", self.tasks))
            }
            Some((version, true, ..)) => {
                Err(format!("has format version {version}, and this release reads {VERSION}"))
            }
            _ => Err("is damaged".into()),
        }
    }

    /// Replaces the file atomically, or removes it.
    pub(crate) fn write(&self, state: Option<Vec<u8>>) -> Result {
        let done = match Self::check_size(state)? {
            Some(state) => self.replace(&state),
            None => fs::remove_file(&self.path).or_else(|error| match error.kind() {
                io::ErrorKind::NotFound => Ok(()),
                _ => Err(error),
            }),
        };
        done.map_err(|error| format!("cannot write {}: {error}", self.path.display()).into())
    }

    fn replace(&self, state: &[u8]) -> io::Result<()> {
        let header = [&MAGIC[..], &VERSION.to_le_bytes(), &self.tasks.to_le_bytes()].concat();
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&header);
        checksum.update(state);

        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let draft = self.path.with_extension("draft");
        let mut options = OpenOptions::new();
        let mut file = options.write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        [&header, state, &checksum.finalize().to_le_bytes()]
            .into_iter()
            .try_for_each(|part| file.write_all(part))
            .and_then(|()| file.sync_all())
            .and_then(|()| fs::rename(&draft, &self.path))
            .inspect_err(|_| drop(fs::remove_file(&draft)))?;
        File::open(&self.folder)?.sync_all()
    }
}

/// Makes one file name of any name, and different ones of different names.
pub(crate) fn file_name(name: &str) -> String {
    name.bytes().fold(String::new(), |mut escaped, byte| {
        let _ = match byte {
            b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => {
                escaped.write_char(byte.into())
            }
            _ => write!(escaped, "%{byte:02X}"),
        };
        escaped
    })
}
