//! One complete checkpoint on disk: a directory with a manifest, and a snapshot for each task that
//! has state.

use std::{
    fs::{self, File},
    io::{self, BufReader, ErrorKind, Read},
    path::{Path, PathBuf},
};

use super::{
    directory::{create_private, error_at, sync_directory},
    manifest,
    names::{MANIFEST, checkpoint_dir, parse_checkpoint_dir, snapshot_file},
    snapshot::{ReadError, SnapshotReader, TaskIndex},
};
use crate::{
    RunError,
    protocol::{FileSummary, Manifest},
    status::TaskName,
};

/// A manifest for the most tasks that a topology can have is smaller than this.
const MAX_MANIFEST_BYTES: u64 = 16 << 20;

/// Returns the numbers of the checkpoints in a topology's directory, in ascending order.
pub(crate) fn list(topology_dir: &Path) -> Result<Vec<u64>, RunError> {
    let list = || {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(topology_dir)? {
            numbers.extend(entry?.file_name().to_str().and_then(parse_checkpoint_dir));
        }
        numbers.sort_unstable();
        io::Result::Ok(numbers)
    };
    list().map_err(|error| error_at(topology_dir, error))
}

#[derive(Clone)]
pub(crate) struct Checkpoint {
    topology_dir: PathBuf,
    pub(crate) manifest: Manifest,
}

/// One of a checkpoint's snapshots.
pub(crate) struct SnapshotFile {
    pub(crate) path: PathBuf,
    task: TaskIndex,
    summary: FileSummary,
}

impl Checkpoint {
    pub(crate) fn new(topology_dir: &Path, manifest: Manifest) -> Self {
        Self { topology_dir: topology_dir.to_owned(), manifest }
    }

    pub(crate) fn open(topology_dir: &Path, number: u64) -> Result<Self, RunError> {
        let mut checkpoint = Self::new(topology_dir, Manifest { number, ..Manifest::default() });
        let path = checkpoint.path().join(MANIFEST);
        let read = || {
            let mut bytes = Vec::new();
            File::open(&path)?.take(MAX_MANIFEST_BYTES).read_to_end(&mut bytes)?;
            let manifest = manifest::decode(&bytes)?;
            if manifest.number == number { Ok(manifest) } else { Err(ReadError::Damaged) }
        };
        checkpoint.manifest = read().map_err(|error| checkpoint.explain(&path, &error))?;
        Ok(checkpoint)
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.topology_dir.join(checkpoint_dir(self.manifest.number))
    }

    /// Lists the snapshots, each with its component.
    pub(crate) fn files(&self) -> impl Iterator<Item = (&str, SnapshotFile)> {
        let components = self.manifest.components.keys();
        components.flat_map(|name| self.files_of(name).map(move |file| (name.as_str(), file)))
    }

    fn files_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = SnapshotFile> {
        let directory = self.path();
        let component = self.manifest.components.get(name);
        let files =
            component.into_iter().flat_map(|it| it.files.iter().map(move |file| (it, file)));
        files.map(move |(component, (&index, &summary))| SnapshotFile {
            path: directory.join(snapshot_file(name, index)),
            task: TaskIndex { index, count: component.task_count },
            summary,
        })
    }

    /// Lists the snapshots that can hold state of `task`. For a spout that can rescale, these are all
    /// of them once the number of tasks has changed.
    pub(crate) fn files_for(
        &self,
        component: &str,
        task: TaskIndex,
        can_rescale: bool,
    ) -> Vec<SnapshotFile> {
        let can_hold =
            |old: TaskIndex| old.overlaps(task) || (can_rescale && old.count != task.count);
        self.files_of(component).filter(|file| can_hold(file.task)).collect()
    }

    /// Reads every snapshot, and returns the first error.
    pub(crate) fn verify(&self) -> Result<(), RunError> {
        for (_, file) in self.files() {
            let verified = file.read(SnapshotReader::skip_to_end);
            verified.map_err(|error| self.explain(&file.path, &error))?;
        }
        Ok(())
    }

    /// Says why one of its files cannot be read and, if that will not pass, how to go on.
    pub(crate) fn explain(&self, file: &Path, error: &ReadError) -> RunError {
        let cause = match error {
            ReadError::Io(error) if error.kind() == ErrorKind::NotFound => "is missing",
            ReadError::Damaged => "is damaged",
            ReadError::Io(_) | ReadError::Version(_) => {
                return error_at(file, format!("it {error}"));
            }
        };
        let numbers = list(&self.topology_dir).unwrap_or_default();
        let path = self.path();
        let path = path.display();
        let earlier = numbers.iter().rfind(|&&number| number < self.manifest.number);
        let later = numbers.last().filter(|&&number| number > self.manifest.number);
        let advice = match (earlier, later) {
            (_, Some(later)) => {
                format!("a run starts from checkpoint {later}, and does not need this one")
            }
            (Some(earlier), None) => format!(
                "to go back to checkpoint {earlier}, move {path} away; output that was published \
                 since then will be written again"
            ),
            (None, None) => format!(
                "there is no earlier checkpoint, so put back a copy of {path}, or move it away to \
                 start afresh"
            ),
        };
        error_at(file, format!("it {cause}; {advice}"))
    }

    /// Says why a run that had finished with this checkpoint cannot take more tuples.
    pub(crate) fn explain_more_input(&self, spout: &TaskName) -> RunError {
        let cause = format!(
            "the run that saved this came to the end of its input, but {spout} has more now; remove \
             the directory to start afresh"
        );
        error_at(&self.topology_dir, cause)
    }

    /// Copies its files into a directory, and syncs them.
    pub(super) fn copy_files_to(&self, target: &Path) -> io::Result<()> {
        let snapshots = self.files().map(|(_, file)| file.path);
        for path in snapshots.chain([self.path().join(MANIFEST)]) {
            let mut copy = create_private(&target.join(path.file_name().unwrap_or_default()))?;
            io::copy(&mut File::open(&path)?, &mut copy)?;
            copy.sync_all()?;
        }
        sync_directory(target)
    }
}

impl SnapshotFile {
    pub(super) fn bytes(&self) -> u64 {
        self.summary.bytes
    }

    /// Lets `read` take all the blocks, and checks that this is the file that the manifest lists.
    pub(crate) fn read<E: From<ReadError>>(
        &self,
        read: impl FnOnce(&mut SnapshotReader<BufReader<File>>) -> Result<(), E>,
    ) -> Result<(), E> {
        let file = File::open(&self.path).map_err(ReadError::Io)?;
        let len = file.metadata().map_err(ReadError::Io)?.len();
        let mut reader = SnapshotReader::new(BufReader::new(file))?;
        if len != self.summary.bytes || reader.task() != self.task {
            return Err(ReadError::Damaged.into());
        }
        read(&mut reader)?;
        if reader.summary() == self.summary { Ok(()) } else { Err(ReadError::Damaged.into()) }
    }
}
