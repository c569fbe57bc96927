//! What a task can learn about its topology, and what it can tell the status.

use eyewall_runtime::{status::Transport, *};

use crate::support::*;

#[test]
fn a_task_is_told_every_stream_with_its_fields_and_subscribers() {
    const ODD: Port<u64> = Port::new("odd");
    let seen = Log::default();
    let log = seen.clone();
    run(Config::new(), |topology| {
        let from = topology.spout("from", Numbers::new(0..0).open());
        let from = from.output_fields(["number"]).port_fields(ODD, ["odd number"]);
        let open = move |task: &Context| {
            for StreamInfo { component, name, fields, subscribers, .. } in task.streams() {
                let bolts = Vec::from_iter(subscribers.iter().map(|it| (it.bolt, it.grouping)));
                let topology = task.topology_name();
                log.push(format!("{topology} {component} {name} {fields:?} {bolts:?}"));
            }
            each(|_, _| {})
        };
        topology.bolt("to", open).all(&from.port(ODD));
    })
    .unwrap();
    let streams = [
        r#"test from default ["number"] []"#,
        r#"test from odd ["odd number"] [("to", "all")]"#,
        "test to default [] []",
    ];
    assert_eq!(seen.all(), streams);
}

#[test]
fn an_emit_lists_exactly_the_tasks_that_execute_its_tuple() {
    let (listed, executed) = (Log::default(), Log::default());
    run(over(Transport::Shm), |topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..50).open()).stream();
        let listed = listed.clone();
        let open = move |_: &Context| {
            let listed = listed.clone();
            each(move |number, out| {
                let mut tasks = Vec::new();
                out.to_default().emit_and_list(number, &mut tasks);
                tasks.into_iter().for_each(|task| listed.push((number, task)));
            })
        };
        let relayed = topology.bolt("relay", open).shuffle(&numbers).stream();
        let groupings = [
            Grouping::all(),
            Grouping::shuffle(),
            Grouping::local_or_shuffle(),
            Grouping::global(),
            Grouping::fields(|number| Key::of(number)),
        ];
        for (index, grouping) in groupings.into_iter().enumerate() {
            let executed = executed.clone();
            let open = move |task: &Context| {
                let (executed, id) = (executed.clone(), task.task_id());
                each(move |number, _| executed.push((number, id)))
            };
            let sink = topology.bolt(&format!("sink {index}"), open).executors(3).tasks(5);
            sink.subscribe(&relayed, grouping);
        }
    })
    .unwrap();
    assert_eq!(listed.count(), 50 * (5 + 4));
    assert_eq!(listed.sorted(), executed.sorted());
}

#[test]
fn the_status_shows_reported_errors_and_work_that_is_done_elsewhere() {
    let running = start(Config::new(), |topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..1).open()).stream();
        topology.spout("quiet", |_| spout::<u64>(|_, _| Ok(Next::Idle)));
        let open = |task: &Context| {
            let task = task.clone();
            each(move |number, out| {
                out.set_busy(true);
                task.report_error(format_args!("{number} is too small"));
            })
        };
        topology.bolt("busy", open).shuffle(&numbers);
    });
    let status = || running.control().status().unwrap();
    wait_until("the error shows", || !status().tasks[0].errors.is_empty());
    let before = status();
    assert_eq!(before.tasks[0].errors[0].message, "0 is too small");
    let quiet = |status: &status::Status| status.executors[2].idle;
    wait_until("time passes", || quiet(&status()) > quiet(&before) * 2);
    assert_eq!(status().executors[0].idle, before.executors[0].idle);
}
