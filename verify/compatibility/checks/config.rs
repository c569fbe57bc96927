//! The release's configuration keys are still read, and mean the same.

use serde_json::{Value, json};

use crate::{
    rig::{Version, assert_contains, unique_name},
    totals,
};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/checks/storm.yaml");

/// The counts and sizes that the file leads to, as the status gives them.
fn settings_in_effect(version: Version) -> Value {
    let name = unique_name();
    let mut run = totals::start(version, &name, &[FILE]);
    run.wait_for_line("acked 1000");
    let status: Value =
        serde_json::from_str(&version.eyewall(&["status", &name, "--json"])).unwrap();
    let column = |table: &str, pointer: &str| -> Value {
        let rows = status[table].as_array().unwrap();
        rows.iter().map(|row| row.pointer(pointer).unwrap().clone()).collect()
    };
    json!({
        "tasks": column("executors", "/tasks"),
        "placement": column("executors", "/worker"),
        "transports": column("lanes", "/transport"),
        "capacities": column("lanes", "/capacity_bytes"),
        "receive buffers": column("workers", "/network/receive_bytes"),
        "transfer limits": column("workers", "/network/transfer_bytes"),
    })
}

#[test]
fn a_released_file_gives_the_same_counts_and_sizes() {
    assert_eq!(settings_in_effect(Version::Today), settings_in_effect(Version::Released));
}

/// An unknown key is passed over, so only a key that is read can have its value refused.
#[test]
fn each_released_key_refuses_a_value_of_the_wrong_type() {
    let keys = include_str!("storm.yaml").lines().filter_map(|line| line.split_once(':'));
    let keys = keys.map(|(key, _)| key);
    for key in keys.filter(|key| key.starts_with("topology.") || key.starts_with("supervisor.")) {
        for version in [Version::Released, Version::Today] {
            let settings = ["probe.finish=true", &format!("{key}=[[wrong]]")];
            assert_contains(&totals::start(version, &unique_name(), &settings).fail(), key);
        }
    }
}
