//! The `clickstream` example, from the outside.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    path::Path,
    process::{Child, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    rig::published_rows,
    support::{example, wait_until},
};

const EVENTS: &str = r#"{"ts": 1000, "user": "a\tb\\", "page": "/"}
{"ts": 31000, "user": "a\tb\\", "page": "/", "referrer": null}

{"ts": 26000.0, "user": "zoë", "page": "/"}
{"ts": 25999, "user": "zoë", "page": "/"}
"#;

/// Ends the program when it is dropped.
struct Program(Child);

impl Program {
    fn start(directory: &Path, arguments: &str) -> Self {
        let mut command = Command::new(example("clickstream"));
        command.current_dir(directory).args(arguments.split(' ')).args(["--out", "out"]);
        command.args(["-c", "topology.state.dir=state", "-c", "supervisor.slots.ports=[0, 0]"]);
        command.args(["-c", "topology.state.checkpoint.interval.ms=100"]);
        let stderr = fs::File::create(directory.join("stderr")).unwrap();
        Self(command.stdin(Stdio::null()).stderr(stderr).spawn().unwrap())
    }

    fn end(mut self) -> Option<i32> {
        wait_until("it exits", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn expected_rows() -> Vec<String> {
    let mut rows = vec![
        "late\t25999\t25999\tzoë\t1".to_owned(),
        "session\t1000\t61000\ta\\tb\\\\\t2".to_owned(),
        "session\t26000\t56000\tzoë\t1".to_owned(),
        "tumble\t0\t60000\ta\\tb\\\\\t2".to_owned(),
        "tumble\t0\t60000\tzoë\t1".to_owned(),
    ];
    for start in (-50_000..=30_000).step_by(10_000) {
        let end = start + 60_000;
        for (user, times) in [("a\\tb\\\\", &[1000, 31_000][..]), ("zoë", &[26_000])] {
            match times.iter().filter(|&time| (start..end).contains(time)).count() {
                0 => {}
                count => rows.push(format!("slide\t{start}\t{end}\t{user}\t{count}")),
            }
        }
    }
    rows.sort();
    rows
}

#[test]
fn it_writes_each_row_once_and_sets_malformed_lines_aside() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    let malformed = [
        "not json",
        r#"[1, "a", "/"]"#,
        r#"{"ts": "1", "user": "a", "page": "/"}"#,
        r#"{"ts": 1.5, "user": "a", "page": "/"}"#,
        r#"{"ts": 1, "user": "a"}"#,
        r#"{"ts": 9223372036854775807, "user": "a", "page": "/"}"#,
    ];
    fs::write(path("a"), [b"\xff\n", malformed.join("\n").as_bytes()].concat()).unwrap();
    fs::write(path("b"), format!("\u{feff}{}", EVENTS.replace('\n', "\r\n"))).unwrap();
    for arguments in ["--workers 2 --transport tcp a b", "a b"] {
        assert_eq!(Program::start(directory.path(), arguments).end(), Some(0));
        assert_eq!(published_rows(&path("out")), expected_rows());
        assert_eq!(published_rows(&path("state/malformed")).len(), 7);
        assert!(fs::read_to_string(path("stderr")).unwrap().contains("malformed lines: 7"));
    }
    assert!(fs::read_to_string(path("stderr")).unwrap().contains("no new lines"));
}

#[test]
fn following_it_goes_on_after_a_stop_and_after_a_kill() {
    let directory = tempfile::tempdir().unwrap();
    let rows = || published_rows(&directory.path().join("out"));
    let append = |text: &str| {
        let file = OpenOptions::new().create(true).append(true).open(directory.path().join("log"));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    };
    let (first, last) = EVENTS.trim_end().rsplit_once('\n').unwrap();
    append(&format!("{first}\n"));
    let program = Program::start(directory.path(), "--follow log");
    // The watermark is at 26 s, so the windows that end at 10 s and 20 s have closed.
    wait_until("the first rows are published", || rows().len() == 2);
    kill(Pid::from_raw(program.0.id().cast_signed()), Signal::SIGTERM).unwrap();
    assert_eq!((program.end(), rows().len()), (Some(0), 2));

    append(&format!("{last}\n"));
    let program = Program::start(directory.path(), "--follow --workers 2 log");
    wait_until("the late row is published", || rows().len() == 3);
    drop(program);

    append("{\"ts\": 200000, \"user\": \"later\", \"page\": \"/\"}\n");
    let _program = Program::start(directory.path(), "--follow log");
    wait_until("all rows are published", || rows().len() >= expected_rows().len());
    assert_eq!(rows(), expected_rows());
}
