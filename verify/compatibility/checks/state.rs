//! State that the release saved is restored whole.

use std::path::Path;

use crate::{
    rig::{Process, Version, assert_contains, unique_name},
    totals,
};

fn start(version: Version, name: &str, directory: &Path, settings: &[&str]) -> Process {
    let state = format!("topology.state.dir={}", directory.display());
    totals::start(version, name, &[&[state.as_str()], settings].concat())
}

/// Counts up to `end` and stops, which saves the state. Returns the output.
fn count_and_stop(version: Version, name: &str, directory: &Path, end: u64) -> String {
    let mut run = start(version, name, directory, &[&format!("probe.end={end}")]);
    run.wait_for_line(&format!("acked {end}"));
    version.eyewall(&["kill", name]);
    run.succeed()
}

/// Counts up to `end`, where the input ends. Returns the output.
fn count_to_the_end(name: &str, directory: &Path, end: u64) -> String {
    let settings = [&format!("probe.end={end}"), "probe.finish=true", "topology.workers=2"];
    start(Version::Today, name, directory, &settings).succeed()
}

#[test]
fn released_state_is_restored_whole_and_is_gone_after_the_end_of_input() {
    let name = unique_name();
    let directory = tempfile::tempdir().unwrap();
    count_and_stop(Version::Released, &name, directory.path(), 1000);

    let output = count_to_the_end(&name, directory.path(), 3000);
    assert_contains(&output, "restored at 1000\n");
    totals::assert_complete(&output, 3000);

    let output = count_to_the_end(&name, directory.path(), 500);
    totals::assert_complete(&output, 500);
}

#[test]
fn a_later_stop_replaces_released_state() {
    let name = unique_name();
    let directory = tempfile::tempdir().unwrap();
    count_and_stop(Version::Released, &name, directory.path(), 1000);
    let output = count_and_stop(Version::Today, &name, directory.path(), 2000);
    assert_contains(&output, "restored at 1000\n");

    let output = count_to_the_end(&name, directory.path(), 3000);
    assert_contains(&output, "restored at 2000\n");
    totals::assert_complete(&output, 3000);
}

#[test]
fn released_state_outlasts_a_crash_of_todays_run() {
    let name = unique_name();
    let directory = tempfile::tempdir().unwrap();
    count_and_stop(Version::Released, &name, directory.path(), 1000);
    let mut crashing = start(Version::Today, &name, directory.path(), &["probe.end=2000"]);
    crashing.wait_for_line("acked 2000");
    drop(crashing);

    let output = count_to_the_end(&name, directory.path(), 3000);
    assert_contains(&output, "restored at 1000\n");
    totals::assert_complete(&output, 3000);
}

/// After a rollback the release may read today's state or refuse it, but it must not overlook it.
#[test]
fn the_release_restores_todays_state_or_refuses_to_start() {
    let name = unique_name();
    let directory = tempfile::tempdir().unwrap();
    count_and_stop(Version::Released, &name, directory.path(), 1000);
    count_and_stop(Version::Today, &name, directory.path(), 2000);

    let settings = ["probe.end=3000", "probe.finish=true"];
    let mut rolled_back = start(Version::Released, &name, directory.path(), &settings);
    if rolled_back.wait().success() {
        assert_contains(&rolled_back.stdout(), "restored at 2000\n");
        totals::assert_complete(&rolled_back.stdout(), 3000);
    } else {
        assert_contains(&rolled_back.stderr(), "format version");
    }
}
