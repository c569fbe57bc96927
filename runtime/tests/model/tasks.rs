//! A task's life: its calls, its context, and its failures.

use std::{collections::BTreeSet, thread, time::Duration};

use eyewall_runtime::{status::State, *};

use crate::support::*;

/// Logs each of its calls, as a spout or as a bolt.
struct Diary {
    name: String,
    log: Log<String>,
    /// What the spout answers once it has emitted.
    then: Next,
    emitted: bool,
}

impl Diary {
    fn open(log: &Log<String>, then: Next) -> impl Fn(&Context) -> Self + use<> {
        let log = log.clone();
        move |task| {
            log.push(format!("{} open", task.component()));
            Self { name: task.component().to_owned(), log: log.clone(), then, emitted: false }
        }
    }

    fn note(&self, call: &str) -> Result {
        self.log.push(format!("{} {call}", self.name));
        Ok(())
    }
}

impl Spout for Diary {
    type Out = u64;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if !std::mem::replace(&mut self.emitted, true) {
            self.note("next")?;
            out.emit(0);
        }
        Ok(self.then)
    }

    fn activate(&mut self) -> Result {
        self.note("activate")
    }

    fn deactivate(&mut self) -> Result {
        self.note("deactivate")
    }

    fn close(&mut self) -> Result {
        self.note("close")
    }
}

impl Bolt for Diary {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, number: u64, _: &mut Output<u64>) -> Result {
        self.note(&format!("execute {number}"))
    }

    fn flush(&mut self, why: Drain, out: &mut Output<u64>) -> Result<Flush> {
        out.emit(1);
        self.note(&format!("flush {why:?}")).map(|()| Flush::Done)
    }

    fn finish(&mut self, why: Drain, out: &mut Output<u64>) -> Result {
        out.emit(2);
        self.note(&format!("finish {why:?}"))
    }

    fn close(&mut self) -> Result {
        self.note("close")
    }
}

fn diaries(config: Config, then: Next) -> (Running, Log<String>) {
    let log = Log::default();
    let running = start(config, |topology| {
        let a = topology.spout("a", Diary::open(&log, then)).stream();
        let b = topology.bolt("b", Diary::open(&log, then)).shuffle(&a).stream();
        topology.bolt("c", Diary::open(&log, then)).shuffle(&b);
    });
    (running, log)
}

/// One component's calls. A flush may be repeated, and what it emits with it.
fn calls(log: &Log<String>, name: &str) -> String {
    let (all, mut seen) = (log.all(), BTreeSet::new());
    let own = all.iter().filter_map(|call| Some(call.strip_prefix(name)?.trim()));
    let repeats = |call: &str| call.starts_with("flush") || call == "execute 1";
    own.filter(|call| !repeats(call) || seen.insert(*call)).collect::<Vec<_>>().join(", ")
}

#[test]
fn the_end_of_input_passes_down_the_graph() {
    on_each_transport(|config| {
        let (running, log) = diaries(config, Next::Finished);
        assert_eq!(finish(running).unwrap().state, State::Finished);
        assert!(log.all()[..3].iter().all(|call| call.ends_with("open")), "{:?}", log.all());
        assert_eq!(calls(&log, "a"), "open, activate, next, close");
        let end = "flush EndOfInput, finish EndOfInput, close";
        assert_eq!(calls(&log, "b"), format!("open, execute 0, {end}"));
        assert_eq!(calls(&log, "c"), format!("open, execute 1, execute 2, {end}"));
    });
}

#[test]
fn a_handle_deactivates_activates_and_stops() {
    on_each_transport(|config| {
        let (running, log) = diaries(config, Next::Idle);
        let control = running.control().clone();
        let heard = |last| wait_until(last, || calls(&log, "a").ends_with(last));
        heard("next");
        control.deactivate().unwrap();
        heard(" deactivate");
        control.activate().unwrap();
        heard(" activate");
        control.stop().unwrap();
        assert_eq!(finish(running).unwrap().state, State::Stopped);
        let expected = "open, activate, next, deactivate, activate, deactivate, close";
        assert_eq!(calls(&log, "a"), expected);
        assert_eq!(calls(&log, "b"), "open, execute 0, flush Stop, finish Stop, close");
        assert_eq!(control.stop(), Err(ControlError::Ended));
    });
}

#[test]
fn dropping_the_handle_closes_tasks_with_no_drain() {
    let (running, log) = diaries(Config::new(), Next::Idle);
    wait_until("the tuple arrives", || calls(&log, "b").ends_with("execute 0"));
    drop(running);
    wait_until("the bolt is closed", || calls(&log, "b").ends_with("close"));
    assert_eq!(calls(&log, "b"), "open, execute 0, close");
}

