//! Works out what a worker's death costs: which roots fail, and whether anything is lost for good.

use super::deployment::Deployment;
use crate::{
    Drain,
    config::keys,
    protocol::{RecoveryRecord, Report, RoundsRecord},
};

#[derive(Default)]
pub(super) struct Recovery {
    record: RecoveryRecord,
    loss_reported: bool,
}

impl Recovery {
    pub(super) fn new(record: RecoveryRecord) -> Self {
        Self { record, loss_reported: false }
    }

    pub(super) fn record(&self) -> &RecoveryRecord {
        &self.record
    }

    pub(super) fn lost(&self) -> Option<&str> {
        self.record.lost.as_deref()
    }

    /// Returns the first loss, but only once.
    pub(super) fn take_unreported_loss(&mut self) -> Option<String> {
        let lost = self.record.lost.as_ref().filter(|_| !self.loss_reported)?;
        self.loss_reported = true;
        Some(lost.clone())
    }

    /// Makes the run end with an error, and leave the saved state as it is.
    fn record_loss(&mut self, description: String) {
        self.record.lost.get_or_insert(description);
    }

    /// Takes note of the reports on untracked tuples, and ignores all others.
    pub(super) fn handle_report(&mut self, report: &Report) {
        match report {
            Report::Untracked { component } => {
                self.record.untracked.insert(*component);
            }
            Report::Dropped(task) => {
                self.record_loss(format!("an untracked tuple was lost when {task} failed"));
            }
            _ => {}
        }
    }

    pub(super) fn is_recovering(&self, worker: usize) -> bool {
        self.record.recovering.contains_key(&worker)
    }

    /// Records a loss if a dead worker had a task whose memory was still needed.
    pub(super) fn check_state(
        &mut self,
        worker: usize,
        cause: &str,
        rounds: &RoundsRecord,
        deployment: &Deployment,
    ) {
        // The memory of a task that has ended matters only if the task may yet be asked to save.
        let input_ended = rounds.finishing.is_some_and(|it| it.reason == Drain::EndOfInput);
        let may_save = deployment.has_store() && !input_ended;
        let mut tasks = deployment.stateful_tasks(worker);
        if let Some(task) = tasks.find(|task| may_save || !rounds.ended.contains(task)) {
            let task = deployment.placement.name_of(task);
            self.record_loss(format!(
                "worker {worker} {cause}, and the state of {task} went with it"
            ));
        }
    }

    /// Fails the roots that may have passed through a worker that has died.
    pub(super) fn begin(&mut self, worker: usize, cause: String, deployment: &Deployment) {
        self.record.recovering.insert(worker, cause);
        self.fail_roots_through(worker, deployment);
    }

    /// Call this once all workers are running again. It fails pending roots a second time, because
    /// senders may have kept sending to a dead worker until they learned of its restart.
    pub(super) fn finish(&mut self, deployment: &Deployment) {
        while let Some((worker, cause)) = self.record.recovering.pop_first() {
            self.write_off_tuples(worker, &cause, deployment);
        }
    }

    /// Treats the tuples that were sent to a worker's earlier process as lost.
    pub(super) fn write_off_tuples(&mut self, worker: usize, cause: &str, deployment: &Deployment) {
        self.fail_roots_through(worker, deployment);
        if let Some(sender) = untracked_sender(worker, &self.record, deployment) {
            self.record_loss(format!(
                "worker {worker} {cause}, perhaps with untracked tuples of {sender:?}"
            ));
        }
    }

    fn fail_roots_through(&mut self, worker: usize, deployment: &Deployment) {
        for (_, executor) in deployment.placement.executors_in(worker) {
            for spout in deployment.graph.spouts_above(executor.component) {
                *self.record.deaths.entry(spout).or_default() += 1;
            }
        }
    }
}

/// Returns the name of a component whose untracked tuples can be inside a worker.
fn untracked_sender<'a>(
    worker: usize,
    record: &RecoveryRecord,
    deployment: &'a Deployment,
) -> Option<&'a str> {
    let Deployment { graph, placement, .. } = deployment;
    let components = placement.executors_in(worker).map(|(_, executor)| executor.component);
    let mut senders = components.flat_map(|own| graph.sources(own).into_iter().chain([own]));
    let sender = senders.find(|sender| record.untracked.contains(sender))?;
    Some(&graph.components[sender].name)
}

/// Returns whether this host can leave a run that has started, without ending it and without a loss.
/// If it cannot, a warning says why.
pub(super) fn can_leave(
    recovery: &RecoveryRecord,
    rounds: &RoundsRecord,
    deployment: &Deployment,
) -> bool {
    let objection = objection_to_leaving(recovery, rounds, deployment);
    if let Some(objection) = &objection {
        tracing::warn!("stopping the topology instead of leaving it, because {objection}");
    }
    objection.is_none()
}

fn objection_to_leaving(
    recovery: &RecoveryRecord,
    rounds: &RoundsRecord,
    deployment: &Deployment,
) -> Option<String> {
    if rounds.draining || rounds.finishing.is_some() {
        return Some("it is draining".to_owned());
    }
    if deployment.settings.max_restarts == 0 {
        return Some(format!("{} is 0", keys::MAX_RESTARTS));
    }
    if deployment.is_exactly_once() {
        return None;
    }
    let is_here = |&worker: &usize| deployment.host_of(worker) == deployment.settings.hosts.own;
    for worker in (0..deployment.placement.workers).filter(is_here) {
        if let Some(task) = deployment.stateful_tasks(worker).next() {
            return Some(format!("{} is not replaceable", deployment.placement.name_of(task)));
        }
        if let Some(sender) = untracked_sender(worker, recovery, deployment) {
            return Some(format!("untracked tuples of {sender:?} would be lost"));
        }
    }
    None
}
