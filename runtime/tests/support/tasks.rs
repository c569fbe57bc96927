//! Spouts and bolts that a test scripts with one closure.

use std::ops::Range;

use eyewall_runtime::{
    Bolt, Context, Drain, Failure, Flush, Next, Output, Result, Spout, SpoutOutput, Tuple,
};

use super::Log;

/// A call of a bolt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call<T> {
    Execute(T),
    Tick,
    Wake,
    Flush(Drain),
    Finish(Drain),
}

type BoltScript<I, O> =
    Box<dyn FnMut(Call<<I as Tuple>::View<'_>>, &mut Output<O>) -> Result + Send>;

pub struct ScriptedBolt<I: Tuple + ?Sized, O: Tuple + ?Sized>(BoltScript<I, O>);

/// A bolt that hands every call to `script`.
pub fn bolt<I: Tuple + ?Sized, O: Tuple + ?Sized>(
    script: impl FnMut(Call<I::View<'_>>, &mut Output<O>) -> Result + Send + 'static,
) -> ScriptedBolt<I, O> {
    ScriptedBolt(Box::new(script))
}

/// A bolt of numbers that hands each input to `execute`.
pub fn each(
    mut execute: impl FnMut(u64, &mut Output<u64>) + Send + 'static,
) -> ScriptedBolt<u64, u64> {
    bolt(move |call, out| {
        if let Call::Execute(number) = call {
            execute(number, out);
        }
        Ok(())
    })
}

/// Opens bolts that add their inputs to `log`.
pub fn sink(log: &Log<u64>) -> impl Fn(&Context) -> ScriptedBolt<u64, u64> + use<> {
    let log = log.clone();
    move |_| {
        let log = log.clone();
        each(move |number, _| log.push(number))
    }
}

impl<I: Tuple + ?Sized, O: Tuple + ?Sized> Bolt for ScriptedBolt<I, O> {
    type In = I;
    type Out = O;

    fn execute(&mut self, input: I::View<'_>, out: &mut Output<O>) -> Result {
        self.0(Call::Execute(input), out)
    }

    fn tick(&mut self, out: &mut Output<O>) -> Result {
        self.0(Call::Tick, out)
    }

    fn wake(&mut self, out: &mut Output<O>) -> Result {
        self.0(Call::Wake, out)
    }

    fn flush(&mut self, why: Drain, out: &mut Output<O>) -> Result<Flush> {
        self.0(Call::Flush(why), out).map(|()| Flush::Done)
    }

    fn finish(&mut self, why: Drain, out: &mut Output<O>) -> Result {
        self.0(Call::Finish(why), out)
    }
}

/// A message's id, and why it failed if it did.
pub type Outcome = (u64, Option<Failure>);

/// A call of a spout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Next,
    Resolved(Outcome),
}

type SpoutScript<O> =
    Box<dyn FnMut(Event, &mut SpoutOutput<ScriptedSpout<O>>) -> Result<Next> + Send>;

pub struct ScriptedSpout<O: Tuple + ?Sized>(SpoutScript<O>);

/// A spout that hands every call to `script`, whose answer counts only for `Event::Next`.
pub fn spout<O: Tuple + ?Sized>(
    script: impl FnMut(Event, &mut SpoutOutput<ScriptedSpout<O>>) -> Result<Next> + Send + 'static,
) -> ScriptedSpout<O> {
    ScriptedSpout(Box::new(script))
}

impl<O: Tuple + ?Sized> Spout for ScriptedSpout<O> {
    type Out = O;
    type Id = u64;

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        self.0(Event::Next, out)
    }

    fn ack(&mut self, id: u64, out: &mut SpoutOutput<Self>) -> Result {
        self.0(Event::Resolved((id, None)), out).map(drop)
    }

    fn fail(&mut self, id: u64, why: Failure, out: &mut SpoutOutput<Self>) -> Result {
        self.0(Event::Resolved((id, Some(why))), out).map(drop)
    }
}

/// Spouts of a range of numbers, which a component's tasks share out.
#[derive(Clone)]
pub struct Numbers {
    range: Range<u64>,
    outcomes: Option<Log<Outcome>>,
    replays: bool,
}

impl Numbers {
    pub fn new(range: Range<u64>) -> Self {
        Self { range, outcomes: None, replays: false }
    }

    /// Tracks each number, with itself as its id.
    pub fn tracked(self, outcomes: &Log<Outcome>) -> Self {
        Self { outcomes: Some(outcomes.clone()), ..self }
    }

    /// Emits a number again, from `fail`, until it is acked.
    pub fn replayed(self) -> Self {
        Self { replays: true, ..self }
    }

    /// For `TopologyBuilder::spout`.
    pub fn open(self) -> impl Fn(&Context) -> ScriptedSpout<u64> {
        move |task| {
            let Self { range, outcomes, replays } = self.clone();
            let mut numbers = range.skip(task.task_index()).step_by(task.task_count());
            spout(move |event, out| {
                let number = match event {
                    Event::Next => numbers.next(),
                    Event::Resolved(outcome @ (id, failure)) => {
                        outcomes.iter().for_each(|log| log.push(outcome));
                        (replays && failure.is_some()).then_some(id)
                    }
                };
                match (number, &outcomes) {
                    (None, _) => return Ok(Next::Finished),
                    (Some(number), None) => out.emit(number),
                    (Some(number), Some(_)) => out.emit_tracked(number, number),
                }
                Ok(Next::Emitted)
            })
        }
    }
}
