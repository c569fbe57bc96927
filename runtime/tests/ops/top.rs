//! `eyewall top`, printing its frames.

use std::{thread, time::Duration};

use eyewall_runtime::{Config, Next, Running};

use crate::{
    rig::*,
    support::{Numbers, each, smallest_buffers, spout, wait_until},
};

/// Takes frames until one satisfies `holds`, since a busy machine can distort any single frame.
#[track_caller]
fn wait_for_frame(running: &Running, holds: impl Fn(&str) -> bool) {
    wait_until("a frame shows it", || {
        let frame = eyewall(&["top", running.id(), "-n", "1", "-d", "0.5"]);
        println!("{frame}");
        holds(&frame)
    });
}

/// The number in a component's row under this heading, or NaN if there is none.
fn cell_value(frame: &str, component: &str, column: &str) -> f64 {
    let row = |first| frame.lines().find(|line| line.split(' ').next() == Some(first)).unwrap();
    let mut cells = row("COMPONENT").split_whitespace().zip(row(component).split_whitespace());
    let (_, cell) = cells.find(|(heading, _)| *heading == column).unwrap();
    cell.trim_end_matches(['%', 'm', 's']).parse().unwrap_or(f64::NAN)
}

#[test]
fn the_slow_bolt_is_the_bottleneck_and_those_above_it_are_blocked() {
    let topology = build(&unique("slow"), |topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..u64::MAX).open()).stream();
        let relay = topology.bolt("relay", |_| each(|number, out| out.emit(number)));
        let relayed = relay.shuffle(&numbers).stream();
        let slow = topology.bolt("slow", |_| {
            each(|number, out| {
                thread::sleep(Duration::from_millis(2));
                out.emit(number);
            })
        });
        let slowed = slow.shuffle(&relayed).stream();
        topology.bolt("sink", |_| each(|_, _| {})).shuffle(&slowed);
    });
    let running = topology.start_local(smallest_buffers(Config::new())).unwrap();
    wait_for_frame(&running, |frame| {
        frame.contains("bottleneck: slow (busy")
            && ["numbers", "relay"].iter().all(|above| cell_value(frame, above, "BLOCK") > 75.0)
            && (50.0..550.0).contains(&cell_value(frame, "slow", "IN/s"))
            && (2.0..20.0).contains(&cell_value(frame, "slow", "P50"))
            && cell_value(frame, "slow", "QUEUE") > 50.0
            && cell_value(frame, "sink", "QUEUE") < 10.0
    });
}

#[test]
fn an_idle_topology_has_no_bottleneck() {
    let topology = build(&unique("idle"), |topology| {
        let nothing = topology.spout("nothing", |_| spout::<u64>(|_, _| Ok(Next::Idle))).stream();
        topology.bolt("sink", |_| each(|_, _| {})).shuffle(&nothing);
    });
    let running = topology.start_local(Config::new()).unwrap();
    wait_for_frame(&running, |frame| frame.contains("bottleneck: none"));
}
