//! The windows are a library on the public API. Their sources, and those of the helpers that they
//! share with the runtime, are compiled here as part of another crate, where any private item is an error.

#![allow(dead_code, unused_imports, reason = "the test uses only a part of the library")]

#[path = "../src/alert.rs"]
mod alert;
#[path = "../src/millis.rs"]
mod millis;
#[path = "../src/schedule/mod.rs"]
mod schedule;
#[path = "../src/windows/mod.rs"]
mod windows;

use std::{
    ops::{Deref, DerefMut},
    sync::mpsc,
    time::Duration,
};

use eyewall_runtime::{Config, Output, Topology, spouts::Lines};

use crate::windows::{KeyedStream, Windows};

/// The windows add methods to the builder and the declarer, which only the crate of a type may do.
/// So here they get these wrappers, where another library would use extension traits.
struct TopologyBuilder(eyewall_runtime::TopologyBuilder);
struct Declarer<C, T: ?Sized>(eyewall_runtime::Declarer<C, T>);

impl Deref for TopologyBuilder {
    type Target = eyewall_runtime::TopologyBuilder;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for TopologyBuilder {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<C, T: ?Sized> Deref for Declarer<C, T> {
    type Target = eyewall_runtime::Declarer<C, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

#[test]
fn windows_that_are_compiled_in_another_crate_count_as_the_librarys_do() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "1\n9\n10\n25\n21\n").unwrap();
    let path = file.path().to_owned();

    let mut topology = TopologyBuilder(Topology::builder("outside"));
    let lines = topology.spout("lines", move |task| Lines::open([&path], task)).stream();
    let parse = topology.map("parse", &lines, |line| line.parse::<i64>().unwrap());
    let times = parse.timestamps(Duration::from_millis(5), |&time| time).stream();
    let keyed = KeyedStream::event_time(&times, |_| &(), |&time| time);
    let tens = Windows::tumbling(Duration::from_millis(10));
    let (sender, rows) = mpsc::channel();
    topology.window_count("count", &keyed, tens, move |_, window, count, _: &mut Output<()>| {
        Ok(sender.send((window.start, count))?)
    });
    topology.0.build().unwrap().run_local(Config::new()).unwrap();

    assert_eq!(Vec::from_iter(rows.try_iter()), [(0, 2), (10, 1), (20, 2)]);
}
