//! One call of a task's code, and the ways in which it can go wrong.

use std::{
    any::Any,
    error::Error,
    panic::{AssertUnwindSafe, catch_unwind},
};

use crate::{
    Result, RunError,
    output::{EmitError, Emitter},
};

pub(super) enum CallError {
    /// The call returned an error, or one of its emits failed.
    Failed(EmitError),
    Panicked(Box<dyn Any + Send>),
    /// No new instance of the task would do better, so the run ends with this error.
    Fatal(RunError),
}

#[inline]
pub(super) fn catch_call<R>(call: impl FnOnce() -> Result<R>) -> Result<R, CallError> {
    let returned = catch_unwind(AssertUnwindSafe(call)).map_err(CallError::Panicked)?;
    returned.map_err(|error| CallError::Failed(EmitError::Task(error)))
}

/// Ends a call. An emit that failed during it comes before the call's own result.
pub(super) fn end_call<R>(
    emitter: &mut Emitter,
    result: Result<R, CallError>,
) -> Result<R, CallError> {
    emitter.leave();
    match emitter.lanes.take_error() {
        Some(error) => Err(CallError::Failed(error)),
        None => result,
    }
}

/// Writes an error with its sources, because only text can cross to another process.
pub(super) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |&error| error.source()) {
        let source = source.to_string();
        if !text.contains(&source) {
            text = format!("{text}: {source}");
        }
    }
    text
}

pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| payload.downcast_ref().copied()).unwrap_or("(no message)").to_owned()
}
