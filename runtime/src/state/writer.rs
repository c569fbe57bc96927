//! The thread that writes and syncs a worker's snapshots, so that no task waits for the disk.

use std::{
    collections::BTreeMap,
    fs::{DirBuilder, File},
    io::{self, BufWriter, ErrorKind},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    sync::mpsc::{SyncSender, TrySendError, sync_channel},
    thread,
};

use super::{
    directory::{create_private, error_at},
    names::{pending_dir, snapshot_file},
    snapshot::{Block, SnapshotWriter, TaskIndex},
};
use crate::{
    RunError,
    ids::{ExecutorId, TaskId},
    protocol::{CheckpointSetup, Report, Reporter, TaskFiles},
    retry::spawn_thread,
};

/// How many blocks may wait for the disk.
const QUEUE_BLOCKS: usize = 64;

/// One step of one executor's part in a checkpoint.
pub(crate) struct Job {
    pub(crate) executor: ExecutorId,
    pub(crate) checkpoint: u64,
    pub(crate) step: JobStep,
}

pub(crate) enum JobStep {
    /// Begins a task's snapshot. The one before must have had its end block.
    Open {
        task: TaskId,
        component: String,
        index: TaskIndex,
    },
    Write(Block),
    /// Tells the supervisor what the executor has stored, or why it could not.
    Report,
}

/// The thread ends when this is dropped.
pub(crate) struct BackgroundWriter(SyncSender<Job>);

impl BackgroundWriter {
    pub(crate) fn start(setup: &CheckpointSetup, reporter: Reporter) -> Result<Self, RunError> {
        let directory = PathBuf::from(&setup.directory);
        let token = setup.token;
        let (jobs, queue) = sync_channel(QUEUE_BLOCKS);
        let builder = || thread::Builder::new().name("eyewall-snapshots".into());
        spawn_thread(builder, move || {
            let mut executors = BTreeMap::new();
            for Job { executor, checkpoint, step } in queue {
                let progress = executors.remove(&executor).unwrap_or_else(|| {
                    Ok(Progress::new(directory.join(pending_dir(token, checkpoint))))
                });
                if let JobStep::Report = step {
                    let files = progress.map(|progress| progress.files);
                    reporter.send(&Report::Stored { executor, checkpoint, files });
                } else {
                    executors.insert(executor, progress.and_then(|progress| progress.take(step)));
                }
            }
        })?;
        Ok(Self(jobs))
    }

    /// Gives the step back if the queue is full.
    pub(crate) fn try_send(&self, job: Job) -> Result<(), JobStep> {
        match self.0.try_send(job) {
            Ok(()) => Ok(()),
            Err(TrySendError::Full(job) | TrySendError::Disconnected(job)) => Err(job.step),
        }
    }
}

/// What one executor has written for the current checkpoint.
struct Progress {
    directory: PathBuf,
    /// The latest file.
    path: PathBuf,
    open: Option<(TaskId, SnapshotWriter<BufWriter<File>>)>,
    files: TaskFiles,
}

impl Progress {
    fn new(directory: PathBuf) -> Self {
        Self { path: directory.clone(), directory, open: None, files: TaskFiles::new() }
    }

    fn take(mut self, step: JobStep) -> Result<Self, RunError> {
        let result = match step {
            JobStep::Open { task, component, index } => self.open(task, &component, index),
            JobStep::Write(block) => self.write(&block),
            JobStep::Report => Ok(()),
        };
        result.map_err(|error| error_at(&self.path, error))?;
        Ok(self)
    }

    fn open(&mut self, task: TaskId, component: &str, index: TaskIndex) -> io::Result<()> {
        match DirBuilder::new().mode(0o700).create(&self.directory) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => created?,
        }
        self.path = self.directory.join(snapshot_file(component, index.index));
        let file = BufWriter::new(create_private(&self.path)?);
        self.open = Some((task, SnapshotWriter::new(file, index)?));
        Ok(())
    }

    fn write(&mut self, block: &Block) -> io::Result<()> {
        let (_, writer) = self.open.as_mut().expect("a snapshot is opened before its blocks");
        writer.write(block)?;
        if let Some((task, writer)) = self.open.take_if(|_| matches!(block, Block::End(_))) {
            let (file, summary) = writer.finish();
            file.into_inner()?.sync_all()?;
            self.files.insert(task, summary);
        }
        Ok(())
    }
}