#[test]
fn a_context_tells_a_task_who_and_where_it_is() {
    let log = Log::default();
    let config = over(status::Transport::Shm).set("greeting", "hello").set("size", 1);
    let status = run(config, |topology| {
        let numbers = topology.spout("Numbers", Numbers::new(0..0).open()).stream();
        let log = log.clone();
        let bolt = topology.bolt("bolt", move |task| -> Result<_> {
            assert_eq!((task.component(), task.task_count()), ("bolt", 10));
            assert_eq!((task.tasks_of("Numbers"), task.tasks_of("none")), (Some(1..2), None));
            assert_eq!(task.config().get("greeting")?, Some("hello".to_owned()));
            assert_eq!(task.config().get("size")?, Some(2));
            let thread = format!("{:?}", thread::current().id());
            log.push((task.task_id(), task.task_index(), task.worker(), thread));
            Ok(each(|_, _| ()))
        });
        bolt.executors(4).tasks(10).config("size", 2).shuffle(&numbers);
    });
    let ranges: Vec<_> = status.unwrap().executors.into_iter().map(|e| e.tasks).collect();
    assert_eq!(ranges, [1..2, 2..5, 5..8, 8..10, 10..12]);
    let tasks = log.sorted();
    assert!(tasks.iter().map(|task| (task.0, task.1)).eq((2..12).zip(0..)));
    assert!(tasks.iter().map(|task| task.2).eq([1, 1, 1, 0, 0, 0, 1, 1, 0, 0]));
    assert!(tasks.chunk_by(|a, b| a.3 == b.3).map(<[_]>::len).eq([3, 3, 2, 2]));
}

#[test]
fn a_bolt_learns_the_component_task_and_stream_of_a_tuple() {
    const SIDE: Port<u64> = Port::new("side");
    on_each_transport(|config| {
        let sources = Log::default();
        let status = run(config, |topology| {
            let from = topology.spout("from", |_| {
                spout::<u64>(|_, out| {
                    out.emit(0);
                    out.to(SIDE).emit(0);
                    Ok(Next::Finished)
                })
            });
            let (from, sources) = (from.tasks(2), sources.clone());
            let to = topology.bolt("to", move |_| {
                let sources = sources.clone();
                bolt::<u64, u64>(move |call, out| {
                    assert_eq!(out.source().is_some(), call == Call::Execute(0));
                    let name = |s: Source| format!("{} {} {}", s.component, s.task, s.stream);
                    out.source().into_iter().for_each(|source| sources.push(name(source)));
                    Ok(())
                })
            });
            to.shuffle(&from.stream()).shuffle(&from.port(SIDE));
        });
        status.unwrap();
        let expected = ["from 1 default", "from 1 side", "from 2 default", "from 2 side"];
        assert_eq!(sources.sorted(), expected);
    });
}

#[test]
fn an_idle_spout_with_a_waker_is_called_only_when_it_is_woken() {
    let (wakers, calls) = (Log::default(), Log::default());
    let _running = start(Config::new(), |topology| {
        let (wakers, calls) = (wakers.clone(), calls.clone());
        topology.spout("idle", move |task| {
            wakers.push(task.waker());
            let calls = calls.clone();
            spout::<u64>(move |_, _| {
                calls.push(());
                Ok(Next::Idle)
            })
        });
    });
    calls.wait_for(1);
    assert_eq!(settled(|| calls.count()), 1);
    wakers.all()[0].wake_by_ref();
    calls.wait_for(2);
}

#[test]
fn an_error_or_a_panic_in_any_call_ends_the_run_and_names_the_task() {
    let end = Drain::EndOfInput;
    on_each_transport(|config| {
        for (fatal, panics) in [(Call::Execute(5000), true), (Call::Execute(5000), false)]
            .into_iter()
            .chain([(Call::Flush(end), false), (Call::Finish(end), true)])
        {
            let error = run(smallest_buffers(config.clone()), |topology| {
                let numbers = topology.spout("numbers", Numbers::new(0..10_000).open()).stream();
                let frail = topology.bolt("frail", move |_| {
                    bolt::<u64, u64>(move |call, _| match call == fatal {
                        true if panics => panic!("as this test intends"),
                        true => Err("as this test intends".into()),
                        false => Ok(()),
                    })
                });
                frail.shuffle(&numbers);
            });
            let how = if panics { "panicked" } else { "failed" };
            let expected = format!("\"frail\" task 1 {how}: as this test intends");
            assert_eq!(error.unwrap_err().to_string(), expected);
        }
    });
}

