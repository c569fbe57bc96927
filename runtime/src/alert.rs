//! Messages that the user must see, whether or not the program logs.

use std::io::{self, Write};

/// Logs a warning, or prints it on standard error if no subscriber would take it.
pub(crate) fn alert(message: &str) {
    if tracing::event_enabled!(tracing::Level::WARN) {
        tracing::warn!("{message}");
    } else {
        let _ = writeln!(io::stderr(), "eyewall: {message}");
    }
}
