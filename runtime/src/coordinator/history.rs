//! The events of one worker process that a new leader must know of.

use crate::protocol::{Report, WorkerEvent, WorkerId};

/// A follower keeps this for the latest process of each of its workers, even after it has exited,
/// because the leader may have died before it acted on any of the events. The length is bounded by
/// the number of the worker's executors.
#[derive(Clone)]
pub(super) struct History {
    id: WorkerId,
    events: Vec<WorkerEvent>,
}

impl History {
    pub(super) fn new(id: WorkerId, events: Vec<WorkerEvent>) -> Self {
        Self { id, events }
    }

    pub(super) fn id(&self) -> WorkerId {
        self.id
    }

    pub(super) fn events(&self) -> &[WorkerEvent] {
        &self.events
    }

    pub(super) fn reports(&self) -> impl Iterator<Item = &Report> {
        self.events.iter().filter_map(|event| match event {
            WorkerEvent::Report(report) => Some(report),
            WorkerEvent::Exited(_) => None,
        })
    }

    pub(super) fn has_exited(&self) -> bool {
        matches!(self.events.last(), Some(WorkerEvent::Exited(_)))
    }

    /// Returns the version of the placement that the worker runs.
    pub(super) fn version(&self) -> Option<u32> {
        self.reports().find_map(|report| match report {
            Report::Wired { version } => Some(*version),
            _ => None,
        })
    }

    pub(super) fn record(&mut self, event: &WorkerEvent) {
        if let WorkerEvent::Report(report) = event {
            if !is_lasting(report) {
                return;
            }
            self.events.retain(|kept| match kept {
                WorkerEvent::Report(kept) => !replaces(report, kept),
                WorkerEvent::Exited(_) => true,
            });
        }
        self.events.push(event.clone());
    }
}

/// Returns whether a report still matters to a later leader. The others are made again when needed.
fn is_lasting(report: &Report) -> bool {
    match report {
        Report::Quiet { quiet, .. } => quiet.finished && quiet.settled,
        Report::Stats(_)
        | Report::Saved { .. }
        | Report::Stored { .. }
        | Report::InDoubt { .. } => false,
        _ => true,
    }
}

fn replaces(new: &Report, old: &Report) -> bool {
    use Report::{Dropped, Failed, Marked, Quiet, Ready, Stalled, Untracked, Wired};

    match (new, old) {
        // These refer to the executors of the placement before.
        (Wired { .. }, Wired { .. } | Ready | Quiet { .. } | Marked { .. }) => true,
        (Quiet { executor: new, .. }, Quiet { executor: old, .. })
        | (Marked { executor: new, .. }, Marked { executor: old, .. })
        | (Untracked { component: new }, Untracked { component: old }) => new == old,
        (Dropped(_), Dropped(_)) | (Stalled, Stalled) => true,
        (Failed(new), Failed(old)) => new == old,
        _ => false,
    }
}
