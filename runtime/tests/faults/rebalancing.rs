//! Changing the counts of executors and workers under load.

use std::{thread, time::Duration};

use eyewall_runtime::{
    ControlError, Next, Rebalance, Running,
    status::{State, Status},
};

use crate::{
    counting::{self, check_totals},
    rig::{Notes, Rig, TRANSPORTS, is_alive, kill_worker_of, wait_for_flow, wait_until_whole},
    support::{Numbers, each, finish, spout, wait_until},
};

fn executors(status: &Status, component: &str) -> usize {
    status.executors.iter().filter(|executor| executor.component == component).count()
}

/// Returns the pid of each task.
fn homes(status: &Status) -> Vec<Option<u32>> {
    let executors = status.executors.iter();
    executors.flat_map(|e| e.tasks.clone().map(|_| status.workers[e.worker].pid)).collect()
}

fn stop_and_check(rig: &Rig, running: Running) {
    wait_for_flow(running.control(), "count");
    running.control().stop().unwrap();
    finish(running).unwrap();
    check_totals(&rig.notes);
}

/// Makes fifty rebalances, each to the workers and the executors of `source`, `relay` and `count`
/// that `counts` gives, and returns how often a task of `count` changed process.
fn rebalance_fifty_times(rig: &Rig, keys: &str, counts: impl Fn(usize) -> [usize; 4]) -> usize {
    let running = rig.start(keys);
    let (control, mut moves) = (running.control(), 0);
    for [workers, source, relay, count] in (0..50).map(counts) {
        wait_for_flow(control, "count");
        let before = homes(&control.status().unwrap());
        let request = Rebalance::new().workers(workers).executors("source", source);
        control.rebalance(request.executors("relay", relay).executors("count", count)).unwrap();

        let status = control.status().unwrap();
        let [s, r, c] = ["source", "relay", "count"].map(|name| executors(&status, name));
        assert_eq!([status.workers.len(), s, r, c], [workers, source, relay, count]);
        assert_eq!(status.tasks.len(), 14);
        moves += before.iter().zip(homes(&status)).take(8).filter(|(a, b)| *a != b).count();
    }
    stop_and_check(rig, running);
    assert_eq!(rig.notes.lines("opened").len(), 8 + moves, "a task that stays keeps its object");
    moves
}

#[test]
fn fifty_rebalances_within_processes_keep_objects_roots_and_kept_tuples() {
    let rig = Rig::new(counting::declare);
    let one_worker = |round: usize| [1, 1 + round % 2, 1 + round % 4, 1 + round * 3 % 8];
    assert_eq!(rebalance_fifty_times(&rig, "test.saves: false", one_worker), 0);
    for transport in TRANSPORTS {
        let keys =
            format!("test.saves: false, topology.workers: 2, topology.transport: {transport}");
        let two_workers = |round: usize| [2, 1 + round % 2, 1 + round % 4, 2 << (round % 3)];
        assert_eq!(rebalance_fifty_times(&rig.fresh(), &keys, two_workers), 0);
    }
}

fn rebalance_across_processes(keys: &str) {
    let counts =
        |round: usize| [1 + round * 3 % 4, 1 + round % 2, 1 + round % 3, 1 + round * 5 % 8];
    assert!(rebalance_fifty_times(&Rig::new(counting::declare), keys, counts) > 50);
}

#[test]
fn fifty_rebalances_across_processes_over_shm_end_with_exact_totals() {
    rebalance_across_processes("topology.transport: shm");
}

#[test]
fn fifty_rebalances_across_processes_over_tcp_end_with_exact_totals() {
    rebalance_across_processes("topology.transport: tcp");
}

#[test]
fn fifty_rebalances_without_acks_end_with_exact_totals() {
    rebalance_across_processes("topology.transport: tcp, topology.acker.executors: 0");
}

#[test]
fn new_workers_take_the_stateless_first_and_retired_ones_exit() {
    let rig = Rig::new(counting::declare);
    let running = rig.start("test.saves: false");
    let control = running.control();
    control.rebalance(Rebalance::new().workers(2).executors("relay", 4)).unwrap();
    let status = control.status().unwrap();
    let moved: Vec<_> = status.executors.iter().filter(|executor| executor.worker == 1).collect();
    assert!(moved.len() == 3 && moved.iter().all(|executor| executor.component == "relay"));

    control.rebalance(Rebalance::new().workers(1)).unwrap();
    wait_until("the retired worker exits", || !is_alive(status.workers[1].pid.unwrap()));
    stop_and_check(&rig, running);
}

