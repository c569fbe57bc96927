//! What an operator and bad luck do to a simulated run.

use std::{collections::VecDeque, time::Duration};

use fastrand::Rng;

use super::scenario::{COMPONENTS, MOST_WORKERS, TASKS_PER_COMPONENT};
use crate::protocol::{Rebalance, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    KillWorker,
    /// A worker exits by itself, with an error.
    CrashWorker,
    PauseWorker,
    FailTask,
    /// A task loses an untracked tuple.
    DropTuple,
    KillLeader,
    KillFollower,
    CutLink,
    /// The disk is slow for a while.
    StallDisk,
    /// The disk's next operation fails.
    FailDisk,
}

impl Fault {
    pub(super) const ALL: [Self; 10] = [
        Self::KillWorker,
        Self::CrashWorker,
        Self::PauseWorker,
        Self::FailTask,
        Self::DropTuple,
        Self::KillLeader,
        Self::KillFollower,
        Self::CutLink,
        Self::StallDisk,
        Self::FailDisk,
    ];

    /// Favours the faults that a run can survive, since those lead to the longest histories.
    fn random(rng: &mut Rng) -> Self {
        match rng.u8(..10) {
            0..2 => Self::KillWorker,
            2..5 => Self::KillLeader,
            5 => Self::CutLink,
            _ => rng.choice(Self::ALL).unwrap(),
        }
    }
}

/// How far a run has come, to check that every fault is tried at every stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Starting,
    Running,
    Barrier,
    /// Workers hand their tasks over after a barrier.
    Handover,
    Checkpoint,
    /// The workers are starting again from a checkpoint.
    Rollback,
    LastCalls,
    /// The tasks are being told of the last checkpoint.
    LastCommit,
    Closing,
}

impl Stage {
    pub(super) const ALL: [Self; 9] = [
        Self::Starting,
        Self::Running,
        Self::Barrier,
        Self::Handover,
        Self::Checkpoint,
        Self::Rollback,
        Self::LastCalls,
        Self::LastCommit,
        Self::Closing,
    ];
}

#[derive(Debug)]
pub(super) enum Act {
    /// A request on a host that is chosen at random.
    Request(Request),
    EndInput,
    Fault(Fault),
}

/// Acts in their order, each with the most steps that the world takes before it.
pub(super) fn random_script(rng: &mut Rng) -> VecDeque<(u32, Act)> {
    let mut script = VecDeque::new();
    let has_faults = rng.u8(..10) > 0;
    let add_faults = |script: &mut VecDeque<_>, rng: &mut Rng, chance: u8| {
        let mut window = 130;
        while has_faults && rng.u8(..100) < chance {
            script.push_back((rng.u32(..window), Act::Fault(Fault::random(rng))));
            // Faults that come close together hit the recovery from the one before.
            window = rng.choice([5, 40, 130]).unwrap();
        }
    };
    add_faults(&mut script, rng, 30);
    for _ in 0..rng.u8(..3) {
        script.push_back((rng.u32(..400), Act::Request(random_request(rng))));
        add_faults(&mut script, rng, 40);
    }
    let ending = match rng.u8(..20) {
        0..10 => Act::EndInput,
        10..17 => Act::Request(Request::Stop(None)),
        17 => Act::Request(Request::Stop(Some(Duration::from_millis(rng.u64(..100))))),
        18 => Act::Request(Request::Terminate),
        _ => Act::Request(Request::Abort),
    };
    script.push_back((rng.u32(50..800), ending));
    add_faults(&mut script, rng, 60);
    if rng.bool() {
        script.push_back((rng.u32(..60), Act::Request(random_request(rng))));
    }
    script
}

fn random_request(rng: &mut Rng) -> Request {
    match rng.u8(..14) {
        0 => Request::Status,
        1 => Request::HostStatus,
        2 => Request::SetActive(rng.bool()),
        3 => Request::Terminate,
        4 | 5 => Request::Checkpoint(rng.bool().then(|| "copy".into())),
        _ => {
            let component = rng.choice(COMPONENTS).unwrap();
            let rebalance = Rebalance::new()
                .workers(rng.usize(1..=MOST_WORKERS))
                .executors(component, rng.usize(1..=TASKS_PER_COMPONENT))
                .timeout(Duration::from_millis(rng.choice([0, 0, 0, 40]).unwrap()));
            Request::Rebalance(rebalance)
        }
    }
}

/// Returns how long a fault lasts. Most are short, and some outlast every time-out.
pub(super) fn random_outage(rng: &mut Rng) -> Duration {
    let longest = rng.choice([10, 10, 100, 100, 1_000, 12_000]).unwrap();
    Duration::from_millis(rng.u64(..longest))
}
