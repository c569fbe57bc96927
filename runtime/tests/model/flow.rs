//! Batching and backpressure: nothing is stranded, dropped or queued without bound.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use eyewall_runtime::{status::Transport, *};

use crate::support::*;

#[derive(Clone, Default)]
struct Counter(Arc<AtomicU64>);

impl Counter {
    /// Relaxed: it publishes nothing but itself.
    fn add(&self, amount: u64) -> u64 {
        self.0.fetch_add(amount, Ordering::Relaxed)
    }
}

#[test]
fn a_tuple_from_a_spout_that_then_blocks_for_good_arrives() {
    // With and without the time for the bolt to fall asleep first.
    for pause in [0, 100].map(Duration::from_millis) {
        on_each_transport(|config| {
            let (gate, seen) = (Gate::default(), Log::default());
            let _running = start(config, |topology| {
                let gate = gate.clone();
                let once = topology.spout("once", move |_| {
                    let gate = gate.clone();
                    spout::<u64>(move |_, out| {
                        for number in 0..2 {
                            thread::sleep(pause);
                            out.emit(number);
                        }
                        gate.pass();
                        Ok(Next::Finished)
                    })
                });
                topology.bolt("sink", sink(&seen)).shuffle(&once.own_threads().stream());
            });
            assert_eq!(seen.wait_for(2), [0, 1]);
            gate.open();
        });
    }
}

#[test]
fn a_tuple_on_the_rare_output_of_a_bolt_that_never_goes_idle_arrives() {
    const RARE: Port<u64> = Port::new("rare");
    // To a bolt that has nothing else to do, and to one that is never idle either.
    for flooded in [false, true] {
        on_each_transport(|config| {
            let seen = Log::default();
            let _running = start(config, |topology| {
                let flood = topology.spout("flood", Numbers::new(1..u64::MAX).open()).stream();
                let busy = topology.bolt("busy", |_| {
                    each(|number, out| {
                        thread::sleep(Duration::from_micros(100));
                        if number == 50 {
                            out.to(RARE).emit(0);
                        }
                    })
                });
                let seen = seen.clone();
                let watch = topology.bolt("check", move |_| {
                    let seen = seen.clone();
                    each(move |number, _| match number {
                        0 => seen.push(number),
                        _ => thread::sleep(Duration::from_micros(100)),
                    })
                });
                let watch = watch.shuffle(&busy.shuffle(&flood).port(RARE));
                if flooded {
                    watch.shuffle(&flood);
                }
            });
            assert_eq!(seen.wait_for(1), [0]);
        });
    }
}

#[test]
fn an_ack_is_not_stranded_behind_a_call_that_blocks() {
    on_each_transport(|config| {
        let (gate, outcomes) = (Gate::default(), Log::default());
        let _running = start(config, |topology| {
            let roots = topology.spout("roots", Numbers::new(0..2).tracked(&outcomes).open());
            let gate = gate.clone();
            let stuck = topology.bolt("stuck", move |_| {
                let gate = gate.clone();
                each(move |number, _| {
                    if number == 1 {
                        gate.pass();
                    }
                })
            });
            stuck.own_threads().shuffle(&roots.stream());
        });
        assert_eq!(outcomes.wait_for(1)[0], (0, None));
        gate.open();
    });
}

#[test]
fn the_smallest_buffers_and_a_spout_that_emits_from_fail_do_not_deadlock() {
    on_each_transport(|config| {
        let config = smallest_buffers(config).set("topology.max.spout.pending", 1 << 24);
        let status = run(config.set("topology.enable.message.timeouts", false), |topology| {
            let roots = Numbers::new(0..10_000).tracked(&Log::default()).replayed();
            let roots = topology.spout("roots", roots.open()).stream();
            let pass = topology.bolt("pass", |_| each(|n, out| out.emit(n))).shuffle(&roots);
            let slow = topology.bolt("slow", |_| {
                let mut tried = vec![false; 10_000];
                each(move |number, out| {
                    if number % 1000 == 0 {
                        thread::sleep(Duration::from_millis(5));
                    }
                    if !std::mem::replace(&mut tried[number as usize], true) {
                        out.fail();
                    }
                })
            });
            slow.shuffle(&pass.stream());
        });
        let counts = status.unwrap().counts("roots");
        assert_eq!((counts.acked, counts.failed), (10_000, 10_000));
    });
}

#[test]
fn a_million_tuples_for_one_input_wait_for_a_stalled_consumer() {
    const MILLION: u64 = 1_000_000;
    on_each_transport(|config| {
        let (gate, emitted) = (Gate::default(), Counter::default());
        let running = start(config.set("topology.message.timeout.secs", 600), |topology| {
            let root = topology.spout("a root", Numbers::new(0..1).tracked(&Log::default()).open());
            let (gate, emitted) = (gate.clone(), emitted.clone());
            let burst = topology.bolt("burst", move |_| {
                let emitted = emitted.clone();
                each(move |_, out| (0..MILLION).for_each(|_| out.emit(emitted.add(1))))
            });
            let stalled = topology.bolt("stalled", move |_| {
                let (gate, mut expected) = (gate.clone(), 0..);
                each(move |number, _| {
                    assert_eq!(Some(number), expected.next());
                    if number == 0 {
                        gate.pass();
                    }
                })
            });
            stalled.own_threads().shuffle(&burst.shuffle(&root.stream()).stream());
        });
        // A lane of 1 MiB holds 32,768 tracked numbers. On a shared thread 2,048 more are set aside.
        let most = if shared_threads().is_some() { 32_769 + 2048 } else { 32_769 };
        wait_until("the lane fills", || emitted.add(0) > 30_000);
        assert!(settled(|| emitted.add(0)) <= most);
        gate.open();
        let status = finish(running).unwrap();
        assert_eq!(
            (status.counts("stalled").executed, status.counts("a root").acked),
            (MILLION, 1)
        );
    });
}

