//! How watermarks move: with idle, finished and blocked sources, at a stop, and through a rebalance.

use std::time::{Duration, Instant};

use eyewall_runtime::{windows::Windows, *};

use crate::{
    rig::*,
    support::{
        Gate, Log, finish, on_each_transport, run, smallest_buffers, spout, start, wait_until,
    },
};

const IDLE: &str = "topology.watermark.idle.secs";

fn tens() -> Windows {
    Windows::tumbling(millis(10))
}

#[test]
fn a_tuple_is_late_once_it_is_more_than_the_disorder_behind() {
    on_each_transport(|config| {
        let (closed, late) = (Log::default(), Log::default());
        let script = Script::of([0, 9, 14, 9, 8, 15, 10, 9]);
        let running = start(config, |topology| {
            let source = script.spout(topology, "source").timestamps(millis(5), |&time| time);
            log_windows(topology, &source.stream(), tens(), &closed).tasks(3);
            log_tuples(topology, "late", &source.late(), &late);
        });
        wait_for_watermark(&running, "windows", 10);
        assert_eq!(closed.wait_for(1), [(0, 10, vec![0, 9, 9])]);
        script.end();
        let status = finish(running).unwrap();
        assert_eq!(closed.all()[1..], [(10, 20, vec![10, 14, 15])]);
        assert_eq!((late.all(), status.counts("source").late), (vec![8, 9], 2));
    });
}

#[test]
fn the_slowest_source_holds_time_back_until_it_finishes() {
    let closed = Log::default();
    let (fast, slow) = (Script::of([1, 35]), Script::of([2, 12]));
    let running = start(Config::new(), |topology| {
        let both = [fast.stream(topology, "fast"), slow.stream(topology, "slow")];
        let both = union(topology, both);
        log_windows(topology, &both, tens(), &closed);
    });
    wait_for_watermark(&running, "windows", 12);
    slow.add([13]);
    slow.end();
    wait_for_watermark(&running, "windows", 35);
    running.stop().unwrap();
    // The stop has closed nothing.
    assert_eq!(closed.all(), [(0, 10, vec![1, 2]), (10, 20, vec![12, 13])]);
}

#[test]
fn an_idle_source_is_left_out_and_a_finished_one_does_not_end_time() {
    let (closed, late) = (Log::default(), Log::default());
    let (finished, idle) = (Script::of([1, 25]), Script::default());
    let running = start(Config::new().set(IDLE, 0.02), |topology| {
        // Its timestamps are assigned in a bolt, which learns from the spout that it is idle.
        let lines = idle.spout(topology, "idle").stream();
        let parsed = topology.filter("parse", &lines, |_| true);
        let parsed = parsed.timestamps(Duration::ZERO, |&time| time).stream();
        let both = [finished.end().stream(topology, "finished"), parsed];
        let both = union(topology, both);
        let windows = log_windows(topology, &both, tens(), &closed);
        log_tuples(topology, "late", &windows.late_input(), &late);
    });
    wait_for_watermark(&running, "windows", 25);
    idle.add([3, 21, 31]);
    wait_for_watermark(&running, "windows", 31);
    let status = running.stop().unwrap();
    assert_eq!(closed.all(), [(0, 10, vec![1]), (20, 30, vec![21, 25])]);
    assert_eq!((late.all(), status.counts("windows").late), (vec![3], 1));
}

#[test]
fn a_task_that_gets_no_tuples_from_a_busy_source_goes_idle() {
    let closed = Log::default();
    let script = Script::default();
    let running = start(Config::new().set(IDLE, 0.05), |topology| {
        let lines = script.spout(topology, "source").stream();
        let parse = topology.filter("parse", &lines, |_| true).executors(2);
        let parse = parse.grouping(Grouping::global()).timestamps(Duration::ZERO, |&time| time);
        log_windows(topology, &parse.stream(), tens(), &closed);
    });
    let mut times = 0..;
    wait_until("a window closes", || {
        script.add(times.next());
        closed.count() > 0
    });
    running.stop().unwrap();
    assert_eq!(closed.all()[0], (0, 10, Vec::from_iter(0..10)));
}

