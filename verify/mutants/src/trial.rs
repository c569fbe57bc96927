//! One run of one model.

use std::{
    io::{self, Read},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

const TICK: Duration = Duration::from_millis(5);

/// How loom's reports of a fault begin. It also panics when it runs out of branches or memory.
const FINDINGS: [&str; 4] =
    ["deadlock", "Causality violation", "currently writing to cell", "currently reading from cell"];

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    /// Its first panic: a race, a deadlock or a failed assertion.
    Failed(String),
    /// It showed neither that there is a fault nor that there is none.
    Undecided(String),
}

/// Runs a test for at most `limit`, and gives how long it took. Time is counted in ticks, so that
/// none passes while the whole run is suspended.
pub fn run(mut test: Command, limit: Duration) -> io::Result<(Outcome, Duration)> {
    let (mut pipe, writer) = io::pipe()?;
    let mut child = test.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // It holds the writing end, and the pipe must end with the child.
    drop(test);
    let reading = thread::spawn(move || {
        let mut output = Vec::new();
        pipe.read_to_end(&mut output).map(|_| String::from_utf8_lossy(&output).into_owned())
    });
    let mut taken = Duration::ZERO;
    while child.try_wait()?.is_none() && taken < limit {
        thread::sleep(TICK);
        taken += TICK;
    }
    child.kill()?;
    let (status, output) = (child.wait()?, reading.join().expect("reading does not panic")?);
    let outcome = match first_panic(&output) {
        _ if status.success() && output.contains(" 1 passed;") => Outcome::Passed,
        Some(outcome) if !status.success() => outcome,
        _ if taken >= limit => Outcome::Undecided(format!("it hung for {limit:.0?}")),
        _ => Outcome::Undecided(format!("it ended with {status}, and neither passed nor panicked")),
    };
    Ok((outcome, taken))
}

fn first_panic(output: &str) -> Option<Outcome> {
    let mut lines = output.split_once(" panicked at ")?.1.lines();
    let (place, message) = (Path::new(lines.next()?), lines.next()?);
    // Only the workspace's own files go by relative paths.
    Some(if place.is_relative() {
        Outcome::Failed(format!("{} {message}", place.file_name()?.display()))
    } else if let Some(finding) = FINDINGS.iter().find(|finding| message.starts_with(*finding)) {
        Outcome::Failed(finding.to_string())
    } else {
        Outcome::Undecided(format!("{} {message}", place.display()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(script: &str, limit: Duration) -> Outcome {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]);
        run(shell, limit).unwrap().0
    }

    #[test]
    fn only_a_models_own_panic_is_a_failure() {
        let outcome = |script: &str| outcome(script, Duration::MAX);
        let panic = |text| format!("echo \"thread 'm' panicked at {text}\"; exit 101");
        let failed = |text: &str| Outcome::Failed(text.into());
        assert_eq!(outcome("echo 'test result: ok. 1 passed;'"), Outcome::Passed);
        assert_eq!(outcome(&panic("tests/m.rs:1:2:\nlost")), failed("m.rs:1:2: lost"));
        assert_eq!(outcome(&panic("/loom.rs:1:2:\ndeadlock; threads")), failed("deadlock"));
        for script in [
            &panic("/loom.rs:1:2:\nModel exceeded maximum number of branches."),
            &panic("/stack.rs:1:2:\nfailed to alloc sys stack"),
            "kill -9 $$",
            "echo 'test result: ok. 0 passed;'",
        ] {
            assert!(matches!(outcome(script), Outcome::Undecided(_)), "{script}");
        }
    }

    #[test]
    fn a_hang_is_ended_and_decides_nothing() {
        let outcome = outcome("exec sleep 600", TICK);
        assert_eq!(outcome, Outcome::Undecided("it hung for 5ms".into()));
    }
}
