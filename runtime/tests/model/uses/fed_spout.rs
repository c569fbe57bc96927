//! A spout fed by another thread, or by a tokio task.

use std::thread;

use eyewall_runtime::{
    spouts::{self, Feed, Inlet, SendError},
    *,
};

use crate::support::*;

struct Fed(Inlet<u64>);

impl Spout for Fed {
    type Out = u64;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        self.0.poll(|number| out.emit(number))
    }
}

fn fed(
    feed: Feed<u64>,
    prepare: impl Fn(&Context) -> ScriptedBolt<u64, u64> + Send + Sync + 'static,
) -> Topology {
    build(|topology| {
        let numbers = topology.spout("fed", move |task| feed.open(task).map(Fed)).stream();
        topology.bolt("sink", prepare).shuffle(&numbers);
    })
}

#[test]
fn a_thread_feeds_a_spout_and_wakes_it() -> Result {
    let ((mut feeder, feed), seen) = (spouts::feed(8), Log::default());
    let running = fed(feed, sink(&seen)).start_local(Config::new())?;
    for number in 0..20 {
        feeder.send(number)?;
        seen.wait_for(number as usize + 1);
    }
    thread::spawn(move || (20..5000).try_for_each(|number| feeder.send(number)));
    finish(running)?;
    assert!(seen.all().into_iter().eq(0..5000));
    Ok(())
}

#[test]
fn a_tokio_task_feeds_a_spout() -> Result {
    let ((mut feeder, feed), seen) = (spouts::feed(8), Log::default());
    let running = fed(feed, sink(&seen)).start_local(Config::new())?;
    let tokio = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let task = tokio.spawn(async move {
        for number in 0..5000 {
            feeder.send_async(number).await.unwrap();
        }
    });
    tokio.block_on(async { tokio::time::timeout(DEADLINE, task).await })??;
    finish(running)?;
    assert!(seen.all().into_iter().eq(0..5000));
    Ok(())
}

#[test]
fn a_stalled_topology_holds_its_feeder_back() -> Result {
    let ((mut feeder, feed), sent, gate) = (spouts::feed(8), Log::default(), Gate::default());
    let (log, stall) = (sent.clone(), gate.clone());
    let topology = fed(feed, move |_| {
        let stall = stall.clone();
        each(move |_, _| stall.pass())
    });
    let running = topology.start_local(smallest_buffers(Config::new()))?;
    thread::spawn(move || (0..5000).try_for_each(|n| feeder.send(n).map(|()| log.push(n))));
    sent.wait_for(200);
    assert!(settled(|| sent.count()) < 300, "a lane of 4 KiB holds 256 numbers");
    gate.open();
    assert_eq!(finish(running)?.counts("sink").executed, 5000);
    Ok(())
}

#[test]
fn a_send_that_times_out_hands_its_message_back() -> Result {
    let (mut feeder, feed) = spouts::feed(1);
    let briefly = std::time::Duration::from_millis(1);
    feeder.send_timeout(1, briefly)?;
    assert_eq!(feeder.send_timeout(2, briefly), Err(SendError::TimedOut(2)));
    drop(feed);
    assert_eq!(feeder.send_timeout(3, briefly), Err(SendError::Gone(3)));
    Ok(())
}

#[test]
fn a_feeder_hears_that_the_run_has_failed_though_the_topology_is_kept() -> Result {
    let (mut feeder, feed) = spouts::feed(8);
    let topology = fed(feed, |_| bolt(|_, _| Err("no".into())));
    let running = topology.start_local(Config::new())?;
    let feeding = thread::spawn(move || (0..u64::MAX).try_for_each(|n| feeder.send(n)));
    assert!(finish(running).is_err());
    wait_until("the feeder is refused", || feeding.is_finished());
    Ok(())
}

#[test]
fn a_feeder_that_fails_or_panics_is_no_end_of_input() -> Result {
    let (feeder, feed) = spouts::feed(8);
    let running = fed(feed, sink(&Log::default())).start_local(Config::new())?;
    feeder.clone().fail("the socket was reset");
    let error = finish(running).unwrap_err().to_string();
    assert_eq!(error, "\"fed\" task 1 failed: the socket was reset");

    let (feeder, feed) = spouts::feed(8);
    let running = fed(feed, sink(&Log::default())).start_local(Config::new())?;
    thread::spawn(move || {
        let _feeder = feeder;
        panic!("as this test intends");
    });
    assert!(finish(running).unwrap_err().to_string().contains("its feed broke off"));
    Ok(())
}

#[test]
fn a_feed_from_main_is_refused_in_a_worker_process() {
    let (_feeder, feed) = spouts::feed(8);
    let error = testing::start_workers(&fed(feed, sink(&Log::default())), Config::new());
    assert!(error.unwrap_err().to_string().contains("a feed that `main` made cannot reach"));
}
