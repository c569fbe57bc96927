//! The control socket's commands, and the metrics endpoint's requests.

#![no_main]

use eyewall_fuzz::{sow, within};
use eyewall_runtime::fuzz::control::{command, commands, request, requests};

libfuzzer_sys::fuzz_target!(
    init: sow("control", [commands(), requests()].concat()),
    |bytes: &[u8]| {
        within((132 << 10) + 64 * bytes.len(), || command(bytes) | request(bytes));
    }
);
