//! Each operation of the command.

use std::{collections::BTreeSet, process};

use eyewall_runtime::{
    Config, Control, ControlError, RunError,
    status::{State, Transport},
    testing::start_workers,
};
use serde_json::{Value, json};

use crate::{
    rig::*,
    support::{Gate, assert_contains, finish, over},
};

#[test]
fn status_shows_workers_tasks_transports_and_sizes() {
    let config =
        light_load(over(Transport::Shm)).set("topology.executor.receive.buffer.size", 1024);
    // The workers must compute the same name, so it cannot be unique and the test uses the id.
    let running = start_workers(&pipeline("in-processes"), config).unwrap();
    let status = status_when(&running, "tuples flow", |status| status.counts("numbers").acked > 0);

    let text = eyewall(&["status", running.id()]);
    assert_contains(&text, "2 workers, 4 executors, 7 tasks");
    for (number, worker) in status.workers.iter().enumerate() {
        let pid = worker.pid.filter(|&pid| pid != process::id()).unwrap();
        assert!(has_row(&text, &format!("{number} localhost {pid} 0 2")), "{text}");
    }
    let lanes = ["relay sink tuples ring 1 64 KiB", "relay sink tuples shm 1 64 KiB"];
    for row in lanes.into_iter().chain(["sink 6-7 1 64 KiB 0 B", "sink 7"]) {
        assert!(has_row(&text, row), "{row:?} is not in:\n{text}");
    }
    let row = format!("in-processes {} {} active", running.id(), process::id());
    assert!(has_row(&eyewall(&["list"]), &row));
}

/// Adds the path and the type of each leaf of `value` to `leaves`.
fn collect_leaves(path: &str, value: &Value, leaves: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Array(items) => {
            for item in items {
                collect_leaves(&format!("{path}[]"), item, leaves);
            }
            return;
        }
        Value::Object(fields) if !fields.is_empty() => {
            for (key, field) in fields {
                collect_leaves(&format!("{path}.{key}"), field, leaves);
            }
            return;
        }
        Value::Object(_) => "map",
        Value::Number(number) if number.is_u64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "text",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    leaves.insert(format!("{path} {kind}"));
}

#[test]
fn the_json_keeps_its_fields() {
    let name = unique("json");
    let running = pipeline(&name).start_local(light_load(over(Transport::Tcp))).unwrap();
    status_when(&running, "tuples flow", |status| status.counts("numbers").acked > 0);
    let status = json(&name);
    let mut leaves = BTreeSet::new();
    collect_leaves("", &status, &mut leaves);
    assert_eq!(Vec::from_iter(leaves).join("\n"), include_str!("status-fields.txt").trim_end());
    let input = json!({"component": "relay", "stream": "default", "grouping": "fields"});
    assert_eq!(status["components"][2]["inputs"], json!([input]));
    assert_eq!(status["executors"][3]["tasks"], json!({"start": 6, "end": 8}));
    assert_contains(&eyewall(&["status", &name]), "512 KiB           2 MiB");
    serde_json::from_value::<eyewall_runtime::status::Status>(status).unwrap();
}

