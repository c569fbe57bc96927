//! Runs the probe's topology, and knows what it must print.

use crate::rig::{Process, Version};

/// The component that keeps the accounts.
pub const ACCOUNTS: &str = "accounts/é.v1";

pub fn start(version: Version, name: &str, settings: &[&str]) -> Process {
    let fixed = ["totals", name, "supervisor.slots.ports=[0, 0, 0, 0]"];
    version.start("probe", &[&fixed, settings].concat())
}

/// Asserts that `output` gives each account once, with its share of the numbers below `end`. An
/// account comes twice if its key has moved to another task.
#[track_caller]
pub fn assert_complete(output: &str, end: u64) {
    let mut found: Vec<(u64, u64)> = Vec::new();
    for line in output.lines().filter_map(|line| line.strip_prefix("account-")) {
        let numbers: Vec<u64> = line.split(' ').map(|number| number.parse().unwrap()).collect();
        found.push((numbers[0], numbers[2]));
    }
    found.sort_unstable();
    let total = |account: u64| (account..end).step_by(17).sum();
    let expected: Vec<(u64, u64)> = (0..17).map(|account| (account, total(account))).collect();
    assert_eq!(found, expected);
}
