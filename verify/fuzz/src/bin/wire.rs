//! The wire protocol: handshakes, and the sessions that follow them.
//!
//! The input is a script in which one choice is a whole proper handshake, so it needs no seed.

#![no_main]

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    eyewall_fuzz::within((256 << 10) + 256 * script.len(), || eyewall_net::fuzz::play(script));
});
