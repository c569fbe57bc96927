//! A released program and today's share a channel, whichever sends and whichever creates it.
//!
//! For the shape `broadcast`, today's program asks for layout 1. For `default-broadcast` it does not.

use std::path::Path;

use tempfile::TempDir;

use crate::rig::{BOTH_WAYS, Process, Version, assert_contains};

const SHAPES: [&str; 4] = ["one-to-one", "many-to-one", "broadcast", "typed"];

fn directory() -> TempDir {
    tempfile::tempdir_in("/dev/shm").unwrap()
}

fn start(version: Version, role: &str, shape: &str, directory: &Path) -> Process {
    version.start("probe", &["shm", role, shape, directory.join("channel").to_str().unwrap()])
}

/// Starts one end, and waits until it has joined the channel.
fn join(version: Version, role: &str, shape: &str, directory: &Path) -> Process {
    let mut end = start(version, role, shape, directory);
    end.wait_for_line("open");
    end
}

/// Lets the sender send, and asserts that each receiver gets every message and then the close.
fn exchange(mut sender: Process, receivers: &mut [Process]) {
    sender.write_line(&receivers.len().to_string());
    sender.succeed();
    for receiver in receivers {
        assert_eq!(receiver.succeed(), "open\nreceived 2000, then Closed\n");
    }
}

#[test]
fn messages_pass_through_a_channel_that_the_sender_created() {
    for (sending, receiving) in BOTH_WAYS {
        for shape in SHAPES {
            let directory = directory();
            let sender = join(sending, "send", shape, directory.path());
            exchange(sender, &mut [join(receiving, "receive", shape, directory.path())]);
        }
    }
}

#[test]
fn messages_pass_through_a_channel_that_the_receiver_created() {
    for (sending, receiving) in BOTH_WAYS {
        for shape in SHAPES {
            let directory = directory();
            let receiver = join(receiving, "receive", shape, directory.path());
            exchange(join(sending, "send", shape, directory.path()), &mut [receiver]);
        }
    }
}

#[test]
fn a_broadcast_reaches_receivers_of_both_versions_at_once() {
    for sending in [Version::Released, Version::Today] {
        let directory = directory();
        let mut receivers = [Version::Released, Version::Today, Version::Released]
            .map(|version| join(version, "receive", "broadcast", directory.path()));
        exchange(join(sending, "send", "broadcast", directory.path()), &mut receivers);
    }
}

#[test]
fn a_receiver_notices_the_death_of_the_other_versions_sender() {
    for (sending, receiving) in BOTH_WAYS {
        let directory = directory();
        let mut receiver = join(receiving, "receive", "one-to-one", directory.path());
        let mut sender = join(sending, "send", "one-to-one", directory.path());
        sender.write_line("1");
        sender.wait_for_line("sent");
        drop(sender);
        assert_eq!(receiver.succeed(), "open\nreceived 2000, then Died\n");
    }
}

#[test]
fn a_file_that_the_other_version_abandoned_is_reclaimed() {
    for (crashed, successor) in BOTH_WAYS {
        let directory = directory();
        drop(join(crashed, "send", "broadcast", directory.path()));
        assert!(directory.path().join("channel").exists());

        let sender = join(successor, "send", "one-to-one", directory.path());
        exchange(sender, &mut [join(successor, "receive", "one-to-one", directory.path())]);
    }
}

#[test]
fn a_broadcast_of_layout_1_works_for_programs_that_did_not_ask_for_it() {
    let shape = "default-broadcast";
    for sending in [Version::Released, Version::Today] {
        let directory = directory();
        let mut receivers = [Version::Released, Version::Today]
            .map(|version| join(version, "receive", shape, directory.path()));
        exchange(join(sending, "send", shape, directory.path()), &mut receivers);
    }
}

#[test]
fn a_released_program_names_both_layouts_when_it_meets_a_newer_broadcast_and_harms_nothing() {
    let (shape, directory) = ("default-broadcast", directory());
    let receiver = join(Version::Today, "receive", shape, directory.path());
    for role in ["send", "receive"] {
        let refusal = start(Version::Released, role, shape, directory.path()).fail();
        assert_contains(&refusal, "layout version 2, and this program");
    }
    exchange(join(Version::Today, "send", shape, directory.path()), &mut [receiver]);
}

#[test]
fn a_released_program_reclaims_an_abandoned_broadcast_of_a_newer_layout() {
    let (shape, directory) = ("default-broadcast", directory());
    drop(join(Version::Today, "send", shape, directory.path()));
    let sender = join(Version::Released, "send", shape, directory.path());
    exchange(sender, &mut [join(Version::Released, "receive", shape, directory.path())]);
}
