//! Checkpoints: a task's snapshot, down to its keys and values, and a manifest.

#![no_main]

use eyewall_fuzz::{sow, within};
use eyewall_runtime::fuzz::checkpoint::{read, samples};

libfuzzer_sys::fuzz_target!(
    init: sow("checkpoint", samples()),
    |bytes: &[u8]| {
        // A block's buffer and serde's room for a list may each take 1 MiB before they are filled.
        within((8 << 20) + 256 * bytes.len(), || read(bytes));
    }
);
