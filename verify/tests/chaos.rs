//! Short runs of `chaos`, with and without replay, and exactly once.

use std::process::Command;

/// Returns whether the run passed, and its last line.
fn chaos(arguments: &[&str]) -> (bool, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_chaos")).args(arguments).output().unwrap();
    println!("{}", String::from_utf8_lossy(&output.stderr));
    let stdout = String::from_utf8(output.stdout).unwrap();
    (output.status.success(), stdout.lines().last().unwrap().to_owned())
}

#[test]
fn nothing_is_lost_with_replay() {
    let (passed, line) = chaos(&["--seconds", "4", "--seed", "1"]);
    assert!(passed && line.ends_with(" 0 lost, 0 corrupt"), "{line}");
    assert!(!line.starts_with("0 faults"), "{line}");
}

#[test]
fn nothing_is_lost_on_shared_threads() {
    let (passed, line) = chaos(&["--seconds", "4", "--seed", "2", "--threads", "2"]);
    assert!(passed && line.ends_with(" 0 lost, 0 corrupt"), "{line}");
    assert!(!line.starts_with("0 faults"), "{line}");
}

#[test]
fn no_line_is_lost_or_doubled_with_checkpoints() {
    for threads in [&[][..], &["--threads", "2"]] {
        let (passed, line) =
            chaos(&[&["--exactly-once", "--seconds", "4", "--seed", "3"], threads].concat());
        assert!(passed && line.ends_with(" 0 lost, 0 doubled, 0 miscounted"), "{line}");
        assert!(!line.starts_with("0 faults"), "{line}");
    }
}

#[test]
fn losses_are_noticed_without_replay() {
    // Whether a kill takes tuples with it depends on its timing.
    let noticed = (0..10).any(|seed| {
        let (passed, line) = chaos(&["--seconds", "2", "--no-replay", "--seed", &seed.to_string()]);
        assert_eq!(passed, line.contains(" 0 lost"), "{line}");
        !passed
    });
    assert!(noticed);
}
