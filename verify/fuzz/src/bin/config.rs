//! The configuration: a file or an argument, its keys, and the plan that they lead to.

#![no_main]

use eyewall_fuzz::{sow, within};
use eyewall_runtime::{
    fuzz::config::{read, samples},
    limits::CONFIG_ALIAS_BYTES,
};

libfuzzer_sys::fuzz_target!(
    init: sow("config", samples()),
    |bytes: &[u8]| {
        let aliases = if bytes.contains(&b'*') { CONFIG_ALIAS_BYTES } else { 0 };
        // A value can be as short as a byte, takes 32 in memory, and is copied for each component.
        within((1 << 20) + 512 * (bytes.len() + aliases), || read(bytes));
    }
);
