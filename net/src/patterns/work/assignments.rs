//! The jobs that one worker has and has not finished.

use std::collections::VecDeque;

/// A job that has lost its worker.
#[derive(Debug)]
pub(super) struct Orphan {
    pub(super) bytes: Vec<u8>,
    /// How many workers have had it.
    pub(super) attempts: u32,
}

#[derive(Debug)]
struct Assignment {
    len: u32,
    earlier_attempts: u32,
}

/// The jobs' bytes lie end to end, so that keeping a job allocates nothing.
#[derive(Debug, Default)]
pub(super) struct Assignments {
    jobs: VecDeque<Assignment>,
    bytes: VecDeque<u8>,
}

impl Assignments {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.jobs.len()
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(super) fn push(&mut self, job: &[u8], earlier_attempts: u32) {
        self.jobs.push_back(Assignment { len: job.len() as u32, earlier_attempts });
        self.bytes.extend(job);
    }

    /// Forgets the `count` oldest jobs. There must be that many.
    pub(super) fn finish_oldest(&mut self, count: usize) {
        let bytes: usize = self.jobs.drain(..count).map(|job| job.len as usize).sum();
        self.bytes.drain(..bytes);
    }

    pub(super) fn into_orphans(self) -> impl Iterator<Item = Orphan> {
        let Self { jobs, mut bytes } = self;
        jobs.into_iter().map(move |job| Orphan {
            bytes: bytes.drain(..job.len as usize).collect(),
            attempts: job.earlier_attempts.saturating_add(1),
        })
    }
}
