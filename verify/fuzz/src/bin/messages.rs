//! The messages between supervisors, and between a supervisor and its workers.

#![no_main]

use eyewall_fuzz::{sow, within};
use eyewall_runtime::fuzz::messages::{message, samples};

libfuzzer_sys::fuzz_target!(
    init: sow("messages", samples()),
    |bytes: &[u8]| {
        // Serde reserves up to 1 MiB for each list on the word of its length, and lists nest.
        within((72 << 20) + 1024 * bytes.len(), || message(bytes));
    }
);
