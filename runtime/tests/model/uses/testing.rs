//! A unit test of one task with no threads, and a test of a topology with two worker processes.

use eyewall_runtime::{
    status::Transport,
    testing::{self, BoltHarness, SpoutHarness},
    *,
};

use crate::support::{Log, Numbers, build, each, finish, over};

const ODD: Port<str> = Port::new("odd");

struct Halve;

impl Bolt for Halve {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, number: u64, out: &mut Output<u64>) -> Result {
        if number.is_multiple_of(2) {
            out.emit(number / 2);
        } else {
            out.to(ODD).unanchored().emit(&number.to_string());
            out.fail();
        }
        Ok(())
    }
}

#[test]
fn one_bolt_runs_with_no_threads() -> Result {
    let mut halve = BoltHarness::new(Halve).port(ODD);
    halve.execute(8)?;
    assert_eq!(halve.emitted(), [4]);
    halve.execute(7)?;
    assert_eq!((halve.emitted(), halve.emitted_on(ODD)), (vec![], vec!["7"]));
    assert_eq!((halve.acked(), halve.failed()), (vec![0], vec![1]));

    let undeclared = BoltHarness::new(Halve).execute(7).unwrap_err();
    assert!(undeclared.to_string().contains("no stream \"odd\" of str was declared"));
    Ok(())
}

#[test]
fn one_spout_runs_with_no_threads() -> Result {
    let open = Numbers::new(5..6).tracked(&Log::default()).replayed().open();
    let mut numbers = SpoutHarness::new(open(&testing::context("numbers", Config::new())));
    assert_eq!(numbers.call(Spout::next)?, Next::Emitted);
    assert_eq!((numbers.take_tracked(), numbers.emitted()), (vec![5], vec![5]));
    assert_eq!(numbers.call(Spout::next)?, Next::Finished);
    numbers.fail(5, Failure::TimedOut)?;
    assert_eq!((numbers.take_tracked(), numbers.emitted()), (vec![5], vec![5]));
    Ok(())
}

#[test]
fn a_topology_runs_in_two_worker_processes() -> Result {
    let topology = build(|topology| {
        let numbers = Numbers::new(0..1000).tracked(&Log::default());
        let numbers = topology.spout("numbers", numbers.open()).stream();
        let halve = topology.bolt("halve", |_| Halve).executors(2).shuffle(&numbers);
        halve.port(ODD);
        topology.bolt("halves", |_| each(|_, _| ())).shuffle(&halve.stream());
    });
    for transport in [Transport::Shm, Transport::Tcp] {
        let status = finish(testing::start_workers(&topology, over(transport))?)?;
        assert!(status.lanes.iter().any(|lane| lane.transport == transport));
        assert_eq!(status.counts("halves").executed, 500);
        assert_eq!((status.counts("numbers").acked, status.counts("numbers").failed), (500, 500));
    }
    Ok(())
}
