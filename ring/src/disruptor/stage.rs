//! The handle by which one stage is told to follow another.

use super::cursor::Cursor;

/// Names a stage, so that another can follow it. See [`Consumer::stage`](super::Consumer::stage).
#[derive(Clone, Copy, Debug)]
pub struct Stage<'a>(pub(super) &'a Cursor);