#[test]
fn graph_draws_components_and_groupings() {
    let name = unique("graph");
    let _running = pipeline(&name).start_local(light_load(Config::new())).unwrap();
    let mermaid = r#"flowchart LR
    c0(["numbers<br>1 executor, 1 task"])
    c1["relay<br>1 executor, 2 tasks"]
    c2["sink<br>2 executors, 4 tasks"]
    c0 -->|"shuffle"| c1
    c1 -->|"fields"| c2
"#;
    assert_eq!(eyewall(&["graph", &name]), mermaid);
    let dot = eyewall(&["graph", &name, "--dot"]);
    assert_contains(&dot, r#"c2 [shape=box, label="sink\n2 executors, 4 tasks"]"#);
    assert_contains(&dot, r#"c1 -> c2 [label="fields"]"#);
}

#[test]
fn deactivate_pauses_the_spouts_and_activate_resumes_them() {
    let name = unique("activate");
    let running = pipeline(&name).start_local(light_load(Config::new())).unwrap();
    eyewall(&["deactivate", &name]);
    assert_eq!(json(&name)["state"], "inactive");
    let paused = status_when(&running, "all is acked", |s| s.counts("numbers").pending == 0);
    eyewall(&["activate", &name]);
    assert_eq!(json(&name)["state"], "active");
    let emitted = paused.counts("numbers").emitted;
    status_when(&running, "it emits", |status| status.counts("numbers").emitted > emitted + 8);
}

#[test]
fn rebalance_takes_storms_flags_and_explains_a_refusal() {
    let name = unique("rebalance");
    let _running = pipeline(&name).start_local(light_load(Config::new())).unwrap();
    let sizes = || ["workers", "executors"].map(|key| json(&name)[key].as_array().unwrap().len());
    eyewall(&["rebalance", &name, "-e", "sink=4", "-e", "relay=2", "-w", "50"]);
    assert_eq!(sizes(), [1, 7]);
    for (change, why) in [
        (["-e", "sink=5"], "has 4 tasks"),
        (["-e", "sunk=1"], "no component \"sunk\""),
        (["-e", "sink"], "like count=4"),
        (["-n", "0"], "workers, not 0"),
        (["-n", "2"], "--force"),
        (["-w", "1"], "required"),
        (["-w", "NaN"], "number of seconds"),
    ] {
        assert_contains(&refusal(&["rebalance", &name, change[0], change[1]]), why);
    }
    assert_eq!(sizes(), [1, 7]);
    eyewall(&["rebalance", &name, "-n", "2", "--force"]);
    assert_eq!(sizes(), [2, 7]);
}

#[test]
fn kill_returns_when_the_topology_has_drained_and_ended() {
    let name = unique("kill");
    let running = pipeline(&name).start_local(light_load(Config::new())).unwrap();
    let control = Control::connect(&name).unwrap();
    eyewall(&["kill", &name]);
    assert_contains(&refusal(&["status", &name]), &format!("no topology {name:?} is running"));
    assert_eq!(control.activate(), Err(ControlError::Ended));
    let status = finish(running).unwrap();
    assert_eq!(status.state, State::Stopped);
    assert_eq!(status.counts("numbers").acked, status.counts("numbers").emitted);
}

#[test]
fn kill_names_the_task_that_outlasts_its_wait() {
    let name = unique("outlast");
    let gate = Gate::default();
    let running = gated(&name, &gate).start_local(light_load(Config::new())).unwrap();
    status_when(&running, "it emits", |status| status.counts("numbers").emitted > 0);
    let why = refusal(&["kill", &name, "-w", "0.3"]);
    assert_contains(&why, "did not drain within 300ms; it was held up by \"gated\" task 1");
    gate.open();
}

#[test]
fn kill_with_no_wait_skips_the_drain() {
    let name = unique("abort");
    let running = pipeline(&name).start_local(light_load(Config::new())).unwrap();
    eyewall(&["kill", &name, "-w", "0"]);
    assert_eq!(finish(running).unwrap_err(), RunError::Aborted);
}

#[test]
fn two_runs_with_one_name_are_told_apart_by_id() {
    let name = unique("twin");
    let start = || pipeline(&name).start_local(light_load(Config::new())).unwrap();
    let (first, second) = (start(), start());
    let why = refusal(&["kill", &name]);
    assert_contains(&why, first.id());
    assert_contains(&why, second.id());
    eyewall(&["deactivate", second.id()]);
    assert_eq!(first.control().status().unwrap().state, State::Active);
    eyewall(&["kill", first.id()]);
    assert_eq!(json(&name)["state"], "inactive");
}

#[test]
fn an_unknown_name_is_an_error_for_every_operation() {
    let name = unique("nobody");
    for operation in ["status", "top", "graph", "activate", "deactivate", "kill"] {
        assert_contains(&refusal(&[operation, &name]), "`eyewall list`");
    }
    assert_contains(&refusal(&["rebalance", &name, "-n", "1"]), "is running");
    assert_contains(&refusal(&["status", &name.repeat(100)]), "is running");
}
