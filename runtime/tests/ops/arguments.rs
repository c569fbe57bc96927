//! The command's help, its completions, and the arguments that it refuses.

use std::process::Command;

use crate::{rig::*, support::assert_contains};

#[test]
fn each_command_has_its_help() {
    let overview = eyewall(&["--help"]);
    assert_eq!(overview, eyewall(&["help"]));
    for (command, flags) in [
        ("list", &[][..]),
        ("status", &["<NAME>", "--json"]),
        ("top", &["-d, --delay <SECS>", "-n, --frames <N>"]),
        ("graph", &["--dot"]),
        ("activate", &["<NAME>"]),
        ("deactivate", &["<NAME>"]),
        ("kill", &["-w, --wait <SECS>"]),
        ("rebalance", &["-n, --num-workers", "-e, --executor", "-w, --wait", "--force"]),
        ("keys", &["<DIR>"]),
        ("completions", &["bash", "fish", "zsh"]),
    ] {
        assert!(has_row(&overview, command), "{command} is not in:\n{overview}");
        let help = eyewall(&[command, "-h"]);
        assert_eq!(help, eyewall(&["help", command]));
        assert_contains(&help, &format!("Usage: eyewall {command}"));
        for flag in flags {
            assert_contains(&help, flag);
        }
    }
    assert_eq!(eyewall(&["--version"]), format!("eyewall {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = eyewall(&["completions", "bash"]);
    let complete = |words: &[&str]| {
        let [.., previous, current] = words else { unreachable!() };
        let request = format!(
            "COMP_WORDS=({}); COMP_CWORD={}; _eyewall eyewall {current} {previous}",
            words.join(" "),
            words.len() - 1,
        );
        let program = format!("{script}\n{request}; echo ${{COMPREPLY[@]}}");
        let output = Command::new("bash").args(["-c", &program]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(complete(&["eyewall", "reb"]), "rebalance\n");
    assert_eq!(complete(&["eyewall", "rebalance", "--n"]), "--num-workers\n");
}

#[test]
fn wrong_arguments_have_status_2_and_a_failure_has_1() {
    let nobody = unique("nobody");
    for (line, status, why) in [
        ("", 2, "Usage: eyewall <COMMAND>"),
        ("--json", 2, "eyewall: unexpected argument '--json'"),
        ("lsit", 2, "a similar subcommand exists: 'list'"),
        ("list @", 2, "unexpected argument"),
        ("status", 2, "required arguments were not provided:\n  <NAME>"),
        ("status @ @", 2, "unexpected argument"),
        ("status @ --dot", 2, "unexpected argument '--dot'"),
        ("status @ --json=no", 2, "unexpected value 'no' for '--json'"),
        ("kill @ -w", 2, "a value is required"),
        ("kill @ -w -1", 2, "'-1' for '--wait <SECS>': it must be a number of seconds"),
        ("top @ -n 0", 2, "invalid value '0' for '--frames <N>': it must be 1 or more"),
        ("state @", 1, "cannot list "),
        ("top @ --delay=0.01", 2, "0.1 or more"),
        ("rebalance @ --force", 2, "<--num-workers <WORKERS>|--executor <COMPONENT=N>>"),
        ("rebalance --num-workers=2 --executor a=1 -eb=2 --wait 3 @", 1, "is running"),
        ("kill -- -@", 1, "is running"),
    ] {
        let line = line.replace('@', &nobody);
        let output = Command::new(EYEWALL).args(line.split_whitespace()).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(status), 0), "{line}");
        assert_contains(&String::from_utf8_lossy(&output.stderr), why);
    }
}

#[test]
fn a_wrong_argument_cannot_control_the_terminal() {
    let message = refusal(&["kill", "name", "-w", "\x1b[2J\u{202e}"]);
    assert!(!message.contains(['\x1b', '\u{202e}']), "{message:?}");
    assert_contains(&message, r"\u{202e}");
}
