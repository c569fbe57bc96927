//! Either `eyewall` command controls either supervisor, and today's keeps the release's flags, exit
//! statuses and output.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    rig::{BOTH_WAYS, Process, Version, assert_contains, unique_name, wait_for},
    totals,
};

/// Starts a topology over TCP, so that its status has every field, and waits until it is idle.
fn idle_topology(version: Version) -> (String, Process) {
    let name = unique_name();
    let settings = ["probe.end=1000", "topology.workers=2", "topology.transport=tcp"];
    let mut supervisor = totals::start(version, &name, &settings);
    supervisor.wait_for_line("acked 1000");
    (name, supervisor)
}

fn status(command: Version, name: &str) -> Value {
    serde_json::from_str(&command.eyewall(&["status", name, "--json"])).unwrap()
}

#[test]
fn each_command_controls_the_other_versions_supervisor() {
    for (command, supervising) in BOTH_WAYS {
        let (name, mut supervisor) = idle_topology(supervising);
        assert_contains(&command.eyewall(&["status", &name]), "2 workers, 4 executors, 7 tasks");
        assert_contains(&command.eyewall(&["top", &name, "-n1", "-d0.1"]), "bottleneck: ");

        command.eyewall(&["deactivate", &name]);
        assert_eq!(status(command, &name)["state"], "inactive");
        command.eyewall(&["activate", &name]);
        assert_eq!(status(command, &name)["state"], "active");

        let refusal = command.start("eyewall", &["rebalance", &name, "-e", "absent=1"]).fail();
        assert_contains(&refusal, "absent");
        let executors = format!("{}=5", totals::ACCOUNTS);
        command.eyewall(&["rebalance", &name, "-n", "3", "-e", &executors, "-w", "50"]);
        assert_contains(&command.eyewall(&["status", &name]), "3 workers, 7 executors");

        command.eyewall(&["kill", &name]);
        supervisor.succeed();
    }
}

#[test]
fn each_command_aborts_the_other_versions_supervisor() {
    for (command, supervising) in BOTH_WAYS {
        let (name, mut supervisor) = idle_topology(supervising);
        command.eyewall(&["kill", &name, "-w", "0"]);
        assert_contains(&supervisor.fail(), "abort");
    }
}

#[test]
fn released_command_lines_keep_their_exit_statuses() {
    // No topology has this name, so status 1 shows that the arguments were accepted.
    let absent = unique_name();
    let accepted = [
        "status @",
        "status --json @ --json",
        "status -- -@",
        "top @ -d 0.1 -n 3",
        "top @ --delay=2 --frames 1 --frames=+2",
        "top -d1e1 -n=2 @",
        "graph @ --dot",
        "activate @",
        "deactivate @",
        "kill @ -w0",
        "kill --wait 1.5 @ -w 2",
        "kill @ -w -0",
        "rebalance @ -n 2",
        "rebalance @ --num-workers=0 -n 3 --force --force",
        "rebalance --executor a=1 -eb=2 -e=c=3 -e d=e=4 --wait 3 @",
        "rebalance @ -e -leading-dash=2 -w 0",
    ];
    let refused = [
        "",
        "--json",
        "stat @",
        "list @",
        "status",
        "status @ @",
        "status @ --js",
        "status @ --json=yes",
        "top @ -n 0",
        "top @ -d 0.01",
        "kill @ -w",
        "kill @ -w -1",
        "kill @ -w NaN",
        "kill @ -w 1e10",
        "rebalance @ --force",
        "rebalance @ -e count",
        "keys",
        "help absent",
    ];
    let help = ["-h", "--help", "help", "help top", "-V", "--version", "top -h", "kill @ --help"];
    for (status, lines) in [(0, &help[..]), (1, &accepted), (2, &refused)] {
        for line in lines {
            let line = line.replace('@', &absent);
            let arguments: Vec<_> = line.split_whitespace().collect();
            for version in [Version::Released, Version::Today] {
                let mut command = version.start("eyewall", &arguments);
                assert_eq!(command.wait().code(), Some(status), "{version:?}: eyewall {line}");
                assert_eq!(command.stdout().is_empty(), status != 0, "{version:?}: eyewall {line}");
            }
        }
    }
}

#[test]
fn both_commands_print_the_same_text_for_one_topology() {
    let (name, _supervisor) = idle_topology(Version::Released);
    let both = |arguments: &[&str]| {
        [Version::Released, Version::Today].map(|version| version.eyewall(arguments))
    };
    for arguments in [&["graph", &name][..], &["graph", &name, "--dot"]] {
        let [released, today] = both(arguments);
        assert_eq!(today, released);
    }

    // The uptime can change between the two calls, so they are repeated until it has not.
    let [released, today] = wait_for("one uptime in both statuses", || {
        let texts = both(&["status", &name]);
        (texts[0].lines().next() == texts[1].lines().next()).then_some(texts)
    });
    for section in released.split("\n\n") {
        assert_contains(&today, section);
    }

    for (arguments, first_column) in
        [(&["list"][..], "NAME"), (&["top", &name, "-n1", "-d0.1"], "COMPONENT")]
    {
        let [released, today] = both(arguments).map(|text| {
            let headings = text.lines().find(|line| line.starts_with(first_column)).unwrap();
            headings.split_whitespace().collect::<Vec<_>>().join(" ")
        });
        assert_eq!(today, released);
    }
}

/// Adds the path and the type of each value in `value` to `fields`.
fn collect_fields(path: &str, value: &Value, fields: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Array(items) => {
            for item in items {
                collect_fields(&format!("{path}[]"), item, fields);
            }
            "array"
        }
        Value::Object(members) => {
            for (key, member) in members {
                collect_fields(&format!("{path}.{key}"), member, fields);
            }
            "object"
        }
        Value::Number(number) if number.is_u64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    fields.insert(format!("{path}: {kind}"));
}

#[test]
fn the_json_has_every_released_field() {
    let [released, today] = [Version::Released, Version::Today].map(|version| {
        let (name, _supervisor) = idle_topology(version);
        let mut fields = BTreeSet::new();
        collect_fields("", &status(version, &name), &mut fields);
        fields
    });
    let missing: Vec<_> = released.difference(&today).collect();
    assert!(missing.is_empty(), "these fields are gone: {missing:#?}");
}
