//! Shell spouts.

use std::fs;

use eyewall_runtime::{status::State, *};

use crate::{rig::*, support::*};

/// Runs a shell spout before a bolt that fails its first tuple, in a directory of its own.
fn start_spout(body: &str, log: &Log<String>) -> (Running, tempfile::TempDir) {
    let directory = tempfile::tempdir().unwrap();
    let running =
        start(Config::new().set("topology.subprocess.dir", directory.path()), |topology| {
            let stream = topology.spout("child", shell_spout(body)).own_threads().stream();
            topology.bolt("sink", collect(log)).shuffle(&stream);
            let open = |_: &Context| {
                let mut is_first = true;
                bolt::<Json, ()>(move |call, out| {
                    if matches!(call, Call::Execute(_)) && std::mem::take(&mut is_first) {
                        out.fail();
                    }
                    Ok(())
                })
            };
            topology.bolt("strict", open).shuffle(&stream);
        });
    (running, directory)
}

#[test]
fn ids_come_back_as_they_were_and_an_exit_ends_the_input() {
    let body = r#"case $command in
        next) [ $n = 0 ] && emit [0] '"id":{"a": [1.0]}' && emit [1] '"id":"7"' && emit [2]
          n=1; [ "$acks" = xx ] && exit 0;;
        fail) echo "fail $id" >>calls; emit [0] '"id":7';;
        ack) echo "ack $id" >>calls; acks=x$acks;; esac"#;
    let log = Log::default();
    let (running, directory) = start_spout(body, &log);
    assert_eq!(finish(running).unwrap().state, State::Finished);
    assert_eq!(log.all(), ["[0]", "[1]", "[2]", "[0]"]);
    let calls = fs::read_to_string(directory.path().join("calls")).unwrap();
    assert_eq!(calls, "fail {\"a\": [1.0]}\nack \"7\"\nack 7\n");
}

#[test]
fn a_child_is_told_when_it_is_activated_and_deactivated() {
    let body = r#"case $command in next) ;; *) echo $command >>calls;; esac
        [ $command = activate ] && emit [1]"#;
    let log = Log::default();
    let (running, directory) = start_spout(body, &log);
    let calls = || fs::read_to_string(directory.path().join("calls")).unwrap();
    log.wait_for(1);
    running.control().deactivate().unwrap();
    wait_until("the child is deactivated", || calls().ends_with("deactivate\n"));
    running.control().activate().unwrap();
    log.wait_for(2);
    running.stop().unwrap();
    assert_eq!(calls(), "activate\ndeactivate\nactivate\ndeactivate\n");
}

#[test]
fn a_child_need_not_answer_activate() {
    let body = r#"case $command in *activate) continue;; esac
        send '{"command":"emit","tuple":[0]}'; receive; emit "$message"; sleep 0.01"#;
    let log = Log::default();
    let (running, _directory) = start_spout(body, &log);
    assert_eq!(log.wait_for(4)[..4], ["[0]", "[2,3]", "[0]", "[2,3]"]);
    assert_eq!(errors(&running.stop().unwrap()), [""; 0]);
}

#[test]
fn a_child_that_crashes_is_started_again_and_hears_nothing_of_older_messages() {
    // Storm's own library reports an exception, and then exits with status 0.
    let body = r#"case $command in
        next) [ -e crashed ] && emit [2] && exit 0
          : >crashed; emit [1] '"id":1'; send '{"command":"error","msg":"oh no"}'; exit 0;;
        ack | fail) emit '["an outcome"]';; esac"#;
    let log = Log::default();
    let (running, _directory) = start_spout(body, &log);
    let status = finish(running).unwrap();
    assert_eq!(log.all(), ["[1]", "[2]"]);
    assert_contains(errors(&status)[1], "exited with status 0, and is started again");
}

#[test]
fn a_message_that_fails_after_the_exit_makes_the_run_end_with_an_error() {
    for body in [
        r#"[ $command = next ] && emit [1] '"id":1' && exit 0"#,
        r#"case $command$n in next0) n=1; emit [1] '"id":1';; fail*) exit 0;; esac"#,
    ] {
        let (running, _directory) = start_spout(body, &Log::default());
        assert_contains(&finish(running).unwrap_err().to_string(), "the results are incomplete");
    }
}

#[test]
fn a_child_that_dies_in_its_first_turn_ends_the_run() {
    let outcome = run(Config::new(), |topology| {
        topology.spout("child", shell_spout("exit 2"));
    });
    assert_contains(&outcome.unwrap_err().to_string(), "exited with status 2 at the start");
}
