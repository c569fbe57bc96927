//! The memory that the workers of one host share under one placement.

use std::{sync::OnceLock, time::Duration};

use eyewall_shm::{Error, LaneSpec, Mesh};

use crate::{RunError, transport::retry};

/// How long the system may refuse the memory or the descriptor of a mesh.
const CREATE_TIMEOUT: Duration = Duration::from_secs(5);
const CREATING: &str = "make the workers' shared memory";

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

    /// Returns the mesh. This blocks for up to `CREATE_TIMEOUT` while the system refuses it.
    pub(super) fn get(&self) -> Result<&Mesh, RunError> {
        self.created.get_or_init(|| self.create()).as_ref().map_err(RunError::clone)
    }

    fn create(&self) -> Result<Mesh, RunError> {
        let attempt = || match Mesh::create(self.doorbells, &self.lanes) {
            Err(shortage @ (Error::NoSpace { .. } | Error::Io { .. })) => Err(shortage),
            // Any other error is about the layout, and would only happen again.
            result => Ok(result),
        };
        let result = retry(CREATING, CREATE_TIMEOUT, &mut || false, attempt)?;
        result.map_err(RunError::while_trying_to(CREATING))
    }
}