#[test]
fn a_source_that_is_held_by_backpressure_is_not_idle() {
    const TUPLES: Timestamp = 10_000;
    let timeout = Duration::from_millis(100);
    let (closed, gate) = (Log::default(), Gate::default());
    let (held, ahead) = (Script::of(0..TUPLES), Script::of([TUPLES]));
    let config = smallest_buffers(Config::new()).set(IDLE, timeout.as_secs_f64());
    let running = start(config, |topology| {
        let lines = held.end().spout(topology, "held").own_threads().stream();
        let parse = topology.filter("parse", &lines, |_| true).own_threads();
        let parse = parse.timestamps(Duration::ZERO, |&time| time).stream();
        let gate = gate.clone();
        let blocked = topology.sink("blocked", &lines, move |_| {
            gate.pass();
            Ok(())
        });
        blocked.own_threads();
        let both = [parse, ahead.end().stream(topology, "ahead")];
        let both = union(topology, both);
        log_windows(topology, &both, tens(), &closed);
    });
    let began = Instant::now();
    wait_until("the time-out has long passed", || began.elapsed() > 4 * timeout);
    gate.open();
    assert_eq!(finish(running).unwrap().counts("windows").late, 0);
    assert_eq!(closed.all().iter().map(|it| it.2.len() as i64).sum::<i64>(), TUPLES + 1);
}

#[test]
fn a_source_that_is_far_ahead_is_slowed_but_not_by_one_that_is_silent() {
    const TUPLES: Timestamp = 50_000;
    // On one thread the two spouts take turns, so a busy machine cannot make one of them fall silent.
    let config = smallest_buffers(Config::new())
        .set("topology.worker.threads", 1)
        .set("topology.watermark.max.drift.secs", 1);
    let seen = Log::default();
    let running = start(config, |topology| {
        let mut source = |name, step: usize| {
            let open = move |_: &Context| {
                let mut times = (0..).step_by(step).take(TUPLES as usize);
                spout::<Timestamp>(move |_, out| {
                    let Some(time) = times.next() else { return Ok(Next::Idle) };
                    out.emit(time);
                    Ok(Next::Emitted)
                })
            };
            topology.spout(name, open).timestamps(Duration::ZERO, |&time| time).stream()
        };
        let (slow, fast) = (source("slow", 1), source("fast", 1000));
        let seen = seen.clone();
        let sink = topology.sink("sink", &slow, move |time| {
            seen.push(time);
            Ok(())
        });
        sink.shuffle(&fast);
    });
    let seen = seen.wait_for(2 * TUPLES as usize);
    running.stop().unwrap();
    let until_slow_is_done = seen.iter().take_while(|&&time| time != TUPLES - 1);
    let ahead = until_slow_is_done.filter(|&&time| time >= TUPLES).count();
    assert!(ahead < TUPLES as usize / 2, "{ahead}");
}

/// Keeps its tuples until it is flushed.
struct Batch {
    kept: Vec<Timestamp>,
}

impl Bolt for Batch {
    type In = Timestamp;
    type Out = Timestamp;

    fn execute(&mut self, time: Timestamp, _: &mut Output<Timestamp>) -> Result {
        self.kept.push(time);
        Ok(())
    }

    fn watermark(&mut self, watermark: Timestamp, _: &mut Output<Timestamp>) -> Result<Timestamp> {
        Ok(self.kept.iter().copied().fold(watermark, Timestamp::min))
    }

    fn flush(&mut self, _: Drain, out: &mut Output<Timestamp>) -> Result<Flush> {
        self.kept.drain(..).for_each(|time| out.emit(time));
        Ok(Flush::Done)
    }
}

#[test]
fn a_bolt_can_hold_the_watermark_back_and_is_flushed_when_its_own_input_ends() {
    let closed = Log::default();
    let (script, endless) = (Script::of([5, 25]), Script::default());
    let running = start(Config::new(), |topology| {
        endless.spout(topology, "endless");
        let source = script.stream(topology, "source");
        let batch = topology.bolt("batch", |_| Batch { kept: Vec::new() }).shuffle(&source);
        log_windows(topology, &batch.stream(), tens(), &closed);
    });
    wait_for_watermark(&running, "source", 25);
    wait_for_watermark(&running, "windows", 5);
    script.end();
    assert_eq!(closed.wait_for(2), [(0, 10, vec![5]), (20, 30, vec![25])]);
}

