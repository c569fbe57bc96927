//! Timers for each key.

use eyewall_runtime::*;

use crate::{
    rig::*,
    support::{Log, finish, start, wait_until},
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
        let now = self.timers.now();
        while let Some((key, time)) = self.timers.next_due(now) {
            self.log.push((key, time, now));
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

    fn keyed_state(&mut self, states: &mut KeyedStates) {
        self.timers.add_to(states, "alarms");
    }
}

fn start_alarms(
    config: Config,
    script: &Script,
    timers: fn(&Context) -> Timers<Timestamp>,
    on_tuple: fn(&mut Timers<Timestamp>, Timestamp),
) -> (Running, Log<Fired>) {
    let fired = Log::default();
    let log = fired.clone();
    let running = start(config, |topology| {
        let source = script.stream(topology, "source");
        let open = move |task: &_| Alarms { timers: timers(task), on_tuple, log: log.clone() };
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

/// Sets a timer, keyed by the tuple, for that many milliseconds from now.
fn set_after(timers: &mut Timers<Timestamp>, delay: Timestamp) {
    let now = timers.now();
    timers.set(delay, now + delay);
}

#[test]
fn processing_timers_wake_an_idle_bolt_and_none_is_early() {
    let script = Script::of([0]);
    let (running, fired) =
        start_alarms(Config::new(), &script, Timers::processing_time, |timers, _| {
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
    // In the first run the timer is kept as one of event time, so that it cannot fire.
    let (running, fired) = start_alarms(config.clone(), &script, Timers::event_time, set_overdue);
    wait_until("it is set", || running.control().status().unwrap().counts("alarms").executed == 1);
    running.control().checkpoint().unwrap();
    drop(running);
    assert_eq!(fired.count(), 0);

    let (_running, fired) = start_alarms(config, &script, Timers::processing_time, |_, _| {});
    assert!(matches!(fired.wait_for(1)[..], [(7, 1000, _)]));
}

fn set_overdue(timers: &mut Timers<Timestamp>, key: Timestamp) {
    timers.set(key, 1000);
}