#[test]
fn a_fast_spout_stays_one_lane_ahead_of_a_slow_bolt_in_another_worker() {
    for transport in [Transport::Shm, Transport::Tcp] {
        let (emitted, leads, hurry) = (Counter::default(), Log::default(), Gate::default());
        let running = start(over(transport), |topology| {
            let (counter, emitted) = (emitted.clone(), emitted.clone());
            let fast = topology.spout("fast", move |_| {
                let counter = counter.clone();
                spout::<u64>(move |_, out| {
                    out.emit(counter.add(1));
                    Ok(Next::Emitted)
                })
            });
            let (leads, hurry) = (leads.clone(), hurry.clone());
            let slow = topology.bolt("slow", move |_| {
                let (emitted, leads, hurry) = (emitted.clone(), leads.clone(), hurry.clone());
                each(move |number, _| {
                    if !hurry.is_open() {
                        leads.push(emitted.add(0) - number);
                        thread::sleep(Duration::from_millis(10));
                    }
                })
            });
            slow.own_threads().shuffle(&fast.stream());
        });
        // A lane of 1 MiB holds 65,536 numbers. Packed, they take 10 bytes each, and a step's packs
        // may be set aside.
        let most = if shared_threads().is_some() { (1 << 20) / 10 + 2048 } else { 65_538 };
        wait_until("the lane fills", || leads.all().last() > Some(&60_000));
        assert!(leads.wait_for(leads.count() + 20).iter().all(|&lead| lead <= most));
        hurry.open();
        running.control().stop().unwrap();
        assert_eq!(finish(running).unwrap().counts("slow").executed, emitted.add(0));
    }
}

#[test]
fn two_hundred_idle_executors_never_run_until_a_tuple_wakes_them() {
    on_each_transport(|config| {
        let (threads, wakers, seen) = (Log::default(), Log::default(), Log::default());
        let _running = start(config, |topology| {
            let wakers = wakers.clone();
            let rare = topology.spout("rare", move |task| {
                wakers.push(task.waker());
                spout::<u64>(|_, out| {
                    out.emit(0);
                    Ok(Next::Idle)
                })
            });
            let (threads, open) = (threads.clone(), sink(&seen));
            let idle = topology.bolt("idle", move |task| {
                threads.push(Path::new("/proc").join(fs::read_link("/proc/thread-self").unwrap()));
                open(task)
            });
            idle.executors(200).subscribe(&rare.stream(), Grouping::all());
        });
        seen.wait_for(200);
        // A thread that is asleep both times, and was switched as often, has not run in between.
        let snapshot = || {
            let read = |thread: &PathBuf| fs::read_to_string(thread.join("status")).unwrap();
            let all: String = threads.all().iter().map(read).collect();
            let telling = |line: &&str| line.starts_with("State") || line.contains("ctxt_switches");
            all.lines().filter(telling).collect::<String>()
        };
        wait_until("they all sleep", || {
            let before = snapshot();
            thread::sleep(Duration::from_millis(300));
            before.matches("(sleeping)").count() == 200 && snapshot() == before
        });
        wakers.all()[0].wake_by_ref();
        seen.wait_for(400);
    });
}

#[test]
fn large_tuples_from_several_senders_arrive_whole_and_in_order() {
    let sizes = [0, 1, 2000, 2048, 4096, 5000, 70_000, 300_000, 3];
    on_each_transport(|config| {
        let status = run(smallest_buffers(config), |topology| {
            let from = topology.spout("from", move |task| {
                let (mut sizes, fill) = (sizes.into_iter(), task.task_id() as u8);
                spout::<[u8]>(move |event, out| {
                    if event == Event::Next {
                        let Some(size) = sizes.next() else { return Ok(Next::Finished) };
                        out.track(0, |out| out.to_default().emit_with(size, |b| b.fill(fill)));
                    }
                    Ok(Next::Emitted)
                })
            });
            let to = topology.bolt("to", move |_| {
                let mut expected = [(); 4].map(|()| sizes.into_iter());
                bolt::<[u8], ()>(move |call, out| {
                    if let (Call::Execute(bytes), Some(Source { task, .. })) = (call, out.source())
                    {
                        let size = expected[task as usize].next().unwrap();
                        assert!(bytes == vec![task as u8; size]);
                    }
                    Ok(())
                })
            });
            to.executors(2).subscribe(&from.executors(3).stream(), Grouping::all());
        });
        let status = status.unwrap();
        assert_eq!((status.counts("to").executed, status.counts("from").acked), (54, 27));
    });
}