#[test]
fn a_bolt_that_holds_tuples_back_does_not_go_idle_with_its_source() {
    let closed = Log::default();
    let (quiet, busy) = (Script::of([5, 25]), Script::of([1]));
    let running = start(Config::new().set(IDLE, 0.02), |topology| {
        let source = quiet.stream(topology, "quiet");
        let batch = topology.bolt("batch", |_| Batch { kept: Vec::new() }).shuffle(&source);
        // This shows when the quiet source has gone idle.
        let busy = busy.stream(topology, "busy");
        topology.filter("witness", &source, |_| false).shuffle(&busy);
        let both = union(topology, [batch.stream(), busy]);
        log_windows(topology, &both, tens(), &closed);
    });
    wait_for_watermark(&running, "batch", 5);
    busy.add([100]);
    wait_for_watermark(&running, "witness", 100);
    wait_for_watermark(&running, "windows", 5);
    quiet.end();
    busy.end();
    assert_eq!(finish(running).unwrap().counts("windows").late, 0);
    assert_eq!(closed.all()[..2], [(0, 10, vec![1, 5]), (20, 30, vec![25])]);
}

#[test]
fn a_greater_disorder_after_a_restart_opens_no_closed_window() {
    let state = tempfile::tempdir().unwrap();
    let config = Config::new().set("topology.state.dir", state.path().to_str().unwrap());
    let (closed, late) = (Log::default(), Log::default());
    let script = Script::of([25]);
    let declare = |topology: &mut TopologyBuilder, disorder| {
        let source = script.spout(topology, "source").timestamps(millis(disorder), |&time| time);
        log_windows(topology, &source.stream(), tens(), &closed);
        log_tuples(topology, "late", &source.late(), &late);
    };
    let running = start(config.clone(), |topology| declare(topology, 0));
    wait_for_watermark(&running, "windows", 25);
    running.stop().unwrap();
    script.add([15, 60, 30]);
    script.end();
    run(config, |topology| declare(topology, 50)).unwrap();
    assert_eq!((late.all(), closed.count()), (vec![15], 3));
}

#[test]
fn a_watermark_does_not_overtake_combined_tuples() {
    let closed = Log::default();
    let status = run(Config::new(), |topology| {
        let source = Script::of(0..3000).end().stream(topology, "source");
        let pairs = topology.map("pair", &source, |time| (time, 1_u64)).stream();
        let times = topology.map("time", &pairs, |(time, _)| time);
        let times = times.grouping(Grouping::combining(|total, more| *total += more)).stream();
        log_windows(topology, &times, tens(), &closed);
    });
    assert_eq!((status.unwrap().counts("windows").late, closed.count()), (0, 300));
}

#[test]
fn time_and_open_windows_outlast_a_rebalance_and_a_stop() {
    for guarantee in ["at-least-once", "exactly-once"] {
        let state = tempfile::tempdir().unwrap();
        let config = Config::new()
            .set("topology.guarantee", guarantee)
            .set("topology.state.dir", state.path().to_str().unwrap())
            .set("topology.workers", 2);
        let (closed, late) = (Log::default(), Log::default());
        let script = Script::of([1, 12]);
        let declare = |topology: &mut TopologyBuilder| {
            let lines = script.spout(topology, "source").stream();
            let parse = topology.filter("parse", &lines, |_| true).timestamps(millis(1), |&it| it);
            log_windows(topology, &parse.stream(), tens(), &closed).tasks(2);
            log_tuples(topology, "late", &parse.late(), &late);
        };
        let running = start(config.clone(), declare);
        wait_for_watermark(&running, "windows", 11);
        running.control().rebalance(Rebalance::new().workers(3).executors("windows", 2)).unwrap();
        script.add([10, 14]);
        wait_for_watermark(&running, "windows", 13);
        running.stop().unwrap();
        assert_eq!(closed.all(), [(0, 10, vec![1])], "{guarantee}");

        script.add([12, 13]);
        script.end();
        run(config, declare).unwrap();
        assert_eq!(closed.all()[1..], [(10, 20, vec![12, 13, 14])], "{guarantee}");
        assert_eq!(late.all(), [10, 12], "{guarantee}");
    }
}

#[test]
fn a_timestamp_out_of_range_fails_its_task() {
    let failed = run(Config::new(), |topology| {
        Script::of([Timestamp::MAX]).end().stream(topology, "source");
    });
    let error = failed.unwrap_err().to_string();
    assert!(error.contains("source") && error.contains("9223372036854775807"), "{error}");
}
