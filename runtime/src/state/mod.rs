//! The files in which tasks' state waits between a stop and the next start. Only the leading
//! supervisor touches them, so state follows its task to whichever host that is placed on.
//!
//! Each holds, in little-endian: the 8 bytes `EYESTATE`, the format's version (`u32`), the number of
//! tasks that the component had (`u32`), the state, and a CRC-32 of all that (`u32`).

use std::{
    collections::BTreeMap,
    fmt::{Display, Write as _},
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use serde_bytes::ByteBuf;

use crate::{Result, RunError, TaskId, limits, plan::Placement};

const MAGIC: [u8; 8] = *b"EYESTATE";
const VERSION: u32 = 1;
const HEADER: usize = 16;

/// What each task's `save` gave.
pub(crate) type Saved = BTreeMap<TaskId, Option<ByteBuf>>;

/// One topology's folder, which one run has at a time.
pub(crate) struct Store {
    folder: PathBuf,
    lock: File,
}

impl Store {
    /// Makes the folder now, so that one that cannot be written is not first found at the stop.
    pub(crate) fn open(root: &Path, topology: &str) -> Result<Self, RunError> {
        let folder = root.join(file_name(topology));
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        let lock = made.and_then(|()| create(&folder.join("lock"))).map_err(at(&folder))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { folder, lock }),
            Err(TryLockError::WouldBlock) => Err(at(&folder)("another run is using it")),
            Err(TryLockError::Error(error)) => Err(at(&folder)(error)),
        }
    }

    /// A task's file, and the number of tasks that its component has.
    fn file_of(&self, placement: &Placement, task: TaskId) -> (PathBuf, u32) {
        let (component, tasks) = &placement.directory[placement.executor_of(task).component];
        let name = format!("{}.{}.state", file_name(component), task - tasks.start);
        (self.folder.join(name), tasks.end - tasks.start)
    }

    /// A task's state, or `None` if it has no file.
    pub(crate) fn read(
        &self,
        placement: &Placement,
        task: TaskId,
    ) -> Result<Option<ByteBuf>, RunError> {
        let ((path, tasks), mut bytes) = (self.file_of(placement, task), Vec::new());
        let most = (HEADER + limits::STATE_BYTES + 4) as u64;
        match File::open(&path).and_then(|file| file.take(most).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(at(&path))?,
        };
        let advice = |cause| at(&path)(format!("it {cause}; remove it to start afresh"));
        Ok(Some(decode(&bytes, tasks).map_err(advice)?.to_vec().into()))
    }

    /// Replaces these tasks' files, and removes those of the ones that have no state. All are on
    /// the disk before the first is replaced, so a full disk leaves the old ones together.
    pub(crate) fn write(&self, placement: &Placement, saved: &Saved) -> Result<(), RunError> {
        let files: Vec<_> =
            saved.iter().map(|(&task, state)| (self.file_of(placement, task), state)).collect();
        let draft = |path: &Path| path.with_extension("draft");
        for ((path, tasks), state) in &files {
            if let Some(Err(error)) =
                state.as_ref().map(|state| encode(&draft(path), *tasks, state))
            {
                files.iter().for_each(|((path, _), _)| drop(fs::remove_file(draft(path))));
                return Err(at(path)(error));
            }
        }
        for ((path, _), state) in &files {
            match state {
                Some(_) => fs::rename(draft(path), path).map_err(at(path))?,
                None if path.exists() => fs::remove_file(path).map_err(at(path))?,
                None => {}
            }
        }
        File::open(&self.folder).and_then(|folder| folder.sync_all()).map_err(at(&self.folder))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // Closing is not enough while another thread's child is between its fork and its exec.
        let _ = self.lock.unlock();
    }
}

pub(crate) fn check_size(state: Option<Vec<u8>>) -> Result<Option<Vec<u8>>> {
    let limit = limits::STATE_BYTES;
    match state.as_ref().map(Vec::len).filter(|&len| len > limit) {
        Some(len) => Err(format!("its state of {len} bytes is over the limit of {limit}").into()),
        None => Ok(state),
    }
}

fn at<E: Display>(path: &Path) -> impl FnOnce(E) -> RunError {
    |cause| RunError::State { path: path.display().to_string(), cause: cause.to_string() }
}

fn create(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}

fn encode(path: &Path, tasks: u32, state: &[u8]) -> io::Result<()> {
    let header = [&MAGIC[..], &VERSION.to_le_bytes(), &tasks.to_le_bytes()].concat();
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(&header);
    checksum.update(state);
    let mut file = create(path)?;
    for part in [&header, state, &checksum.finalize().to_le_bytes()] {
        file.write_all(part)?;
    }
    file.sync_all()
}

fn decode(bytes: &[u8], tasks_now: u32) -> Result<&[u8], String> {
    let parts = bytes.split_last_chunk().and_then(|(body, checksum)| {
        let (version, rest) = body.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (tasks, state) = rest.split_first_chunk()?;
        let intact = crc32fast::hash(body) == u32::from_le_bytes(*checksum);
        intact.then_some((u32::from_le_bytes(*version), u32::from_le_bytes(*tasks), state))
    });
    match parts {
        Some((VERSION, tasks, state)) if tasks == tasks_now => Ok(state),
        Some((VERSION, tasks, _)) => {
            Err(format!("was saved by one of {tasks} tasks, but there are {tasks_now} now"))
        }
        Some((version, ..)) => {
            Err(format!("has format version {version}, and this release reads {VERSION}"))
        }
        None => Err("is damaged".into()),
    }
}

/// Returns the path of the file in which a task's state is saved.
pub(crate) fn task_file(
    root: &Path,
    topology: &str,
    component: &str,
    task_index: usize,
) -> PathBuf {
    root.join(file_name(topology)).join(format!("{}.{task_index}.state", file_name(component)))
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