#[test]
fn a_task_is_rebuilt_with_back_off_while_its_neighbour_goes_on() {
    on_each_transport(|config| {
        let (outcomes, opened, gate) = (Log::default(), Log::default(), Gate::default());
        let running = start(config, |topology| {
            let (log, opened, gate) = (outcomes.clone(), opened.clone(), gate.clone());
            let roots = topology.spout("roots", move |_| {
                let (log, mut next) = (log.clone(), 0);
                spout::<u64>(move |event, out| {
                    match event {
                        Event::Resolved(outcome) => log.push(outcome),
                        Event::Next => {
                            thread::sleep(Duration::from_millis(1));
                            out.emit_tracked(next, next);
                            next += 1;
                        }
                    }
                    Ok(Next::Emitted)
                })
            });
            let frail = topology.bolt("frail", move |task| {
                opened.push((task.task_index(), std::time::Instant::now()));
                let healthy = task.task_index() == 0 || gate.is_open();
                each(move |_, _| assert!(healthy, "as this test intends"))
            });
            let by_parity = Grouping::custom(|n: &u64, to: &mut Targets| to.add(*n as usize % 2));
            let frail = frail.tasks(2).replaceable().on_failure(OnFailure::Rebuild);
            frail.subscribe(&roots.stream(), by_parity);
        });
        let lives = opened.wait_for(6);
        assert!(lives[1..].iter().all(|(index, _)| *index == 1));
        for (pair, millis) in lives[1..6].windows(2).zip([10, 20, 40, 80]) {
            assert!(pair[1].1 - pair[0].1 >= Duration::from_millis(millis));
        }
        assert!(outcomes.wait_for(4).iter().all(|(id, failed)| failed.is_some() == (id % 2 == 1)));

        gate.open();
        let healed = |&(id, failure): &Outcome| id % 2 == 1 && failure.is_none();
        wait_until("the rebuilt task acks", || outcomes.all().iter().any(healed));
        running.control().stop().unwrap();
        let status = finish(running).unwrap();
        assert_eq!(status.counts("frail").rebuilds as usize, opened.count() - 2);
        assert_eq!(status.counts("roots").emitted as usize, outcomes.count());
    });
}

#[test]
fn an_untracked_tuple_that_a_rebuild_loses_makes_the_run_an_error() {
    let error = run(Config::new(), |topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..10).open()).stream();
        let frail = topology.bolt("frail", |_| each(|n, _| assert_ne!(n, 5, "as intended")));
        frail.replaceable().on_failure(OnFailure::Rebuild).shuffle(&numbers);
    });
    assert!(matches!(error, Err(RunError::Lost { cause }) if cause.contains("\"frail\" task 1")));
}

#[test]
fn a_stop_names_a_stuck_or_panicking_task_and_closes_the_others_once() {
    for panics in [false, true] {
        let (log, gate, entered) = (Log::default(), Gate::default(), Gate::default());
        let seconds = if panics { 60.0 } else { 0.3 };
        let config = smallest_buffers(Config::new()).set("topology.stop.timeout.secs", seconds);
        let running = start(config, |topology| {
            let flood = topology.spout("flood", Numbers::new(0..u64::MAX).open()).stream();
            let a = topology.spout("a", Diary::open(&log, Next::Idle)).stream();
            topology.bolt("b", Diary::open(&log, Next::Idle)).shuffle(&a);
            let (gate, entered) = (gate.clone(), entered.clone());
            let stuck = topology.bolt("stuck", move |_| {
                let (gate, entered) = (gate.clone(), entered.clone());
                each(move |_, _| {
                    entered.open();
                    gate.pass();
                    panic!("as this test intends");
                })
            });
            stuck.own_threads().shuffle(&flood);
        });
        entered.pass();
        running.control().stop().unwrap();
        if panics {
            gate.open();
        }
        let error = finish(running).unwrap_err();
        gate.open();
        assert_eq!(matches!(error, RunError::StopTimedOut { .. }), !panics, "{error}");
        assert!(error.to_string().contains("\"stuck\" task 4"), "{error}");
        let closes = || Vec::from_iter(log.sorted().into_iter().filter(|c| c.ends_with("close")));
        wait_until("the others are closed", || closes().len() >= 2);
        assert_eq!(closes(), ["a close", "b close"]);
    }
}
