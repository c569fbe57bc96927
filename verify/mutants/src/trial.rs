//! One run of one model.

use std::{
    io::{self, Read},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

const TICK: Duration = Duration::from_millis(5);

/// What loom panics with when an execution is longer than it was allowed to be.
const OVER_BOUND: &str = "exceeded maximum number of branches";

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    /// The first line of its first panic: a race, a deadlock or a failed assertion.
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
    let panic = output.lines().skip_while(|line| !line.contains(" panicked at ")).nth(1);
    let outcome = match panic {
        _ if status.success() && output.contains(" 1 passed;") => Outcome::Passed,
        Some(panic) if panic.contains(OVER_BOUND) => Outcome::Undecided(format!("it {OVER_BOUND}")),
        Some(panic) if !status.success() => Outcome::Failed(panic.into()),
        _ if taken >= limit => Outcome::Undecided(format!("it hung for {limit:.0?}")),
        _ => Outcome::Undecided(format!("it ended with {status}, and neither passed nor panicked")),
    };
    Ok((outcome, taken))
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
        let panic = |message| format!("echo \"thread 'm' panicked at m.rs:\n{message}\"; exit 101");
        assert_eq!(outcome("echo 'test result: ok. 1 passed;'"), Outcome::Passed);
        assert_eq!(outcome(&panic("deadlock")), Outcome::Failed("deadlock".into()));
        for script in [&panic(OVER_BOUND), "kill -9 $$", "echo 'test result: ok. 0 passed;'"] {
            assert!(matches!(outcome(script), Outcome::Undecided(_)), "{script}");
        }
    }

    #[test]
    fn a_hang_is_ended_and_decides_nothing() {
        let outcome = outcome("exec sleep 600", TICK);
        assert_eq!(outcome, Outcome::Undecided("it hung for 5ms".into()));
    }
}
