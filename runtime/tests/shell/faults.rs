//! Shell bolts whose children crash, hang or break the protocol.

use std::{fs, thread, time::Duration};

use eyewall_runtime::{shell::*, *};

use crate::{rig::*, support::*};

fn short_timeout() -> Config {
    Config::new().set("topology.subprocess.timeout.secs", 1)
}

/// Has the first child do `fault` at the tuple 5. Checks that nothing is lost, and returns the error.
fn survive(config: Config, fault: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    let body = format!(
        r#"if [ "$values" = [5] ] && [ ! -e done ]; then : >done; {fault}; fi; pass "$values"; ack"#
    );
    let config = config.set("topology.subprocess.dir", directory.path());
    let (status, mut emitted) = through(config, 20, &body).unwrap();
    emitted.sort_by_key(|json| (json.len(), json.clone()));
    assert_eq!(emitted, singles(0..20));
    let spout = status.counts("numbers");
    assert!(spout.acked == 20 && spout.failed > 0 && spout.timed_out == 0, "{spout:?}");
    assert_eq!(status.tasks[0].counters["child restarts"], 1);
    if let Ok(pid) = fs::read_to_string(directory.path().join("grandchild")) {
        wait_until("what the child started has gone", || !is_running(&pid));
    }
    errors(&status).concat()
}

#[test]
fn a_child_that_crashes_is_started_again_while_its_tuples_fail() {
    let error =
        survive(Config::new(), "printf 'oh\\n  at a frame\\nno\\n' >&2; printf '{\"comm'; exit 3");
    let expected = "its child exited with status 3, and is started again in 10ms; its standard error \
                    ended with: oh | no";
    assert_eq!(error, expected);
}

#[test]
fn a_death_is_noticed_though_another_process_keeps_the_pipes_open() {
    let error = survive(Config::new(), "sleep 600 & echo $! >grandchild; kill -9 $$");
    assert_contains(&error, "was killed by SIGKILL");
}

#[test]
fn a_child_that_hangs_is_killed_with_what_it_has_started() {
    let error = survive(short_timeout(), "sleep 600 & echo $! >grandchild; wait");
    assert_contains(&error, "(topology.subprocess.timeout.secs), and was killed");
}

#[test]
fn a_child_with_a_long_queue_of_slow_tuples_is_not_taken_for_dead() {
    let (status, _) = through(short_timeout(), 25, "sleep 0.1; ack").unwrap();
    assert_eq!((errors(&status), status.counts("numbers").failed), (vec![], 0));
}

#[test]
fn a_child_that_computes_past_the_timeout_is_not_taken_for_dead() {
    let body = "(sleep 2.5; kill -USR1 $$) & trap 'done=1' USR1; until [ $done ]; do :; done; ack";
    let (status, _) = through(short_timeout(), 1, body).unwrap();
    assert_eq!((errors(&status), status.counts("numbers").failed), (vec![], 0));
}

