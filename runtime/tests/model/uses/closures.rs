//! Bolts with no struct of their own: closures, boxes and a generic bolt.

use std::collections::BTreeMap;

use eyewall_runtime::{
    testing::BoltHarness,
    tuple::{Owned, Plain},
    *,
};

use crate::support::{Log, Numbers, on_each_transport, run};

#[test]
fn closures_map_filter_flatten_and_sink() {
    on_each_transport(|config| {
        let log = Log::default();
        let seen = log.clone();
        run(config, |topology| {
            let numbers = topology.spout("numbers", Numbers::new(0..100).open()).stream();
            let large = topology.filter("large", &numbers, |&number| number >= 98).executors(2);
            let texts = topology.map("text", &large.stream(), |number| format!("n {number}"));
            let words =
                topology.flat_map("split", &texts.stream(), |text, out: &mut Output<str>| {
                    text.split(' ').for_each(|word| out.emit(word));
                    Ok(())
                });
            topology.sink("log", &words.stream(), move |word| {
                seen.push(word.to_owned());
                Ok(())
            });
        })
        .unwrap();
        let mut words = log.all();
        words.sort();
        assert_eq!(words, ["98", "99", "n", "n"]);
    });
}

#[test]
fn a_closure_takes_another_grouping_and_its_error_names_it() {
    let status = run(Config::new(), |topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..10).open()).stream();
        topology.sink("each", &numbers, |_| Ok(())).tasks(3).grouping(Grouping::all());
    });
    let status = status.unwrap();
    assert_eq!(status.counts("each").executed, 30);
    assert_eq!(status.components[1].inputs[0].grouping, "all");

    let failed = run(Config::new(), |topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..10).open()).stream();
        topology.sink("picky", &numbers, |_| Err("not this one".into()));
    });
    let error = failed.unwrap_err().to_string();
    assert!(error.contains("picky") && error.contains("not this one"), "{error}");
}

/// Emits all its inputs at the end, last first.
struct Reverse<T: Tuple + ?Sized>(Vec<Owned<T>>);

impl<T: Tuple + ?Sized> Bolt for Reverse<T> {
    type In = T;
    type Out = T;

    fn execute(&mut self, input: T::View<'_>, _: &mut Output<T>) -> Result {
        self.0.push(Owned::new(&input)?);
        Ok(())
    }

    fn finish(&mut self, _: Drain, out: &mut Output<T>) -> Result {
        while let Some(tuple) = self.0.pop() {
            out.emit(tuple.get());
        }
        Ok(())
    }
}

#[test]
fn a_grouping_with_no_stream_to_change_is_refused() {
    let mut topology = Topology::builder("ungrouped");
    topology.spout("numbers", Numbers::new(0..3).open());
    topology.bolt("reverse", |_| Reverse::<u64>(Vec::new())).grouping(Grouping::global());
    let refusal = topology.build().unwrap_err().to_string();
    assert!(refusal.contains("must subscribe to a stream before its grouping"), "{refusal}");
}

#[test]
fn a_boxed_generic_bolt_keeps_copies_of_its_inputs() {
    let log = Log::default();
    run(Config::new(), |topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..3).open()).stream();
        let open =
            |_: &Context| -> Box<dyn Bolt<In = u64, Out = u64>> { Box::new(Reverse(Vec::new())) };
        let reversed = topology.bolt("reverse", open).shuffle(&numbers).stream();
        topology.bolt("log", crate::support::sink(&log)).shuffle(&reversed);
    })
    .unwrap();
    assert_eq!(log.all(), [2, 1, 0]);
}

/// Release 0.1 had no impl for boxes, so programs wrote this one, and it must not conflict.
trait Stage: Bolt<In = u64, Out = u64> {}

impl Stage for Reverse<u64> {}

impl Bolt for Box<dyn Stage> {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, number: u64, out: &mut Output<u64>) -> Result {
        (**self).execute(number, out)
    }

    fn finish(&mut self, why: Drain, out: &mut Output<u64>) -> Result {
        (**self).finish(why, out)
    }
}

/// Nor must this one, for the box of a type that is itself a bolt.
impl Bolt for Box<Reverse<u64>> {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, number: u64, out: &mut Output<u64>) -> Result {
        (**self).execute(number, out)
    }

    fn finish(&mut self, why: Drain, out: &mut Output<u64>) -> Result {
        (**self).finish(why, out)
    }
}

#[test]
fn each_kind_of_box_reaches_its_bolt() -> Result {
    fn check(bolt: impl Bolt<In = u64, Out = u64>) -> Result {
        let mut reverse = BoltHarness::new(bolt);
        reverse.execute(1)?;
        reverse.execute(2)?;
        reverse.call(|bolt, out| bolt.finish(Drain::EndOfInput, out))?;
        assert_eq!(reverse.emitted(), [2, 1]);
        Ok(())
    }
    let boxed = || Box::new(Reverse::<u64>(Vec::new()));
    check(boxed())?;
    check(boxed() as Box<dyn Bolt<In = u64, Out = u64> + Send>)?;
    check(boxed() as Box<dyn Stage>)
}

#[derive(Debug, PartialEq, Tuple)]
struct Request<'a> {
    path: &'a str,
    #[tuple(serde)]
    headers: BTreeMap<String, Vec<String>>,
    status: u16,
}

#[test]
fn a_derived_tuple_has_a_serde_field() -> Result {
    let request = || Request {
        path: "/a",
        headers: BTreeMap::from([("accept".to_owned(), vec!["text/plain".to_owned()])]),
        status: 200,
    };
    let mut reverse = BoltHarness::new(Reverse::<Request<'static>>(Vec::new()));
    reverse.execute(request())?;
    reverse.call(|bolt, out| bolt.finish(Drain::EndOfInput, out))?;
    assert_eq!(reverse.emitted(), [request()]);
    Ok(())
}

#[test]
fn a_copy_is_aligned_and_is_checked_when_it_is_read_back() -> Result {
    for samples in [&[][..], &[1.5], &[2.5; 9]] {
        let saved = rmp_serde::to_vec(&Owned::<Plain<[f64]>>::new(&samples)?)?;
        assert_eq!(rmp_serde::from_slice::<Owned<Plain<[f64]>>>(&saved)?.get(), samples);
    }
    let saved = rmp_serde::to_vec(&Owned::<str>::new(&"abc")?)?;
    assert!(rmp_serde::from_slice::<Owned<u64>>(&saved).is_err());
    Ok(())
}
