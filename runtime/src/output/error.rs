//! Why an emit did not succeed.

use eyewall_ring::lane::SendError;

use crate::{BoxError, TupleError};

/// An emit returns nothing, so this error is kept until the task's call returns.
#[derive(Debug)]
pub(crate) enum EmitError {
    /// The run is being aborted, for a reason that has been reported.
    Aborted,
    /// The task made a mistake, such as emitting a tuple that is too large.
    Task(BoxError),
    /// A lane is closed or corrupt, or tuples of earlier calls could not be sent. This ends the run.
    Lane(String),
}

impl From<SendError> for EmitError {
    fn from(error: SendError) -> Self {
        match error {
            SendError::TooLarge { .. } => Self::Task(error.into()),
            _ => Self::Lane(error.to_string()),
        }
    }
}

impl From<TupleError> for EmitError {
    fn from(error: TupleError) -> Self {
        Self::Task(error.into())
    }
}
