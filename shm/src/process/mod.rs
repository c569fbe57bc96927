//! What `eyewall-runtime` needs to supervise processes, and cannot do without `unsafe` code.

mod child;
mod signals;

pub use child::{GroupGuard, kill_with_parent};
pub use signals::{SignalListener, exit_on_signal_in_process_one};
