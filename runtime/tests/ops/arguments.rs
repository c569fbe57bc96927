//! The command's help, and the arguments that it refuses.

use std::process::Command;

use crate::rig::*;

#[test]
fn each_command_has_its_help() {
    let overview = eyewall(&["--help"]);
    assert_eq!(overview, eyewall(&["help"]));
    let names = overview.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let usages = names.map(|name| {
        let help = eyewall(&[name, "-h"]);
        assert_eq!(help, eyewall(&["help", name]));
        help.lines().find_map(|line| line.strip_prefix("Usage: eyewall ")).unwrap().to_owned()
    });
    let expected = [
        "list",
        "status NAME [--json]",
        "top NAME [-d SECS] [-n N]",
        "graph NAME [--dot]",
        "activate NAME",
        "deactivate NAME",
        "kill NAME [-w SECS]",
        "rebalance NAME [-n WORKERS] [-e COMPONENT=N] [-w SECS] [--force]",
        "keys DIR",
    ];
    assert_eq!(usages.collect::<Vec<_>>(), expected);
    assert_eq!(eyewall(&["--version"]), format!("eyewall {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn wrong_arguments_have_status_2_and_a_failure_has_1() {
    let nobody = unique("nobody");
    for (line, status, why) in [
        ("", 2, "a command is required"),
        ("--json", 2, "invalid option '--json'"),
        ("lsit", 2, "there is no command \"lsit\", only list, status,"),
        ("list @", 2, "unexpected argument"),
        ("status", 2, "NAME is required; see `eyewall status --help`"),
        ("status @ @", 2, "unexpected argument"),
        ("status @ --dot", 2, "invalid option '--dot'"),
        ("status @ --json=no", 2, "unexpected argument for option '--json'"),
        ("kill @ -w", 2, "missing argument"),
        ("kill @ -w -1", 2, "--wait cannot be \"-1\""),
        ("top @ -n 0", 2, "--frames cannot be \"0\""),
        ("top @ --delay=0.01", 2, "0.1 or more"),
        ("rebalance @ --force", 2, "-n or -e is required"),
        ("rebalance --num-workers=2 --executor a=1 -eb=2 --wait 3 @", 1, "is running"),
        ("kill -- -@", 1, "is running"),
    ] {
        let line = line.replace('@', &nobody);
        let output = Command::new(EYEWALL).args(line.split_whitespace()).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(status), 0), "{line}");
        assert_says(&String::from_utf8_lossy(&output.stderr), why);
    }
}
