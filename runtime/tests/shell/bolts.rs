//! Shell bolts whose children work.

use std::{fs, time::Duration};

use eyewall_runtime::{shell::*, *};
use serde_json::json;

use crate::{rig::*, support::*};

#[test]
fn tuples_pass_through_a_child_in_order_and_are_acked_once() {
    on_each_transport(|config| {
        let (status, emitted) = through(config, 1500, r#"pass "$values"; ack"#).unwrap();
        assert_eq!(emitted, singles(0..1500));
        let counts = status.counts("numbers");
        assert_eq!((counts.acked, counts.failed), (1500, 0));
    });
}

#[test]
fn values_reach_the_next_child_as_they_were_written_whatever_their_size() {
    let log = Log::default();
    let odd = r#"[123456789012345678901234567890, 1.10, "zoë\nend\n", {"b": 1, "a": null}]"#;
    let first = format!(r#"pass '{odd}'; pass "[\"$(printf %0200000d 7)\"]"; ack"#);
    run(Config::new(), |topology| {
        let numbers = numbers(topology, 0..1, Some(&Log::default()));
        let first = topology.bolt("first", shell_bolt(&first)).shuffle(&numbers).stream();
        let second = topology.bolt("second", shell_bolt(r#"pass "$values"; ack"#)).shuffle(&first);
        topology.bolt("sink", collect(&log)).shuffle(&second.stream());
    })
    .unwrap();
    assert!(log.all() == [odd.to_owned(), format!("[\"{}7\"]", "0".repeat(199_999))]);
}

#[test]
fn a_tree_fails_if_the_child_fails_its_input_or_a_bolt_fails_what_is_anchored_to_it() {
    let outcomes = Log::default();
    let body = r#"case $values$failed in '[0]') failed=yes
        send "{\"command\":\"fail\",\"id\":$id}";; *) pass "$values"; ack;; esac"#;
    run(Config::new(), |topology| {
        let numbers = numbers(topology, 0..3, Some(&outcomes));
        let child = topology.bolt("child", shell_bolt(body)).output_fields(["n"]).shuffle(&numbers);
        let open = |_: &Context| {
            let mut has_failed = false;
            bolt::<Json, ()>(move |call, out| {
                if matches!(call, Call::Execute(tuple) if tuple.get("n") == Ok(1)) && !has_failed {
                    has_failed = true;
                    out.fail();
                }
                Ok(())
            })
        };
        topology.bolt("sink", open).shuffle(&child.stream());
    })
    .unwrap();
    let failed = Some(Failure::Failed);
    let expected = [(0, failed), (0, None), (1, failed), (1, None), (2, None)];
    assert_eq!(outcomes.sorted_by(|outcome| outcome.0), expected);
}

#[test]
fn a_child_is_told_its_place_and_the_tasks_of_each_emit_that_asks() {
    const DIRECT: Port<Json> = Port::new("direct");
    const ASKED: Port<Json> = Port::new("asked");
    // The direct emit must not be answered. Heartbeats may come ahead of the other's answer.
    let body = r#"pass "[$handshake]"; send '{"command":"emit","stream":"direct","task":5,"tuple":[]}'
        send '{"command":"emit","stream":"asked","tuple":[1],"task":0}'
        while receive; do case $message in \[*) break;; *) sync;; esac; done
        pass "[$message]"; ack"#;
    let log = Log::default();
    let status = run(Config::new().set("my.list", ["7", "x"]), |topology| {
        let numbers = numbers(topology, 0..1, Some(&Log::default()));
        let child = topology.bolt("child", shell_bolt(body)).config("my.own", true);
        let child = child.output_fields(["json"]).port_fields(ASKED, ["one"]).global(&numbers);
        let ignore = || collect(&Log::default());
        topology.bolt("all", ignore()).tasks(2).all(&child.port(ASKED));
        topology
            .bolt("direct", ignore())
            .tasks(2)
            .subscribe(&child.port(DIRECT), Grouping::direct());
        topology.bolt("sink", collect(&log)).shuffle(&child.stream());
    })
    .unwrap();
    let executed = Vec::from_iter(status.tasks.iter().map(|task| task.counts.executed));
    assert_eq!(executed, [1, 1, 1, 0, 1, 0, 2]);
    assert_eq!(log.all()[1], "[[1,2]]");

    let [handshake]: [serde_json::Value; 1] = serde_json::from_str(&log.all()[0]).unwrap();
    let conf = ["topology.name", "my.list", "my.own"].map(|key| &handshake["conf"][key]);
    assert_eq!(json!(conf), json!(["test", [7, "x"], true]));
    let context = json!({
        "taskid": 3,
        "componentid": "child",
        "task->component": {
            "1": "all", "2": "all", "3": "child", "4": "direct", "5": "direct", "6": "numbers",
            "7": "sink",
        },
        "streams": ["default", "asked", "direct"],
        "stream->outputfields": {"default": ["json"], "asked": ["one"], "direct": []},
        "stream->target->grouping": {
            "default": {"sink": {"type": "SHUFFLE"}},
            "asked": {"all": {"type": "ALL"}},
            "direct": {"direct": {"type": "DIRECT"}},
        },
        "source->stream->grouping": {"numbers": {"default": {"type": "FIELDS", "fields": []}}},
        "source->stream->fields": {"numbers": {"default": ["n"]}},
    });
    assert_eq!(handshake["context"], context);
    assert!(!std::path::Path::new(handshake["pidDir"].as_str().unwrap()).exists());
}

#[test]
fn a_drain_ticks_a_child_until_it_has_settled_its_batch() {
    // It acts on every third tick, and a tick is due only once an hour.
    let body = r#"case $message in
        *'"comp":"__system","stream":"__tick","task":-1,"tuple":[3600]'*)
          ack; ticks=$((ticks + 1)); [ $((ticks % 3)) = 0 ] || continue
          set -- $kept; emit "[$#]"; for id in $kept; do ack; done; kept=;;
        *) kept="$kept $id";; esac"#;
    for outcomes in [None, Some(&Log::default())] {
        let log = Log::default();
        run(Config::new(), |topology| {
            let numbers = numbers(topology, 0..50, outcomes);
            let batch = topology.bolt("batch", shell_bolt(body)).tick(Duration::from_secs(3600));
            topology.bolt("sink", collect(&log)).shuffle(&batch.shuffle(&numbers).stream());
        })
        .unwrap();
        assert_eq!(log.all(), ["[50]"]);
    }
}

