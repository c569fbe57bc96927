//! What building a topology refuses, and how it says so.

use eyewall_runtime::*;

use crate::support::*;

pub type Plain = ScriptedBolt<u64, u64>;

pub fn idle(_: &Context) -> Plain {
    each(|_, _| ())
}

/// The error of a topology with the spout `in`, and what `declare` adds.
pub fn refusal(declare: impl FnOnce(&mut TopologyBuilder, &Stream<u64>)) -> Option<String> {
    let mut topology = Topology::builder("test");
    let input = topology.spout("in", Numbers::new(0..0).open()).stream();
    declare(&mut topology, &input);
    topology.build().err().map(|error| error.to_string())
}

#[test]
fn a_duplicate_component_or_stream_is_named() {
    let error = refusal(|topology, input| drop(topology.bolt("in", idle).shuffle(input)));
    assert_eq!(error.unwrap(), "two components are named \"in\"");
    let error = refusal(|topology, input| {
        topology.bolt("b", idle).shuffle(input).port(Port::<str>::new("default"));
    });
    assert_eq!(error.unwrap(), "\"b\" declares the stream \"default\" twice");
}

#[test]
fn a_bolt_with_no_input_is_named() {
    let error = refusal(|topology, _| drop(topology.bolt("deaf", idle)));
    assert!(error.unwrap().starts_with("the bolt \"deaf\" has no input"));
    assert_eq!(Topology::builder("empty").build().unwrap_err(), BuildError::NoSpout);
}

#[test]
fn a_cycle_is_named_in_the_direction_of_its_tuples() {
    let error = refusal(|topology, input| {
        let a = topology.bolt("a", idle).shuffle(input);
        let b = topology.bolt("b", idle).shuffle(&a.stream());
        a.shuffle(&topology.bolt("c", idle).shuffle(&b.stream()).stream());
    });
    assert!(error.unwrap().ends_with(": a -> b -> c -> a"));
    let error = refusal(|topology, _| {
        let a = topology.bolt("a", idle);
        let own = a.stream();
        a.shuffle(&own);
    });
    assert!(error.unwrap().ends_with(": a -> a"));
}

#[test]
fn impossible_counts_are_named() {
    let error = |executors, tasks| {
        refusal(|t, input| drop(t.bolt("b", idle).executors(executors).tasks(tasks).shuffle(input)))
    };
    assert_eq!(error(1, 0).unwrap(), "\"b\" has zero tasks or executors");
    assert_eq!(error(0, 1).unwrap(), "\"b\" has zero tasks or executors");
    assert_eq!(error(3, 2).unwrap(), "\"b\" has 3 executors but only 2 tasks to run on them");
    assert_eq!(error(2, 2), None);
}

#[test]
fn a_stream_of_another_topology_is_named() {
    let foreign = Topology::builder("other").spout("far", Numbers::new(0..0).open()).stream();
    let error = refusal(|topology, _| drop(topology.bolt("b", idle).shuffle(&foreign)));
    assert!(error.unwrap().starts_with("the bolt \"b\" subscribes to \"far\", which belongs to"));
}

#[test]
fn a_stream_cannot_be_both_direct_and_not() {
    let error = refusal(|topology, input| {
        topology.bolt("a", idle).shuffle(input);
        topology.bolt("b", idle).subscribe(input, Grouping::direct());
    });
    assert!(error.unwrap().contains("of \"in\" has both direct and other subscribers"));
}

#[test]
fn a_port_is_one_stream_however_often_it_is_asked_for() {
    const SIDE: Port<u64> = Port::new("side");
    let status = run(Config::new(), |topology| {
        let from = topology.spout("from", |_| {
            spout::<u64>(|_, out| {
                out.to(SIDE).emit(0);
                Ok(Next::Finished)
            })
        });
        topology.bolt("one", idle).shuffle(&from.port(SIDE));
        topology.bolt("all", idle).tasks(3).all(&from.port(SIDE));
    });
    let status = status.unwrap();
    assert_eq!(["one", "all"].map(|bolt| status.counts(bolt).executed), [1, 3]);

    let error = refusal(|topology, input| {
        let bolt = topology.bolt("b", idle).shuffle(input);
        drop((bolt.port(SIDE), bolt.port(Port::<str>::new("side"))));
    });
    assert_eq!(error.unwrap(), "\"b\" declares the stream \"side\" twice");
}

#[test]
fn a_task_whose_memory_matters_cannot_be_rebuilt() {
    let error = refusal(|topology, input| {
        topology.bolt("count", idle).on_failure(OnFailure::Rebuild).shuffle(input);
    });
    assert!(error.unwrap().starts_with("\"count\" is to be rebuilt after a failure, which would"));
}

#[test]
fn an_error_that_main_returns_shows_its_message() {
    let error: BoxError = Topology::builder("empty").build().unwrap_err().into();
    assert_eq!(format!("{error:?}"), "the topology has no spout");
    let topology = build(|topology| drop(topology.spout("in", Numbers::new(0..0).open())));
    let error = topology.run_local(Config::new().set("topology.worker", 2)).unwrap_err();
    assert!(format!("{error:?}").ends_with("did you mean topology.workers?"));
}
