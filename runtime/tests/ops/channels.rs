//! The commands that look inside shared-memory channels.

use std::{
    io::{BufRead, BufReader},
    process::{self, Command, Stdio},
    time::Duration,
};

use eyewall_shm::Builder;
use nix::{
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, waitpid},
    },
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::{rig::*, support::assert_contains};

const TIMEOUT: Duration = Duration::from_secs(60);

/// A running `eyewall channel --tail`, which is killed when this is dropped.
struct Tail(process::Child);

impl Tail {
    fn start(name: &str, flags: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_eyewall"));
        command.args(["channel", name, "--tail"]).args(flags).stdout(Stdio::piped());
        Self(command.spawn().unwrap())
    }

    fn lines(&mut self, count: usize) -> Vec<String> {
        let lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        lines.take(count).map(Result::unwrap).collect()
    }
}

impl Drop for Tail {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn channel_names_the_receiver_that_holds_a_broadcast_up_and_a_process_that_is_stopped() {
    let name = unique("held-up");
    let channel = Builder::one_to_many(3).capacity(64).open::<u128>(&name).unwrap();
    let (mut sender, _receiver) = (channel.sender().unwrap(), channel.receiver().unwrap());
    let tail = Tail::start(&name, &[]);
    sender.wait_for_receivers(2, TIMEOUT).unwrap();
    let tail_pid = Pid::from_raw(tail.0.id() as i32);
    kill(tail_pid, Signal::SIGSTOP).unwrap();
    waitpid(tail_pid, Some(WaitPidFlag::WUNTRACED)).unwrap();
    while sender.try_send(&7).is_ok() {}

    let row = format!("{name} one-to-many u128 64 B 2 2 full");
    assert!(has_row(&eyewall(&["channels"]), &row));
    let text = eyewall(&["channel", &name]);
    assert_contains(&text, "a broadcast to up to 3 receivers\ntype: u128 (16 bytes");
    assert_contains(
        &text,
        &format!("held up by: the receiver of party 1, pid {}\n", process::id()),
    );
    assert!(
        has_row(&text, &format!("2 {tail_pid} eyewall lossy receiver 2 32 0 stopped")),
        "{text}"
    );

    let by_path = format!("/dev/shm/eyewall.{name}");
    let status: Value = serde_json::from_str(&eyewall(&["channel", &by_path, "--json"])).unwrap();
    assert_eq!((&status["shape"], &status["capacity_bytes"]), (&json!("one-to-many"), &json!(64)));
    assert_eq!(status["parties"][1]["is_stopped"], true);
    let receiver = json!({
        "role": "receiver",
        "party": 1,
        "pid": process::id(),
        "backlog": {"messages": 2, "bytes": 32},
        "missed": 0,
        "holds_back": true,
    });
    assert_eq!(status["ends"][1], receiver);
    assert_eq!(status["ends"][2]["role"], "lossy-receiver");
}

#[test]
fn tail_prints_text_safely_and_other_bytes_in_hexadecimal() {
    let name = unique("tailed");
    let channel = Builder::one_to_many(2).open::<[u8]>(&name).unwrap();
    let mut sender = channel.sender().unwrap();
    let (mut plain, mut as_json) = (Tail::start(&name, &[]), Tail::start(&name, &["--json"]));
    sender.wait_for_receivers(2, TIMEOUT).unwrap();
    for message in [&b"\x1b[2J"[..], &[0xff, 1], &[b'x'; 5000]] {
        sender.send(message).unwrap();
    }
    drop(sender);
    let long = format!("0.1 #2 (5000 B): \"{}\"...", "x".repeat(256));
    let expected =
        [r#"0.1 #0 (4 B): "\u{1b}[2J""#, "0.1 #1 (2 B): ff01", &long, "-- sender 0.1 has closed"];
    assert_eq!(plain.lines(4), expected);
    let lines = as_json.lines(4);
    let parse = |index: usize| serde_json::from_str::<Value>(&lines[index]).unwrap();
    assert_eq!(parse(1), json!({"sender": "0.1", "sequence": 1, "hex": "ff01"}));
    assert_eq!(parse(3), json!({"sender": "0.1", "gone": "closed"}));
}

#[test]
fn a_missing_channel_and_a_tail_of_what_is_no_broadcast_are_refused() {
    let name = unique("no-broadcast");
    assert_contains(&refusal(&["channel", &name]), "`eyewall channels` shows");
    let _channel = Builder::one_to_one().capacity(64).open::<u8>(&name).unwrap();
    assert_contains(&refusal(&["channel", &name, "--tail"]), "not a broadcast");
}