#[test]
fn a_child_that_is_backed_up_is_not_taken_for_dead() {
    let status = run(smallest_buffers(short_timeout()), |topology| {
        let numbers = numbers(topology, 0..3000, None);
        let child = topology.bolt("child", shell_bolt(r#"pass "$values"; ack"#)).shuffle(&numbers);
        let open = |_: &Context| {
            let mut delay = Some(Duration::from_millis(2500));
            bolt::<Json, ()>(move |_, _| {
                thread::sleep(delay.take().unwrap_or_default());
                Ok(())
            })
        };
        topology.bolt("slow", open).own_threads().shuffle(&child.stream());
    })
    .unwrap();
    assert_eq!((errors(&status), status.counts("slow").executed), (vec![], 3000));
}

#[test]
fn a_child_that_keeps_dying_ends_the_run_with_its_last_error() {
    let config = Config::new().set("topology.subprocess.max.restarts", 2);
    let body = r#"send '{"command":"error","msg":"Traceback\nKeyError: 7"}'; exit 1"#;
    let expected = "\"child\" task 1 failed: its child exited with status 1 after 2 restarts in a row \
                    (topology.subprocess.max.restarts); its last error was: KeyError: 7";
    assert_eq!(through(config, 1, body).unwrap_err().to_string(), expected);
}

#[test]
fn untracked_tuples_that_die_with_a_child_make_the_run_end_with_an_error() {
    let outcome = run(Config::new(), |topology| {
        let numbers = numbers(topology, 0..1, None);
        topology.bolt("child", shell_bolt("exit 1")).shuffle(&numbers);
    });
    assert_contains(
        &outcome.unwrap_err().to_string(),
        "its child died with untracked tuples, which no spout replays (1 in all)",
    );
}

#[test]
fn a_child_that_ends_with_work_undone_makes_the_run_end_with_an_error() {
    for (body, expected) in [
        ("trap 'kill -9 $$' EXIT; ack", "was killed by SIGKILL after the end of its input"),
        ("[ $values = [0] ] && ack", "has ended with unacked tuples (2 in all)"),
        (":", "has ended with unacked tuples (3 in all)"),
        (
            r#"send "{\"command\":\"fail\",\"id\":$id}""#,
            "failed untracked tuples, which no spout replays (3 in all)",
        ),
    ] {
        let outcome = run(short_timeout(), |topology| {
            let numbers = numbers(topology, 0..3, None);
            topology.bolt("child", shell_bolt(body)).shuffle(&numbers);
        });
        let error = outcome.unwrap_err().to_string();
        assert_contains(&error, &format!("the results are incomplete: its child {expected}"));
    }
}

#[test]
fn a_child_that_does_not_ack_and_must_be_killed_at_the_end_may_have_left_work_undone() {
    let outcome = run(Config::new().set("topology.subprocess.acks.untracked", false), |topology| {
        let numbers = numbers(topology, 0..3, None);
        topology.bolt("child", shell_bolt("trap 'sleep 600' EXIT")).shuffle(&numbers);
    });
    assert_contains(&outcome.unwrap_err().to_string(), "nothing shows that it had finished");
}

#[test]
fn untracked_tuples_that_were_too_many_to_keep_count_as_lost_too() {
    // One process answers the heartbeats, since a loop in `sh` would take too long.
    let answer = r#"sync; exec sed -un 's/.*__heartbeat.*/{"command":"sync"}\nend/p'"#;
    let script = format!("{PRELUDE} receive; {answer}");
    let outcome = run(short_timeout(), |topology| {
        let numbers = numbers(topology, 0..101_000, None);
        let open = move |task: &Context| ShellBolt::open(["sh", "-c", &script], task);
        topology.bolt("child", open).shuffle(&numbers);
    });
    let error = outcome.unwrap_err().to_string();
    assert_contains(&error, "unacked tuples (101000 in all)");
    assert_contains(&error, "set topology.subprocess.acks.untracked to false");
}

#[test]
fn a_child_that_moves_with_work_undone_makes_the_run_end_with_an_error() {
    for (body, expected) in [
        (":", "its child has ended with unacked tuples (2 in all)"),
        ("trap 'emit [9]' EXIT; ack", "its child emitted as the task was closed (1 in all)"),
    ] {
        let running = start(short_timeout(), |topology| {
            let open = |_: &Context| {
                let mut numbers = 0..2;
                spout::<Json>(move |_, out| {
                    if let Some(number) = numbers.next() {
                        out.emit(JsonTuple::new(["n"], [number])?);
                    }
                    Ok(Next::Idle)
                })
            };
            let numbers = topology.spout("numbers", open).replaceable().stream();
            topology.bolt("child", shell_bolt(body)).replaceable().executors(2).all(&numbers);
        });
        let executed = || running.control().status().unwrap().counts("child").executed;
        wait_until("both children have their tuples", || executed() == 4);
        // The run may have failed before the rebalance is answered.
        let _ = running.control().rebalance(Rebalance::new().workers(3));
        assert_contains(&finish(running).unwrap_err().to_string(), expected);
    }
}

#[test]
fn a_child_with_only_named_streams_cannot_emit_on_the_default_one() {
    let outcome = run(Config::new(), |topology| {
        let numbers = numbers(topology, 0..1, None);
        let child = topology.bolt("child", shell_bolt("emit [1]; ack"));
        child.port_fields(Port::<Json>::new("words"), ["word"]).shuffle(&numbers);
    });
    assert_contains(&outcome.unwrap_err().to_string(), r#""default", but has only ["words"]"#);
}

#[test]
fn a_child_that_does_not_start_fails_the_start_with_the_reason() {
    let refusal = |script: &str| {
        let task = testing::context("child", short_timeout());
        ShellBolt::open(["sh", "-c", script], &task).unwrap_err().to_string()
    };
    let error = refusal("echo No module named pystorm >&2; exit 1");
    assert_contains(&error, "its child exited with status 1 at the start, as [\"sh\", \"-c\"");
    assert!(error.ends_with("its standard error ended with: No module named pystorm"));
    assert_contains(&refusal("exec sleep 600"), "did not answer for");
    assert_contains(&refusal("echo Loading; exec sleep 600"), "wrote `Loading` to standard output");
    assert_contains(&refusal(r#"printf '{"pid":1}\nend\n'; exit 4"#), "status 4 at the start");
}

#[test]
fn a_breach_of_the_protocol_ends_the_run_and_is_quoted() {
    for (body, expected) in [
        ("echo debugging; ack", "its child wrote `debugging` to standard output"),
        ("echo \"{'a': 1}\"; ack", r#"wrote `{'a': 1}\n{"command":"ack""#),
        ("printf '\\033[2J\\377\\n'", "wrote `\\u{1b}[2J\u{fffd}`"),
        ("send '{}'", "it has no `command`"),
        ("emit '[NaN]'", "[NaN]}` to standard output, which is not one of the protocol's messages"),
        ("emit 7", "its `tuple` is not an array"),
        ("emit '[1, 2]'", r#"emitted `[1, 2]` on the stream "default", whose fields are ["n"]"#),
        (r#"emit [1] '"stream":"odd"'"#, r#"on the stream "odd", but has only ["default"]"#),
        (
            r#"emit [1] '"task":3'"#,
            r#"to task 3 on the stream "default", whose direct subscribers are the tasks []"#,
        ),
        ("id=77777; ack", "named the tuple `77777`, which it was never given"),
        ("ack; pass [1]", "anchored a tuple to an input that it had acked or failed"),
        (
            "printf '{%01000000d' 0; sleep 600",
            "over the limit of 5000 bytes (topology.subprocess.max",
        ),
    ] {
        let config = Config::new().set("topology.subprocess.max.message.bytes", 5000);
        let error = through(config, 1, body).unwrap_err().to_string();
        assert!(error.starts_with("\"child\" task 1 failed: "), "{error}");
        assert_contains(&error, expected);
    }
}

#[test]
fn a_tuple_must_have_the_fields_that_the_child_was_told_of() {
    let outcome = run(Config::new(), |topology| {
        let open = |_: &Context| {
            spout::<Json>(|_, out| {
                out.emit(JsonTuple::new(["b"], [1])?);
                Ok(Next::Finished)
            })
        };
        let stream = topology.spout("rust", open).output_fields(["a"]).stream();
        topology.bolt("child", shell_bolt("ack")).shuffle(&stream);
    });
    let expected =
        r#""rust" emitted the fields ["b"] on the stream "default", but has declared ["a"]"#;
    assert_contains(&outcome.unwrap_err().to_string(), expected);
}
