//! What supervisors and workers make of any bytes that they receive from each other.

use std::{sync::Arc, time::Duration};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Config, Drain, RunError,
    plan::{Executor, Placement},
    protocol::{
        self, Action, HostCommand, Join, Message, Orders, Packet, ReplicatedState, Report, Request,
        Round, RunRecord, Setup, Stats, ToWorker, WorkerEvent, WorkerId,
    },
};

/// Messages to a worker, reports, and packets between hosts, without the length before them.
pub fn samples() -> Vec<Vec<u8>> {
    let id = WorkerId { number: 1, generation: 7 };
    let config = Config::new().set("topology.workers", 2).set("supervisor.slots.ports", [1, 2]);
    let setup = Box::new(Setup { worker: 1, config, ports: vec![1, 2], secret: [7; 32], cores: 2 });
    let round = Some(Round { number: 3, action: Action::Finish(Drain::Stop) });
    let orders = ToWorker::Orders(Orders { round, ..Orders::default() });
    let reports = [
        Report::saved(2, Some(b"state".to_vec())),
        Report::Failed(RunError::Lost { cause: "a cause".into() }),
        Report::Bye { stats: Stats::default(), stuck: vec![2] },
    ];
    let workers = vec![(id, reports.iter().cloned().map(WorkerEvent::Report).collect())];
    let messages = [
        Message::Hello,
        Message::Join(Box::new(Join { term: 1, state: Some(sample_state()), workers })),
        Message::Command(id, HostCommand::Spawn(setup.clone())),
        Message::Request(1, Request::Stop(Some(Duration::from_secs(1)))),
        Message::End(Box::new(Err(RunError::Aborted))),
    ];

    let mut samples = vec![encode(&orders), encode(&ToWorker::Setup(setup))];
    samples.extend(reports.iter().map(encode));
    samples.extend(messages.map(|message| encode(&Packet { from: 1, to: Some(2), message })));
    samples
}

fn sample_state() -> ReplicatedState {
    let executors = vec![Executor { component: 0, tasks: 1..3, worker: 0 }];
    let directory = [("a".into(), 1..3)].into();
    let run = RunRecord {
        secret: [7; 32],
        placement: Arc::new(Placement { version: 1, workers: 1, executors, directory }),
        started: true,
        wanted_active: None,
        stopping: false,
        workers: Default::default(),
        rounds: Default::default(),
        recovery: Default::default(),
        checkpoints: Default::default(),
        closing: None,
    };
    ReplicatedState { term: 1, revision: 2, uptime: Duration::from_secs(3), run }
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    protocol::encode(message).unwrap()
}

/// Gives the bytes to the parser of each kind of message. Whatever one accepts must keep its
/// meaning when a follower encodes it again to pass it on.
pub fn message(bytes: &[u8]) -> bool {
    passes_on::<Packet>(bytes) | passes_on::<Report>(bytes) | passes_on::<ToWorker>(bytes)
}

fn passes_on<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> bool {
    // Taken as a stream, the bytes begin with any length at all.
    drop(protocol::receive::<T>(bytes));
    let Ok(message) = protocol::decode::<T>(bytes) else { return false };
    let mut framed = Vec::new();
    protocol::send(&mut framed, &message).unwrap();
    framed.extend(b"next");
    let mut rest = &framed[..];
    let again: T = protocol::receive(&mut rest).unwrap();
    assert_eq!((encode(&again), rest), (encode(&message), &b"next"[..]));
    true
}

#[test]
fn a_damaged_message_is_refused_or_passed_on_unchanged() {
    super::try_damaged(&samples(), message);
}

#[test]
fn the_deepest_configuration_reaches_a_worker() {
    let nested = |depth| format!("a: {}1{}", "[".repeat(depth), "]".repeat(depth));
    let mut deepest_first = (0..=crate::limits::CONFIG_DEPTH).rev();
    let config = deepest_first.find_map(|depth| Config::from_yaml(&nested(depth)).ok()).unwrap();
    let setup = Box::new(Setup { worker: 0, config, ports: Vec::new(), secret: [0; 32], cores: 1 });
    let command =
        Message::Command(WorkerId { number: 0, generation: 1 }, HostCommand::Spawn(setup));
    assert!(message(&encode(&Packet { from: 1, to: Some(2), message: command })));
}
