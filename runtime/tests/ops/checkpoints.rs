//! What the command and the endpoint show of checkpoints, and what a full disk does to them.

use std::{
    fs,
    path::Path,
    process::{Child, Command, Stdio},
};

use eyewall_runtime::{Config, Running, spouts::Lines};

use crate::{
    rig::*,
    support::{assert_contains, wait_until},
};

/// Follows a file in `folder`, and takes a checkpoint only at the start and on request.
fn follow(name: &str, folder: &Path, state: &Path) -> Running {
    let log = folder.join("app.log");
    fs::write(&log, "one\n").unwrap();
    let topology = build(name, |topology| {
        topology.spout("lines", move |task| Lines::follow([&log], task));
    });
    let config = with_metrics(Config::new())
        .set("topology.guarantee", "exactly-once")
        .set("topology.state.dir", state.to_str().unwrap())
        .set("topology.state.checkpoint.interval.ms", 3_600_000);
    let running = topology.start_local(config).unwrap();
    status_when(&running, "the line is read", |status| status.counts("lines").emitted == 1);
    running
}

#[test]
fn the_command_takes_copies_lists_and_verifies_checkpoints() {
    let folder = tempfile::tempdir().unwrap();
    let name = unique("checkpoints");
    let running = follow(&name, folder.path(), &folder.path().join("state"));
    let copy = folder.path().join("copy");
    let copy_text = copy.to_str().unwrap();
    assert_contains(&eyewall(&["checkpoint", &name]), "is complete");
    assert_contains(&eyewall(&["checkpoint", &name, copy_text]), copy_text);

    for text in [eyewall(&["status", &name]), eyewall(&["top", &name, "-n", "1", "-d", "0.1"])] {
        for part in ["checkpoint: 3, ", " old, ", ", took ", "failed: 0; recoveries: 0"] {
            assert_contains(&text, part);
        }
    }
    let bytes = json(&name)["checkpoints"]["last"]["bytes"].as_u64().unwrap();
    let page = get(&running, "/metrics").1;
    for (metric, value) in [
        ("checkpoints_completed_total", "3\n"),
        ("checkpoint_size_bytes", &format!("{bytes}\n")),
        ("checkpoint_age_seconds", ""),
        ("checkpoint_duration_seconds", ""),
        ("recoveries_total", "0\n"),
    ] {
        assert_contains(&page, &format!("eyewall_{metric}{{topology=\"{name}\"}} {value}"));
    }

    let listing = eyewall(&["state", copy_text]);
    assert!(listing.contains("checkpoint 3") && listing.contains("verified"), "{listing}");
    assert!(has_row(&listing, "lines 1"), "{listing}");
    fs::write(copy.join(&name).join("checkpoint-3/lines.0.snapshot"), "").unwrap();
    let output = Command::new(EYEWALL).args(["state", copy_text]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_contains(&String::from_utf8(output.stdout).unwrap(), "lines.0.snapshot: it is damaged");
}

/// A small file system, which a child holds in namespaces of its own for as long as this lives.
struct SmallDisk {
    holder: Child,
    path: std::path::PathBuf,
}

impl SmallDisk {
    /// Returns `None` where this user may not make namespaces.
    fn mount(at: &Path) -> Option<Self> {
        let script = r#"mount -t tmpfs -o size=256k tmpfs "$0" && touch "$0/mounted" && exec cat"#;
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(at);
        let holder = command.stdin(Stdio::piped()).spawn().ok()?;
        let path = format!("/proc/{}/root{}", holder.id(), at.display()).into();
        let mut disk = Self { holder, path };
        let mut has_failed = false;
        wait_until("the file system is mounted", || {
            has_failed = disk.holder.try_wait().unwrap().is_some();
            has_failed || disk.path.join("mounted").exists()
        });
        (!has_failed).then_some(disk)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        // This closes its standard input, which ends it.
        let _ = self.holder.wait();
    }
}

#[test]
fn a_full_disk_fails_the_health_check_and_keeps_the_last_good_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let mount_point = folder.path().join("disk");
    fs::create_dir(&mount_point).unwrap();
    let Some(disk) = SmallDisk::mount(&mount_point) else {
        return eprintln!("skipped: this user may not make namespaces");
    };
    let name = unique("full-disk");
    let state = disk.path.join("state");
    let running = follow(&name, folder.path(), &state);

    let filler = disk.path.join("filler");
    fs::write(&filler, vec![1; 1 << 20]).unwrap_err();
    assert_contains(&refusal(&["checkpoint", &name]), "No space left on device");
    let (code, problems) = get(&running, "/health");
    assert!(code == 503 && problems.contains("No space left on device"), "{problems}");
    let listing = eyewall(&["state", state.to_str().unwrap()]);
    assert!(listing.contains("checkpoint 1,") && !listing.contains("checkpoint 2"), "{listing}");

    fs::remove_file(filler).unwrap();
    eyewall(&["checkpoint", &name]);
    assert_eq!(get(&running, "/health").0, 200);
}
