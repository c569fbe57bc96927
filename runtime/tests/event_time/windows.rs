//! The bounds of windows, processing time, and what windows refuse.

use std::time::{Duration, SystemTime};

use eyewall_runtime::{
    windows::{KeyedStream, Windows},
    *,
};

use crate::{
    rig::*,
    support::{Log, Numbers, finish, run, start, wait_until},
};

fn windows_of(times: &[Timestamp], disorder: i64, windows: Windows) -> Vec<Closed> {
    let closed = Log::default();
    run(Config::new(), |topology| {
        let source = Script::of(times.to_vec()).end().spout(topology, "source");
        let source = source.timestamps(millis(disorder), |&time| time).stream();
        log_windows(topology, &source, windows, &closed);
    })
    .unwrap();
    closed.all()
}

#[test]
fn windows_have_the_bounds_that_flink_gives_them() {
    let times = [0, 9, 10, 5, 15, 12, 25, 36];
    assert_eq!(
        windows_of(&times, 3, Windows::tumbling(millis(10))),
        [(0, 10, vec![0, 9]), (10, 20, vec![10, 12, 15]), (20, 30, vec![25]), (30, 40, vec![36])]
    );
    assert_eq!(
        windows_of(&times, 5, Windows::session(millis(10))),
        [(0, 35, vec![0, 5, 9, 10, 12, 15, 25]), (36, 46, vec![36])]
    );
}

#[test]
fn sliding_windows_hold_what_storms_do() {
    let times = [603, 605, 607, 618, 626, 636];
    let closed = windows_of(&times, 5, Windows::sliding(millis(20), millis(10)));
    let expected: [&[_]; 5] = [&times[..3], &times[..4], &[618, 626], &[626, 636], &[636]];
    assert_eq!(Vec::from_iter(closed.iter().map(|(.., times)| &times[..])), expected);
}

#[test]
fn a_session_stays_open_for_a_tuple_at_its_very_end() {
    let closed = Log::default();
    let main = Script::of([0]);
    let running = start(Config::new(), |topology| {
        // The watermark moves on a tuple that the windows never see.
        let seen = main.spout(topology, "main").timestamps(millis(1), |&time| time).stream();
        let seen = topology.filter("seen", &seen, |&time| time != 11).stream();
        log_windows(topology, &seen, Windows::session(millis(10)), &closed);
    });
    main.add([11]);
    // A session bolt shows a watermark that is a millisecond behind that of its input.
    wait_for_watermark(&running, "windows", 9);
    main.add([10]);
    main.end();
    finish(running).unwrap();
    assert_eq!(closed.all(), [(0, 20, vec![0, 10])]);
}

#[test]
fn windows_in_processing_time_close_by_the_clock_with_no_further_tuple() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as Timestamp;
    for (windows, copies) in [
        (Windows::tumbling(millis(30)), 1),
        (Windows::sliding(millis(30), millis(10)), 3),
        (Windows::session(millis(30)), 1),
        (Windows::tumbling_count(5), 1),
    ] {
        let closed = Log::default();
        let began = now();
        let _running = start(Config::new(), |topology| {
            let source = Script::of(0..100).spout(topology, "source").stream();
            let closed = closed.clone();
            let keyed = KeyedStream::processing_time_by(&source, |number| number % 2);
            let count =
                topology.window_count("count", &keyed, windows, move |_, window, count, _| {
                    closed.push((window, now(), count));
                    Ok(())
                });
            let _: Stream<()> = count.executors(2).stream();
        });
        let total = || closed.all().iter().map(|(.., count)| count).sum::<u64>();
        wait_until("every tuple is counted", || total() >= 100 * copies);
        assert_eq!(total(), 100 * copies, "{windows:?}");
        for (window, closed_at, _) in closed.all() {
            assert!(began < window.end && window.end - 1 <= closed_at, "{window:?} at {closed_at}");
        }
    }
}

#[test]
fn the_end_of_the_input_closes_windows_in_processing_time() {
    for (windows, expected) in [
        (Windows::session(Duration::from_secs(3600)), vec![vec![3, 1, 2]]),
        (Windows::tumbling_count(2), vec![vec![3, 1], vec![2]]),
    ] {
        let closed = Log::default();
        run(Config::new(), |topology| {
            let source = Script::of([3, 1, 2]).end().spout(topology, "source").stream();
            let keyed = KeyedStream::processing_time(&source, |_| &());
            let closed = closed.clone();
            topology.window_tuples("all", &keyed, windows, move |_, _, all, _: &mut Output<()>| {
                closed.push(all.to_vec());
                Ok(())
            });
        })
        .unwrap();
        assert_eq!(closed.all(), expected);
    }
}

#[test]
fn a_window_refuses_tracked_tuples_and_says_why() {
    let failed = run(Config::new(), |topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..3).tracked(&Log::default()).open());
        let times = topology.map("time", &numbers.stream(), |number| number as Timestamp);
        let times = times.timestamps(Duration::ZERO, |&time| time).stream();
        log_windows(topology, &times, Windows::tumbling(millis(10)), &Log::default());
    });
    let error = failed.unwrap_err().to_string();
    assert!(error.contains("\"windows\"") && error.contains("count it twice"), "{error}");
}

