//! Saved state: a task's file, and its name.

#![no_main]

use eyewall_fuzz::{sow, within};
use eyewall_runtime::fuzz::state::{read, samples};

libfuzzer_sys::fuzz_target!(
    init: sow("state", samples()),
    |bytes: &[u8]| {
        // A byte of a name can become a replacement character, each of whose bytes is escaped.
        within((1 << 20) + 128 * bytes.len(), || read(bytes));
    }
);
