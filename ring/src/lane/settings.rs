//! The settings of one end of a lane.

use crate::{Doorbell, Wait};

#[derive(Debug)]
pub(super) struct Settings {
    /// The doorbell that this end waits on.
    pub(super) own: Doorbell,
    /// The doorbell that this end rings.
    pub(super) other: Doorbell,
    pub(super) wait: Wait,
    pub(super) max_message: usize,
    pub(super) keep_open: bool,
}