#[test]
fn windows_that_could_never_work_are_not_built() {
    let refusal = |is_timed: bool, windows| {
        let mut topology = Topology::builder("refused");
        let script = Script::default();
        let source = match is_timed {
            true => script.stream(&mut topology, "source"),
            false => script.spout(&mut topology, "source").stream(),
        };
        log_windows(&mut topology, &source, windows, &Log::default());
        topology.build().unwrap_err().to_string()
    };
    for (is_timed, windows, cause) in [
        (false, Windows::tumbling(millis(1)), "\"source\" has no watermarks"),
        (true, Windows::tumbling(Duration::ZERO), "cannot be zero"),
        (true, Windows::session(Duration::ZERO), "cannot be zero"),
        (true, Windows::tumbling_count(0), "cannot be zero"),
        (true, Windows::tumbling(Duration::from_micros(1500)), "whole number of milliseconds"),
        (true, Windows::session(Duration::MAX), "whole number of milliseconds"),
        (true, Windows::sliding(millis(5), millis(6)), "slide is longer"),
    ] {
        let error = refusal(is_timed, windows);
        assert!(error.contains("\"windows\"") && error.contains(cause), "{error}");
    }
}

#[test]
fn windows_whose_rows_would_depend_on_timing_are_not_built() {
    let refusal = |declare: fn(&mut TopologyBuilder, [Stream<Timestamp>; 2])| {
        let mut topology = Topology::builder("refused");
        let source = Script::default().spout(&mut topology, "source");
        let source = source.timestamps(Duration::ZERO, |&time| time);
        declare(&mut topology, [source.stream(), source.late()]);
        topology.build().unwrap_err().to_string()
    };
    let error = refusal(|topology, [_, late]| {
        let passed = topology.filter("pass", &late, |_| true).stream();
        log_windows(topology, &passed, Windows::tumbling_count(1), &Log::default());
    });
    assert!(error.contains("\"pass\" has no watermarks"), "{error}");
    let error = refusal(|topology, [on_time, _]| {
        let windows = log_windows(topology, &on_time, Windows::tumbling_count(1), &Log::default());
        windows.timestamps(Duration::ZERO, |()| 0);
    });
    assert!(error.contains("cannot assign `timestamps`"), "{error}");
}

#[test]
fn a_tuple_that_breaks_the_watermarks_promise_is_not_dropped_in_silence() {
    let script = Script::of([100]);
    let running = start(Config::new(), |topology| {
        let source = script.stream(topology, "source");
        let earlier = topology.map("earlier", &source, |time| time - 50).stream();
        log_windows(topology, &earlier, Windows::tumbling(millis(10)), &Log::default());
    });
    wait_for_watermark(&running, "windows", 100);
    script.add([101]);
    let error = finish(running).unwrap_err().to_string();
    assert!(error.contains("the time 51 came behind the watermark 100"), "{error}");
}

#[test]
fn a_spout_that_fails_a_tuple_upstream_of_a_window_says_that_it_may_count_twice() {
    let status = run(Config::new(), |topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..1).tracked(&Log::default()).open());
        let loose =
            topology.flat_map("loose", &numbers.stream(), |number, out: &mut Output<u64>| {
                out.unanchored().emit(number);
                out.fail();
                Ok(())
            });
        let keyed = KeyedStream::processing_time(&loose.stream(), |_| &());
        let ignore = |_: &(), _, _, _: &mut Output<()>| Ok(());
        topology.window_count("count", &keyed, Windows::tumbling_count(5), ignore);
    });
    let errors = Vec::from_iter(status.unwrap().tasks.into_iter().flat_map(|task| task.errors));
    assert!(errors[0].message.contains("\"count\" may count its replay twice"), "{errors:?}");
}

#[test]
fn windows_of_another_length_refuse_the_saved_ones() {
    let state = tempfile::tempdir().unwrap();
    let config = Config::new().set("topology.state.dir", state.path().to_str().unwrap());
    let declare = |length| {
        move |topology: &mut TopologyBuilder| {
            let source = Script::of([1]).stream(topology, "source");
            log_windows(topology, &source, Windows::tumbling(millis(length)), &Log::default());
        }
    };
    let running = start(config.clone(), declare(10));
    wait_for_watermark(&running, "windows", 1);
    running.stop().unwrap();
    let error = run(config, declare(20)).unwrap_err().to_string();
    assert!(error.contains("windows of 10 ms"), "{error}");
}

#[test]
fn closed_windows_leave_nothing_in_a_checkpoint() {
    let state = tempfile::tempdir().unwrap();
    let config = Config::new()
        .set("topology.guarantee", "exactly-once")
        .set("topology.state.dir", state.path().to_str().unwrap());
    let script = Script::of(0..5000);
    let running = start(config, |topology| {
        let keyed = KeyedStream::event_time(&script.stream(topology, "source"), |it| it, |&it| it);
        for (name, windows) in [
            ("sliding", Windows::sliding(millis(4), millis(2))),
            ("session", Windows::session(millis(2))),
            ("count", Windows::tumbling_count(1)),
        ] {
            topology.window_count(name, &keyed, windows, |_, _, _, _: &mut Output<()>| Ok(()));
        }
    });
    wait_for_watermark(&running, "source", 4999);
    running.control().checkpoint().unwrap();
    let bytes = running.control().status().unwrap().checkpoints.unwrap().last.unwrap().bytes;
    assert!(bytes < 2000, "{bytes}");
    script.end();
    finish(running).unwrap();
}