#[test]
fn a_null_anchor_is_no_anchor() {
    let (_, emitted) =
        through(Config::new(), 2, r#"emit $values '"anchors":[null]'; ack"#).unwrap();
    assert_eq!(emitted, singles(0..2));
}

#[test]
fn a_child_that_is_declared_not_to_ack_is_drained_too() {
    let log = Log::default();
    let status = run(Config::new().set("topology.subprocess.acks.untracked", false), |topology| {
        let numbers = numbers(topology, 0..200, None);
        let child = topology.bolt("child", shell_bolt(r#"emit "$values""#)).shuffle(&numbers);
        topology.bolt("sink", collect(&log)).shuffle(&child.stream());
    });
    assert_eq!((errors(&status.unwrap()), log.all()), (vec![], singles(0..200)));
}

#[test]
fn a_drain_waits_for_the_first_batch_of_a_child_that_has_never_acked() {
    // It acks no tick, and acts on the third.
    let body = r#"case $message in
        *__tick*) ticks=$((ticks + 1)); [ $ticks = 3 ] || continue
          set -- $kept; emit "[$#]"; for id in $kept; do ack; done;;
        *) kept="$kept $id";; esac"#;
    let log = Log::default();
    run(Config::new(), |topology| {
        let numbers = numbers(topology, 0..50, None);
        let batch = topology.bolt("batch", shell_bolt(body)).tick(Duration::from_secs(3600));
        topology.bolt("sink", collect(&log)).shuffle(&batch.shuffle(&numbers).stream());
    })
    .unwrap();
    assert_eq!(log.all(), ["[50]"]);
}

#[test]
fn by_default_a_stop_has_only_short_queues_to_drain_on_the_way_to_a_child() {
    on_each_transport(|config| {
        let directory = tempfile::tempdir().unwrap();
        let log = Log::default();
        let body = r#"until [ -e open ]; do sleep 0.01; done; emit "$values"; ack"#;
        let running = start(config.set("topology.subprocess.dir", directory.path()), |topology| {
            let numbers = numbers(topology, 0..u64::MAX, None);
            let relay = topology.bolt("relay", |_| {
                bolt::<Json, Json>(|call, out| {
                    if let Call::Execute(tuple) = call {
                        out.emit(tuple);
                    }
                    Ok(())
                })
            });
            let child = topology.bolt("child", shell_bolt(body));
            let passed = child.shuffle(&relay.shuffle(&numbers).stream()).stream();
            topology.bolt("sink", collect(&log)).shuffle(&passed);
        });
        let emitted = || running.control().status().unwrap().counts("numbers").emitted;
        wait_until("the spout has begun", || emitted() > 100);
        let queued = settled(emitted);
        assert!(queued < 3000, "{queued} tuples are queued");
        fs::write(directory.path().join("open"), "").unwrap();
        let status = running.stop().unwrap();
        assert_eq!(log.all(), singles(0..status.counts("numbers").emitted));
    });
}

#[test]
fn a_grouping_by_json_fields_follows_their_key_and_refuses_a_tuple_without_them() {
    let group_by = |field: &str, tasks| {
        run(Config::new(), |topology| {
            let numbers = numbers(topology, 0..100, None);
            let open = |task: &Context| {
                let (index, count) = (task.task_index(), task.task_count());
                bolt::<Json, ()>(move |call, _| {
                    if let Call::Execute(tuple) = call {
                        assert_eq!(Key::of(tuple.get::<u64>("n")?).task_index(count), index);
                    }
                    Ok(())
                })
            };
            let sink = topology.bolt("sink", open).tasks(tasks);
            sink.subscribe(&numbers, Grouping::json_fields([field]));
        })
    };
    for tasks in [1, 3] {
        assert_eq!(group_by("n", tasks).unwrap().counts("sink").executed, 100);
        let expected = r#""numbers" task 1 failed: cannot group a tuple for "sink": the tuple has no field "m", only ["n"]"#;
        assert_eq!(group_by("m", tasks).unwrap_err().to_string(), expected);
    }
}

#[test]
fn a_slow_child_holds_its_senders_back_and_counts_as_busy() {
    let running = start(smallest_buffers(Config::new()), |topology| {
        let numbers = numbers(topology, 0..u64::MAX, None);
        topology.bolt("child", shell_bolt("sleep 0.1; ack")).shuffle(&numbers);
    });
    let status = || running.control().status().unwrap();
    wait_until("the child is at work", || status().counts("child").executed > 3);
    let before = status();
    wait_until("it has taken more", || status().counts("child").executed > 10);
    let after = status();
    assert!(after.counts("numbers").emitted < 20_000, "{:?}", after.counts("numbers"));
    let (idle, time) =
        (after.executors[0].idle - before.executors[0].idle, after.uptime - before.uptime);
    assert!(idle < time / 2, "it was idle for {idle:?} of {time:?}");
}

#[test]
fn a_child_that_answers_at_once_and_acks_slowly_holds_its_senders_back_too() {
    let directory = tempfile::tempdir().unwrap();
    let body = r#"echo $id >>todo; [ $worker ] && continue
        tail -n +1 -f todo | while read -r id; do sleep 0.02; emit [0]; ack; done & worker=$!"#;
    let log = Log::default();
    let running =
        start(Config::new().set("topology.subprocess.dir", directory.path()), |topology| {
            let numbers = numbers(topology, 0..u64::MAX, None);
            let child = topology.bolt("child", shell_bolt(body)).shuffle(&numbers);
            topology.bolt("sink", collect(&log)).shuffle(&child.stream());
        });
    log.wait_for(100);
    let counts = running.control().status().unwrap().counts("child");
    assert!(counts.executed < 2 * counts.emitted + 2000, "{counts:?}");
}

#[test]
fn syncs_that_come_unasked_let_no_tuples_pile_up_before_the_child() {
    let log = Log::default();
    let running = start(smallest_buffers(Config::new()), |topology| {
        let numbers = numbers(topology, 0..u64::MAX, None);
        let child = topology.bolt("child", shell_bolt("sleep 0.01; sync; sync; emit [0]; ack"));
        topology.bolt("sink", collect(&log)).shuffle(&child.shuffle(&numbers).stream());
    });
    log.wait_for(60);
    let counts = running.control().status().unwrap().counts("child");
    assert!(counts.executed < counts.emitted + 20, "{counts:?}");
}

/// Fails at a tuple that comes after a watermark which it is older than.
struct Punctual(Context);

impl Bolt for Punctual {
    type In = Json;
    type Out = ();

    fn execute(&mut self, tuple: JsonTuple<'_>, _: &mut Output<()>) -> Result {
        let (time, watermark) = (tuple.get_at::<Timestamp>(0)?, self.0.watermark());
        if time < watermark { Err(format!("{time} came after {watermark}").into()) } else { Ok(()) }
    }
}

#[test]
fn the_watermark_moves_on_but_never_overtakes_the_tuples_that_a_child_has() {
    let running = start(smallest_buffers(Config::new()), |topology| {
        let open = |_: &Context| {
            let mut time = 0;
            spout::<Json>(move |_, out| {
                time += 1;
                out.emit(JsonTuple::new(["time"], [time])?);
                Ok(Next::Emitted)
            })
        };
        let times = topology.spout("times", open);
        let times = times.timestamps(Duration::ZERO, |tuple| tuple.get_at(0).unwrap()).stream();
        let child = topology.bolt("child", shell_bolt(r#"pass "$values"; ack"#)).shuffle(&times);
        topology.bolt("end", |task| Punctual(task.clone())).shuffle(&child.stream());
    });
    wait_until("the watermark has come through, or the run has failed", || {
        let Ok(status) = running.control().status() else { return true };
        status.components.iter().all(|component| component.watermark > Some(3000))
    });
    running.stop().unwrap();
}

#[test]
fn a_rebalance_keeps_the_children() {
    let log = Log::default();
    let running = start(Config::new().set("topology.max.spout.pending", 8), |topology| {
        let numbers = numbers(topology, 0..u64::MAX, Some(&Log::default()));
        let child = topology.bolt("child", shell_bolt(r#"pass "[$$]"; ack"#)).tasks(2);
        topology.bolt("sink", collect(&log)).shuffle(&child.shuffle(&numbers).stream());
    });
    log.wait_for(10);
    running.control().rebalance(Rebalance::new().executors("child", 2)).unwrap();
    log.wait_for(log.count() + 50);
    assert_eq!(running.stop().unwrap().counts("numbers").failed, 0);
    let mut pids = log.sorted();
    pids.dedup();
    assert_eq!(pids.len(), 2);
    assert!(!pids.iter().any(|pid| is_running(pid.trim_matches(['[', ']']))));
}

#[test]
fn errors_and_metrics_show_in_the_status_and_standard_error_never_blocks() {
    let body = r#"printf %0300000d 0 >&2
        send '{"command":"error","msg":"it went wrong"}'; send '{"command":"from the future"}'
        send '{"command":"metrics","name":"seen","params":2}'
        send '{"command":"metrics","name":"lag","params":{"gauge":0.5}}'; ack; ack"#;
    let (status, _) = through(Config::new(), 2, body).unwrap();
    assert_eq!(errors(&status), ["it went wrong"; 2]);
    assert_eq!((status.tasks[0].counters["seen"], status.tasks[0].gauges["lag"]), (4, 0.5));
}

#[test]
fn no_shell_sees_a_command() {
    let task = testing::context("child", Config::new());
    let error = ShellBolt::open(["true; true", "$HOME"], &task).unwrap_err().to_string();
    assert_contains(&error, r#"cannot run ["true; true", "$HOME"]: No such file"#);
    let error = ShellBolt::open(["sh -c true"], &task).unwrap_err().to_string();
    assert_contains(&error, "make each word an item of its list");
}
