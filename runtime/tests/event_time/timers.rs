//! Timers for each key.

use eyewall_runtime::*;

use crate::{
    rig::*,
    support::{Log, finish, run, start, wait_until},
};

/// A timer's key and time, and the time at which it was taken.
type Fired = (Timestamp, Timestamp, Timestamp);

/// Hands each tuple to a script that sets timers, and logs those that are due.
struct Alarms {
    timers: Timers<Timestamp>,
    on_tuple: fn(&mut Timers<Timestamp>, Timestamp),
    log: Log<Fired>,
}

impl Alarms {
    fn fire(&mut self) {
        while let Some((key, time)) = self.timers.next_due() {
            self.log.push((key, time, self.timers.now()));
        }
    }
}

impl Bolt for Alarms {
    type In = Timestamp;
    type Out = ();

    fn execute(&mut self, time: Timestamp, _: &mut Output<()>) -> Result {
        (self.on_tuple)(&mut self.timers, time);
        Ok(())
    }

    fn watermark(&mut self, watermark: Timestamp, _: &mut Output<()>) -> Result<Timestamp> {
        self.fire();
        Ok(watermark)
    }

    fn wake(&mut self, _: &mut Output<()>) -> Result {
        self.fire();
        Ok(())
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        states.add_timers("alarms", &mut self.timers);
    }
}

fn start_alarms(
    config: Config,
    script: &Script,
    timers: fn(&Context) -> Result<Timers<Timestamp>>,
    on_tuple: fn(&mut Timers<Timestamp>, Timestamp),
) -> (Running, Log<Fired>) {
    let fired = Log::default();
    let log = fired.clone();
    let running = start(config, |topology| {
        let source = script.stream(topology, "source");
        let open = move |task: &_| {
            timers(task).map(|timers| Alarms { timers, on_tuple, log: log.clone() })
        };
        topology.bolt("alarms", open).shuffle(&source);
    });
    (running, fired)
}

#[test]
fn event_timers_fire_once_in_order_unless_they_are_cancelled() {
    let script = Script::of([0]);
    let (running, fired) =
        start_alarms(Config::new(), &script, Timers::event_time, |timers, time| {
            if time == 0 {
                for (key, time) in [(1, 30), (2, 20), (1, 10), (1, 10), (2, 5), (2, 21)] {
                    timers.set(key, time);
                }
                assert!(timers.cancel(2, 5) && !timers.cancel(2, 5) && !timers.cancel(3, 5));
            }
        });
    script.add([20]);
    assert_eq!(fired.wait_for(2), [(1, 10, 20), (2, 20, 20)]);
    script.end();
    finish(running).unwrap();
    assert_eq!(fired.all()[2..], [(2, 21, Timestamp::MAX), (1, 30, Timestamp::MAX)]);
}

#[test]
fn a_timer_that_is_set_behind_the_watermark_fires_at_once_even_after_the_end_of_time() {
    let fired = Log::default();
    let (timed, untimed) = (Script::of([50]), Script::default());
    let running = start(Config::new(), |topology| {
        let timed = timed.stream(topology, "timed");
        let untimed = untimed.spout(topology, "untimed").stream();
        let log = fired.clone();
        let open = move |task: &_| {
            let on_tuple = |timers: &mut Timers<_>, time| timers.set(0, time);
            Timers::event_time(task).map(|timers| Alarms { timers, on_tuple, log: log.clone() })
        };
        topology.bolt("alarms", open).shuffle(&timed).shuffle(&untimed);
    });
    fired.wait_for(1);
    untimed.add([20, 60]);
    assert_eq!(fired.wait_for(2)[1], (0, 20, 50));
    timed.end();
    fired.wait_for(3);
    untimed.add([70]);
    assert_eq!(fired.wait_for(4)[3], (0, 70, Timestamp::MAX));
    running.stop().unwrap();
}

#[test]
fn event_timers_are_refused_where_no_watermark_comes() {
    let failed = run(Config::new(), |topology| {
        let source = Script::default().spout(topology, "source").stream();
        let open = |task: &_| {
            let log = Log::default();
            Timers::event_time(task).map(|timers| Alarms { timers, on_tuple: set_overdue, log })
        };
        topology.bolt("alarms", open).shuffle(&source);
    });
    let error = failed.unwrap_err().to_string();
    assert!(error.contains("none of its inputs has watermarks"), "{error}");
}

#[test]
fn cancelled_timers_leave_nothing_in_a_checkpoint() {
    let state = tempfile::tempdir().unwrap();
    let config = Config::new()
        .set("topology.guarantee", "exactly-once")
        .set("topology.state.dir", state.path().to_str().unwrap());
    let script = Script::of(0..5000);
    let (running, _) = start_alarms(config, &script, Timers::event_time, |timers, key| {
        timers.set(key, 1 << 40);
        assert!(timers.cancel(key, 1 << 40));
    });
    wait_for_watermark(&running, "alarms", 4999);
    running.control().checkpoint().unwrap();
    let bytes = running.control().status().unwrap().checkpoints.unwrap().last.unwrap().bytes;
    assert!(bytes < 2000, "{bytes}");
}

fn processing_timers(task: &Context) -> Result<Timers<Timestamp>> {
    Ok(Timers::processing_time(task))
}

/// Sets a timer, keyed by the tuple, for that many milliseconds from now.
fn set_after(timers: &mut Timers<Timestamp>, delay: Timestamp) {
    let now = timers.now();
    timers.set(delay, now + delay);
}

#[test]
fn processing_timers_wake_an_idle_bolt_and_none_is_early() {
    let script = Script::of([0]);
    let (running, fired) = start_alarms(Config::new(), &script, processing_timers, |timers, _| {
        for delay in [3_600_000, 60, 20] {
            set_after(timers, delay);
        }
    });
    let fired = fired.wait_for(2);
    assert!(fired.iter().all(|&(key, time, at)| key <= 60 && time <= at), "{fired:?}");
    script.end();
    finish(running).unwrap();
}

#[test]
fn a_processing_timer_is_restored_from_a_checkpoint() {
    let state = tempfile::tempdir().unwrap();
    let config = Config::new()
        .set("topology.guarantee", "exactly-once")
        .set("topology.state.dir", state.path().to_str().unwrap());
    let script = Script::of([7]);
    let running = start(config.clone(), |topology| {
        let source = script.stream(topology, "source");
        topology.bolt("alarms", |task| NeverFires(Timers::processing_time(task))).shuffle(&source);
    });
    wait_until("it is set", || running.control().status().unwrap().counts("alarms").executed == 1);
    running.control().checkpoint().unwrap();
    drop(running);

    let (_running, fired) = start_alarms(config, &script, processing_timers, |_, _| {});
    assert!(matches!(fired.wait_for(1)[..], [(7, 1000, _)]));
}

/// Sets timers that are overdue, and never takes them.
struct NeverFires(Timers<Timestamp>);

impl Bolt for NeverFires {
    type In = Timestamp;
    type Out = ();

    fn execute(&mut self, key: Timestamp, _: &mut Output<()>) -> Result {
        self.0.set(key, 1000);
        Ok(())
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        states.add_timers("alarms", &mut self.0);
    }
}

fn set_overdue(timers: &mut Timers<Timestamp>, key: Timestamp) {
    timers.set(key, 1000);
}