#[test]
fn impossible_counts_are_refused_and_the_run_goes_on() {
    let rig = Rig::new(counting::declare);
    let running = rig.start("topology.workers: 2");
    let refusal = |request| running.control().rebalance(request).unwrap_err().to_string();
    assert_eq!(
        refusal(Rebalance::new().executors("count", 9)),
        r#""count" has 8 tasks, so it can have 1 to 8 executors, not 9"#
    );
    assert!(refusal(Rebalance::new().executors("count", 0)).ends_with("not 0"));
    assert_eq!(refusal(Rebalance::new().executors("sum", 1)), r#"there is no component "sum""#);
    assert_eq!(refusal(Rebalance::new().workers(5)), "there can be 1 to 4 workers, not 5");
    stop_and_check(&rig, running);
}

#[test]
fn discarding_state_is_refused_and_the_run_goes_on() {
    let rig = Rig::new(counting::declare);
    for transport in TRANSPORTS {
        let running = rig.start(&format!(
            "test.saves: false, topology.workers: 2, topology.transport: {transport}"
        ));
        let before = homes(&running.control().status().unwrap());
        for workers in [1, 4] {
            let request = Rebalance::new().workers(workers);
            let Err(ControlError::WouldDiscardState { tasks }) =
                running.control().rebalance(request)
            else {
                panic!("it was not refused");
            };
            assert!(tasks.iter().any(|task| task.component == "count"), "{tasks:?}");
            assert_eq!(homes(&running.control().status().unwrap()), before);
        }
        stop_and_check(&rig, running);
    }
}

#[test]
fn force_starts_a_task_anew_in_its_new_process() {
    let rig = Rig::new(|topology| {
        let numbers = topology.spout("a", Numbers::new(0..u64::MAX).open()).stream();
        let sink = topology.bolt("b", |task| {
            Notes::of(task).add("opened", task.worker());
            each(|_, _| {})
        });
        sink.shuffle(&numbers);
    });
    let running = rig.start("");
    let request = Rebalance::new().workers(3);
    let refusal = running.control().rebalance(request.clone()).unwrap_err().to_string();
    assert!(refusal.starts_with(r#""b" task 2 would move to another process"#), "{refusal}");
    running.control().rebalance(request.force(true)).unwrap();
    wait_for_flow(running.control(), "b");
    assert_eq!(rig.notes.numbers("opened"), [0, 1]);
    running.stop().unwrap();
}

/// `b` is held in its first call until the test lets it go.
fn held_up() -> Rig {
    Rig::new(|topology| {
        let numbers = topology.spout("a", |_| {
            let mut numbers = 0..100;
            spout::<u64>(move |_, out| {
                numbers.by_ref().for_each(|number| out.emit(number));
                Ok(Next::Idle)
            })
        });
        let sink = topology.bolt("b", |task| {
            let notes = Notes::of(task);
            each(move |number, _| {
                notes.add("arrived", number);
                notes.wait_for("go", 1);
            })
        });
        sink.tasks(2).replaceable().global(&numbers.stream());
    })
}

#[test]
fn a_drain_that_does_not_finish_in_time_is_refused_and_nothing_is_lost() {
    let rig = held_up();
    let running = rig.start("topology.workers: 2");
    rig.notes.wait_for("arrived", 1);
    let request = Rebalance::new().executors("b", 2).timeout(Duration::from_millis(300));
    let refusal = running.control().rebalance(request).unwrap_err();
    assert!(matches!(refusal, ControlError::TimedOut { .. }), "{refusal}");
    assert!(refusal.to_string().contains(r#""b" task 2"#), "{refusal}");

    rig.notes.add("go", "");
    assert_eq!(executors(&running.stop().unwrap(), "b"), 1);
    assert!(rig.notes.numbers("arrived").into_iter().eq(0..100));
}

#[test]
fn a_death_calls_a_rebalance_off_and_the_next_one_works() {
    let rig = held_up();
    let running = rig.start("topology.workers: 2");
    let control = running.control();
    let rebalance_while = |meanwhile: &dyn Fn()| {
        thread::scope(|scope| {
            let rebalance = scope.spawn(|| control.rebalance(Rebalance::new().executors("b", 2)));
            wait_until("it has begun", || control.status().unwrap().state == State::Rebalancing);
            meanwhile();
            rebalance.join().unwrap()
        })
    };
    rig.notes.wait_for("arrived", 1);
    let refusal = rebalance_while(&|| kill_worker_of(control, "b")).unwrap_err().to_string();
    assert_eq!(refusal, "the rebalance was called off: worker 1 was killed by SIGKILL");
    wait_until_whole(control);
    rebalance_while(&|| rig.notes.add("go", "")).unwrap();
}

#[test]
fn a_time_out_of_zero_rebalances_at_once_as_in_storm() {
    let rig = Rig::new(counting::declare);
    let running = rig.start("");
    let request = Rebalance::new().workers(2).executors("count", 4).timeout(Duration::ZERO);
    running.control().rebalance(request).unwrap();
    assert_eq!(executors(&running.control().status().unwrap(), "count"), 4);
    stop_and_check(&rig, running);
}

#[test]
fn healthy_rebalances_over_tcp_log_no_warning() {
    let rig = Rig::new(counting::declare);
    let state = rig.path().join("state");
    let keys =
        format!("topology.workers: 3, topology.transport: tcp, topology.state.dir: {state:?}");
    let mut supervisor = rig.spawn_logging(&keys, "");
    let control = rig.connect();
    for workers in [2, 4, 1, 3, 2] {
        wait_for_flow(&control, "count");
        control.rebalance(Rebalance::new().workers(workers)).unwrap();
    }
    control.stop().unwrap();
    assert!(supervisor.wait().success());
    check_totals(&rig.notes);

    let mut warnings = supervisor.stderr();
    warnings.retain(|line| !line.contains("io_uring cannot be used"));
    assert_eq!(warnings, [""; 0]);
}
