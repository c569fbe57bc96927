//! Runs a simulation with each of a range of seeds.

use std::panic::{self, RefUnwindSafe};

pub(super) fn search(simulate: impl Fn(u64) + RefUnwindSafe) {
    let seeds = std::env::var("EYEWALL_SEEDS").map_or(0..100, |text| {
        let (start, end) = text.split_once("..").expect("EYEWALL_SEEDS is a range");
        start.parse().unwrap()..end.parse().unwrap()
    });
    for seed in seeds {
        let passed = panic::catch_unwind(|| simulate(seed)).is_ok();
        assert!(passed, "replay this with EYEWALL_SEEDS={seed}..{}", seed + 1);
    }
}
