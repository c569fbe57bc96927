//! A spout's executor gives each of its tasks a turn, and sleeps when none can use one.

use std::time::Duration;

use eyewall_runtime::*;

use crate::support::*;

#[test]
fn an_executor_sleeps_while_its_spout_waits_to_be_rebuilt() {
    let running = start(Config::new(), |topology| {
        let frail = topology.spout("frail", |_| spout::<u64>(|_, _| Err("as intended".into())));
        frail.replaceable().on_failure(OnFailure::Rebuild);
    });
    let status = || running.control().status().unwrap();
    wait_until("it is rebuilt", || status().counts("frail").rebuilds > 0);
    let before = status().executors[0].idle;
    wait_until("it has slept", || status().executors[0].idle > before + Duration::from_millis(200));
}

#[test]
fn tasks_that_share_a_full_lane_take_turns() {
    let senders = Log::default();
    let _running = start(smallest_buffers(Config::new()), |topology| {
        // Each call overfills the lane, which leaves the next task no room.
        let endless = topology.spout("endless", |task| {
            let index = task.task_index() as u64;
            spout::<u64>(move |_, out| {
                (0..1000).for_each(|_| out.emit(index));
                Ok(Next::Emitted)
            })
        });
        topology.bolt("sink", sink(&senders)).shuffle(&endless.tasks(3).stream());
    });
    let senders = &senders.wait_for(60_000)[..60_000];
    let share = |index| senders.iter().filter(|&&sender| sender == index).count();
    let shares = [0, 1, 2].map(share);
    assert!(shares.iter().all(|&share| share > 10_000), "{shares:?}");
}

#[test]
fn tasks_that_keep_reaching_their_pending_limit_take_turns() {
    let calls = Log::default();
    let _running = start(Config::new().set("topology.max.spout.pending", 2), |topology| {
        let calls = calls.clone();
        // With no subscriber a tree ends as it is closed, so every second call just touches the limit.
        let endless = topology.spout("endless", move |task| {
            let (calls, index, mut nests) = (calls.clone(), task.task_index(), true);
            spout::<u64>(move |event, out| {
                if event == Event::Next {
                    calls.push(index);
                    nests = !nests;
                    out.track(0, |out| if nests { out.emit_tracked(1, 0) } else { out.emit(0) });
                }
                Ok(Next::Emitted)
            })
        });
        endless.tasks(2);
    });
    let calls = &calls.wait_for(30_000)[..30_000];
    let second = calls.iter().filter(|&&index| index == 1).count();
    assert!((13_000..17_000).contains(&second), "the second task had {second} calls");
}

#[test]
fn a_task_that_was_held_back_is_called_once_its_neighbour_has_emptied_the_lane() {
    let acked = Gate::default();
    let config = smallest_buffers(Config::new()).set("topology.acker.executors", 0);
    let status = run(config, |topology| {
        let (seen, gate) = (acked.clone(), acked.clone());
        let pair = topology.spout("pair", move |task| {
            let (acked, waits) = (seen.clone(), task.task_index() == 0);
            spout::<[u8]>(move |event, out| {
                match event {
                    Event::Next if waits && !acked.is_open() => return Ok(Next::Emitted),
                    Event::Next if waits => {}
                    // More than the lane holds, so that some are set aside.
                    Event::Next => {
                        out.track(0, |out| (0..8).for_each(|_| out.emit(&[0; 1000][..])))
                    }
                    // Too large to set aside, so it waits until all before it are sent.
                    Event::Resolved(_) => {
                        acked.open();
                        out.emit(&[0; 10_000][..]);
                    }
                }
                Ok(Next::Finished)
            })
        });
        let late = topology.bolt("late", move |_| {
            let gate = gate.clone();
            bolt::<[u8], ()>(move |_, _| {
                gate.pass();
                Ok(())
            })
        });
        late.own_threads().shuffle(&pair.tasks(2).stream());
    });
    assert_eq!(status.unwrap().counts("late").executed, 9);
}
