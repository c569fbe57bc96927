//! The output of a shell component's child.

#![no_main]

use eyewall_fuzz::{sow, within};
use eyewall_runtime::fuzz::shell::{read, samples};

libfuzzer_sys::fuzz_target!(
    init: sow("shell", samples()),
    |bytes: &[u8]| {
        within((1 << 20) + 64 * bytes.len(), || read(bytes));
    }
);
