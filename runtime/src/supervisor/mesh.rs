//! The memory that the workers of one host share under one placement.

use std::sync::OnceLock;

use eyewall_shm::{LaneSpec, Mesh};

use crate::{RunError, retry::retry_shortage};

/// A mesh that is created by the first thread that needs it, so that the driver never waits for it.
pub(super) struct LazyMesh {
    doorbells: usize,
    lanes: Vec<LaneSpec>,
    created: OnceLock<Result<Mesh, RunError>>,
}

impl LazyMesh {
    pub(super) fn new(doorbells: usize, lanes: Vec<LaneSpec>) -> Self {
        Self { doorbells, lanes, created: OnceLock::new() }
    }

    /// Returns the mesh. This blocks for some seconds while the system is short of memory.
    pub(super) fn get(&self) -> Result<&Mesh, RunError> {
        self.created.get_or_init(|| self.create()).as_ref().map_err(RunError::clone)
    }

    fn create(&self) -> Result<Mesh, RunError> {
        let attempt = || Mesh::create(self.doorbells, &self.lanes);
        retry_shortage("make the workers' shared memory", &mut || false, attempt)
    }
}
