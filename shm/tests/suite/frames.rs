//! The `frames` example, as three processes that are killed in every order.

use std::io::{BufRead, BufReader};

use crate::child::{Child, in_child};

#[allow(dead_code, reason = "the test calls `run` in place of `main`")]
#[path = "../../examples/frames.rs"]
mod example;

const PARTS: [&str; 3] = ["camera", "recorder", "viewer"];

/// Reads a child's log up to the next line that starts with `start`, and returns the rest of it.
fn next_line(child: &Child, start: &str) -> String {
    // A buffer of one byte leaves the later lines in the socket.
    let mut lines = BufReader::with_capacity(1, &child.link.0).lines();
    let line = lines.find_map(|line| line.unwrap().strip_prefix(start).map(String::from));
    line.expect("the part keeps running")
}

#[test]
fn each_part_outlives_the_others_and_a_successor_takes_over() {
    in_child(|argument, link| {
        let (part, name) = argument.split_once(' ').unwrap();
        let Err(error) = example::run(part, name, &mut link.0);
        panic!("{error}");
    });
    let name = format!("frames-test-{}", std::process::id());
    let start = |part: usize| Child::spawn(format!("{} {name}", PARTS[part]));
    let mut parts = [0, 1, 2].map(start);
    // Every part is killed right after every other.
    for victim in [0, 1, 2, 0, 2, 1, 0] {
        let [_, recorder, viewer] = &parts;
        let recorded = [(); 3].map(|()| next_line(recorder, "recorded frame "));
        let numbers = recorded.map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap());
        assert_eq!(numbers, [0, 1, 2].map(|step| numbers[0] + step));
        next_line(viewer, "showed frame ");

        assert!(parts[victim].kill());
        if victim == 0 {
            for reader in [recorder, viewer] {
                assert!(next_line(reader, "sender ").ends_with("died"));
            }
        }
        parts[victim] = start(victim);
    }
    drop(parts);
    let leftover = eyewall_shm::list().unwrap().into_iter().find(|it| it.name() == Some(&name));
    assert!(leftover.unwrap().remove().unwrap());
}
