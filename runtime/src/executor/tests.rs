//! Steps executors by hand, with no scheduler loop and no other thread.

use std::{
    os::unix::net::UnixStream,
    rc::Rc,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use eyewall_ring::{
    Doorbell, Look, Wait,
    lane::{Builder, Reader, Writer},
};

use super::*;
use crate::{
    Bolt, Config, Output, Result, Topology,
    metrics::Waiting,
    plan::{Placement, Settings},
    protocol::{Exit, Orders, Reporter},
    record::{Envelope, Tag},
    scheduler::{Executor, Scheduler, Step, TimerThread},
    spouts::Lines,
    sync::{Interrupts, Lock, Reason},
};

const IDLE: Step = Step::Idle { waiting: Waiting::ForWork, deadline: None };
const BACKED_UP: Step = Step::Idle { waiting: Waiting::ForRoom, deadline: None };

/// Passes its input on, and emits "tick" at each tick.
struct Echo;

impl Bolt for Echo {
    type In = str;
    type Out = str;

    fn execute(&mut self, text: &str, out: &mut Output<str>) -> Result {
        out.emit(text);
        Ok(())
    }

    fn tick(&mut self, out: &mut Output<str>) -> Result {
        out.emit("tick");
        Ok(())
    }
}

/// The executor of "b", in the graph "a" to "b" to "c" and "d", and the far ends of its lanes.
struct Rig {
    machine: Machine,
    context: ExecutorContext,
    input: Writer,
    outputs: Vec<Reader>,
    exits: mpsc::Receiver<()>,
    _supervisor: UnixStream,
}

impl Rig {
    /// `prepare` may write to the outbound lanes, as the executor's predecessor would have.
    fn new(config: Config, is_successor: bool, prepare: impl FnOnce(&mut [Writer])) -> Self {
        let mut topology = Topology::builder("steps");
        let a = topology.spout("a", Lines::stdin).stream();
        let b = topology.bolt("b", |_| Echo).shuffle(&a).stream();
        topology.bolt("c", |_| Echo).shuffle(&b);
        topology.bolt("d", |_| Echo).shuffle(&b);
        let topology = topology.build().unwrap();
        let settings = Settings::new(&topology.graph, &config).unwrap();
        let (socket, supervisor) = UnixStream::pair().unwrap();
        let worker = WorkerContext {
            graph: topology.graph.clone(),
            ranks: topology.graph.ranks(),
            time_roles: topology.graph.time_roles(),
            placement: Placement::new(&topology.graph, &settings),
            settings: Arc::new(settings),
            incarnation: 0,
            is_successor,
            ended: Default::default(),
            states_to_restore: Lock::default(),
            checkpoints: None,
            orders: Lock::new(CurrentOrders { orders: Arc::new(Orders::default()), exit: None }),
            reporter: Reporter::new(socket),
            timer: Arc::new(TimerThread::start().unwrap()),
        };
        let context = ExecutorContext {
            worker: Arc::new(worker),
            id: 1,
            shared_thread: Some(0),
            interrupts: Arc::new(Interrupts::new(Doorbell::new())),
            metrics: Arc::default(),
            task_metrics: vec![Arc::default()],
        };

        let lane = || Builder::new(4096).build().unwrap();
        let (input, reader) = lane();
        let (mut writers, outputs): (Vec<_>, Vec<_>) = [lane(), lane()].into_iter().unzip();
        prepare(&mut writers);
        let writers = (2..).zip(writers).collect();
        let lanes = ExecutorLanes { readers: vec![(0, reader)], writers, uses_ready_set: false };
        let scheduler: Rc<Scheduler> = Scheduler::new(Doorbell::new(), Wait::Sleep);
        let (exited, exits) = mpsc::channel();
        let parts = ExecutorParts {
            context: context.clone(),
            lanes,
            parked: ParkedTasks::new(),
            code: &topology.code,
            scheduler: &scheduler,
        };
        let machine = Machine::start(parts, Box::new(move |_| exited.send(()).unwrap()));
        Self { machine, context, input, outputs, exits, _supervisor: supervisor }
    }

    fn step(&mut self, now: Instant) -> Step {
        self.machine.step(now, Look::Everything)
    }

    fn step_until_idle(&mut self) -> Step {
        let mut steps = std::iter::repeat_with(|| self.step(Instant::now()));
        steps.find(|step| *step != Step::Worked).unwrap()
    }

    /// Takes all that is in an outbound lane, as text.
    fn take_output(&mut self, lane: usize) -> Vec<String> {
        let mut texts = Vec::new();
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        while let Ok(message) = self.outputs[lane].try_recv() {
            match Envelope::open(Tag(message.tag()), &message).unwrap() {
                Envelope::Tuple { tuple, .. } => texts.push(text(tuple)),
                Envelope::Pack(pack) => texts.extend(pack.tuples(0).flatten().map(text)),
                Envelope::Progress { progress, .. } => texts.push(format!("{progress:?}")),
                Envelope::Marker(round) => texts.push(format!("marker {round}")),
            }
        }
        texts
    }
}

#[test]
fn a_bolt_works_while_it_has_input_and_exits_when_it_is_told_to() {
    let mut rig = Rig::new(Config::new(), false, |_| ());
    assert_eq!(rig.step(Instant::now()), IDLE);
    assert!(!rig.machine.has_work(Look::Everything));

    for word in ["one", "two", "three"] {
        rig.input.send(word.as_bytes()).unwrap();
    }
    assert!(rig.machine.has_work(Look::Batches));
    // The first burst is a single call.
    assert_eq!(rig.step(Instant::now()), Step::Worked);
    assert_eq!(rig.take_output(0), ["one"]);
    assert_eq!(rig.step_until_idle(), IDLE);
    assert_eq!(rig.take_output(0), ["two", "three"]);

    rig.context.worker.orders.lock().exit = Some(Exit::EndOfInput);
    rig.context.interrupts.raise(Reason::Orders);
    assert!(rig.machine.has_work(Look::Batches) && rig.exits.try_recv().is_err());
    assert_eq!(rig.step(Instant::now()), Step::Exited);
    assert!(rig.exits.try_recv().is_ok());
}

#[test]
fn an_alarm_that_goes_off_after_the_clock_was_read_is_not_lost() {
    let stale = Instant::now();
    let config = Config::new().set("topology.tick.tuple.freq.secs", 0.01);
    let mut rig = Rig::new(config, false, |_| ());
    assert_eq!(rig.step(stale), IDLE);
    let deadline = stale + Duration::from_secs(60);
    let mut output = Vec::new();
    // The alarm also goes off once at the start, for any task that has asked to be woken.
    while output.is_empty() {
        assert!(Instant::now() < deadline, "the tick never came");
        if rig.machine.has_work(Look::Batches) {
            assert_eq!(rig.step(stale), IDLE);
            output = rig.take_output(0);
        }
        std::thread::yield_now();
    }
    assert_eq!(output, ["tick"]);
}

#[test]
fn a_successor_resets_its_lanes_while_another_executor_on_its_thread_waits() {
    /// Waits in its first step for a reader of rank 2, which needs the reset of another lane.
    struct Waiter(Rc<Scheduler>, Reader, ExecutorContext);

    impl Executor for Waiter {
        fn step(&mut self, _: Instant, _: Look) -> Step {
            let mut polls = 0..;
            self.0.wait_for_room(2, |_| {
                assert_eq!(polls.next(), Some(0), "the lane was not reset");
                self.1.try_recv().ok().map(|message| assert_eq!(message.tag(), Tag::MARKER))
            });
            self.2.worker.orders.lock().exit = Some(Exit::Abort);
            Step::Exited
        }

        fn has_work(&mut self, _: Look) -> bool {
            false
        }

        fn send_resets(&mut self, _: Look) {}
    }

    let mut rig = Rig::new(Config::new(), true, |_| ());
    let scheduler = Scheduler::new(Doorbell::new(), Wait::Spin);
    let waiter = Waiter(scheduler.clone(), rig.outputs.remove(0), rig.context.clone());
    let executors: [Box<dyn Executor>; 2] = [Box::new(waiter), Box::new(rig.machine)];
    scheduler.run(executors.map(|executor| (1, executor, Arc::default())));
}

#[test]
fn a_successor_resets_every_lane_that_has_room_though_another_is_full() {
    for full in [0, 1] {
        let fill = |writers: &mut [Writer]| while writers[full].try_send(b"").is_ok() {};
        let mut rig = Rig::new(Config::new(), true, fill);
        rig.input.send(b"new").unwrap();
        assert_eq!(rig.step_until_idle(), BACKED_UP);
        assert_eq!(rig.take_output(1 - full), ["marker 0"]);

        assert!(rig.take_output(full).iter().all(String::is_empty));
        assert!(rig.machine.has_work(Look::Everything));
        assert_eq!(rig.step_until_idle(), IDLE);
        assert_eq!(rig.take_output(full), ["marker 0", "new"]);
    }
}
