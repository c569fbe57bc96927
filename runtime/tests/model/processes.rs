//! What only real worker processes can show. Their tasks share nothing with the test, so they check
//! their own inputs and the test reads their counts.

use eyewall_runtime::{status::Transport, testing::start_workers, *};

use crate::{building::idle, support::*};

const BETWEEN_PROCESSES: [Transport; 2] = [Transport::Shm, Transport::Tcp];

#[test]
fn every_grouping_and_its_acks_work_between_processes() {
    let topology = build(|topology| {
        let from = topology.spout("from", Numbers::new(0..1200).tracked(&Log::default()).open());
        let from = from.executors(3).stream();
        let key = |number: &u64| Key::of(format!("key {}", number / 6));
        let fields = topology.bolt("fields", move |task| {
            let index = task.task_index();
            each(move |number, _| assert_eq!(key(&number).task_index(4), index))
        });
        fields.executors(2).tasks(4).fields(&from, key);
        let route = topology.bolt("route", |task| {
            let last = task.tasks_of("direct").unwrap().end - 1;
            each(move |number, out| out.direct(last).emit(number))
        });
        let direct = topology.bolt("direct", |_| {
            each(|number, out| {
                if number % 10 == 0 {
                    out.fail();
                }
            })
        });
        direct.executors(2).subscribe(&route.shuffle(&from).stream(), Grouping::direct());
        for (name, grouping) in [
            ("shuffle", Grouping::shuffle()),
            ("load-aware", Grouping::load_aware()),
            ("local", Grouping::local_or_shuffle()),
            ("partial", Grouping::partial_key(|_| Key::of("hot"))),
            ("all", Grouping::all()),
            ("global", Grouping::global()),
            ("none", Grouping::none()),
            ("custom", Grouping::custom(|_: &u64, targets: &mut Targets| targets.add(1))),
        ] {
            topology.bolt(name, idle).executors(2).subscribe(&from, grouping);
        }
    });
    for transport in BETWEEN_PROCESSES {
        let config = over(transport).set("topology.workers", 3);
        let status = finish(start_workers(&topology, config).unwrap()).unwrap();
        let shares = |name| {
            let tasks = status.tasks.iter().filter(|task| task.name.component == name);
            tasks.map(|task| task.counts.executed).collect::<Vec<_>>()
        };
        assert_eq!((status.counts("from").acked, status.counts("from").failed), (1080, 120));
        assert_eq!([shares("shuffle"), shares("partial"), shares("local")], [[600, 600]; 3]);
        assert_eq!([shares("direct"), shares("custom")], [[0, 1200]; 2]);
        assert_eq!([shares("all"), shares("global")], [[1200, 1200], [1200, 0]]);
        for name in ["fields", "load-aware", "none"] {
            assert_eq!(status.counts(name).executed, 1200);
        }
    }
}

#[test]
fn an_error_or_a_panic_in_a_worker_comes_back_with_its_task() {
    let topology = build(|topology| {
        let flood = topology.spout("flood", Numbers::new(0..u64::MAX).open()).stream();
        let frail = topology.bolt("frail", |task| {
            let panics = task.config().get("panics").unwrap() == Some(true);
            bolt::<u64, u64>(move |call, _| match call {
                // Unlike `panic!`, this prints nothing.
                Call::Execute(5000) if panics => std::panic::resume_unwind(Box::new("oh")),
                Call::Execute(5000) => Err("no".into()),
                _ => Ok(()),
            })
        });
        frail
            .executors(2)
            .subscribe(&flood, Grouping::custom(|_: &u64, to: &mut Targets| to.add(0)));
    });
    for transport in BETWEEN_PROCESSES {
        for (panics, how) in [(true, "panicked: oh"), (false, "failed: no")] {
            let config = over(transport).set("panics", panics);
            let error = start_workers(&topology, config).and_then(finish).unwrap_err();
            assert_eq!(error.to_string(), format!("\"frail\" task 2 {how}"));
        }
    }
}

#[test]
fn a_worker_that_has_built_another_topology_is_refused() {
    let topology = build(|topology| {
        topology.version(std::process::id().to_string());
        topology.spout("in", Numbers::new(0..1).open());
    });
    let error = start_workers(&topology, Config::new()).unwrap_err().to_string();
    assert!(error.starts_with("worker 0 built another topology"), "{error}");
}
