//! The leader's state machine. It takes the events in, answers clients, and keeps the followers
//! informed. What an event means for the run is decided in `lifecycle`.

use std::time::Instant;

use super::{
    cluster::Requester,
    deployment::Deployment,
    failover::Replicator,
    lifecycle::Lifecycle,
    machine::{Event, Output, StateMachine},
    phase::Phase,
    run::Run,
    stats::StatusRequests,
    time::earliest,
};
use crate::{
    ControlError, RunError,
    protocol::{Message, Outcome, Packet, Request, Token},
};

pub(crate) struct Coordinator {
    lifecycle: Lifecycle,
    replicator: Replicator,
    awaiting_start: Vec<Requester>,
    status_requests: StatusRequests<Requester>,
}

impl StateMachine for Coordinator {
    fn handle(&mut self, event: Event, now: Instant) {
        self.run_mut().now = now;
        match event {
            Event::Timeout => {}
            Event::Worker(id, event) => self.lifecycle.handle_worker_event(id, event),
            Event::Request(id, request) => self.handle_request(Requester::Local(id), request),
            Event::Received { host, packet } => self.handle_packet(host, packet),
            Event::Link { host, connected } => {
                self.run_mut().cluster.set_connected(host, connected, now);
            }
            Event::StateLoaded(id, Ok(loaded)) => self.lifecycle.handle_state_loaded(id, loaded),
            Event::StateLoaded(_, Err(error)) | Event::Failed(error) => self.lifecycle.fail(error),
            Event::CheckpointCommitted(result) => self.lifecycle.handle_checkpoint_result(result),
            Event::CheckpointCopied(result) => {
                let run = self.run_mut();
                run.checkpoints.handle_copied(result, &mut run.cluster);
            }
            Event::StateStored(result) => self.lifecycle.end(result.err()),
        }
        self.lifecycle.advance();
        if let Some(outcome) = self.lifecycle.take_outcome() {
            self.exit(outcome);
        } else if !matches!(self.lifecycle.phase(), Phase::Ended) {
            self.answer_clients();
            self.replicate();
        }
    }

    fn poll_output(&mut self) -> Option<Output> {
        self.run_mut().cluster.pop()
    }

    fn deadline(&self) -> Option<Instant> {
        earliest([self.lifecycle.deadline(), self.status_requests.deadline()])
    }
}

impl Coordinator {
    /// `token` and `secret` must be random.
    pub(crate) fn new(
        deployment: Deployment,
        token: Token,
        secret: [u8; 32],
        now: Instant,
    ) -> Self {
        Self {
            lifecycle: Lifecycle::new(Run::new(deployment, token, secret, now)),
            replicator: Replicator::default(),
            awaiting_start: Vec::new(),
            status_requests: StatusRequests::new(),
        }
    }

    /// Puts a known fault back, to show that the simulation finds it.
    #[cfg(test)]
    pub(super) fn store_despite_loss(&mut self) {
        self.lifecycle.stores_despite_loss = true;
    }

    fn run_mut(&mut self) -> &mut Run {
        self.lifecycle.run_mut()
    }

    fn handle_packet(&mut self, host: usize, packet: Packet) {
        let token = packet.from;
        match self.run_mut().cluster.receive(host, packet) {
            Some(Message::Join(join)) => {
                self.replicator.resend();
                self.lifecycle.handle_join(host, *join);
            }
            Some(Message::Event(id, event)) => self.lifecycle.handle_worker_event(id, event),
            Some(Message::Request(id, request)) => {
                self.handle_request(Requester::Remote { host, token, id }, request);
            }
            _ => {}
        }
    }

    fn handle_request(&mut self, requester: Requester, request: Request) {
        let lifecycle = &mut self.lifecycle;
        let result = match request {
            Request::AwaitStart if lifecycle.run().has_started() => Ok(()),
            Request::AwaitStart => return self.awaiting_start.push(requester),
            Request::Status | Request::HostStatus => {
                let run = lifecycle.run_mut();
                run.stats.refresh(0..run.workers.count(), run.now);
                return self.status_requests.push(requester, run.now);
            }
            Request::Rebalance(request) => match lifecycle.begin_rebalance(&request, requester) {
                Ok(()) => return,
                Err(error) => Err(error),
            },
            Request::Checkpoint(copy_to) if lifecycle.run().deployment.is_exactly_once() => {
                let run = lifecycle.run_mut();
                return run.checkpoints.request(requester, copy_to, run.now);
            }
            Request::Checkpoint(_) => Err(ControlError::NoCheckpoints),
            Request::SetActive(active) => lifecycle.set_active(active),
            Request::Terminate => {
                lifecycle.leave_or_stop();
                Ok(())
            }
            Request::Stop(timeout) => {
                lifecycle.stop(timeout);
                Ok(())
            }
            Request::Abort => {
                lifecycle.fail(RunError::Aborted);
                Ok(())
            }
        };
        self.run_mut().cluster.reply(requester, result.map(|()| None));
    }

    /// Answers the requests that have been waiting for the start or for the workers' metrics.
    fn answer_clients(&mut self) {
        let is_live = self.lifecycle.phase().is_live();
        let run = self.lifecycle.run_mut();
        if is_live && run.workers.all_running(&run.deployment) {
            for requester in self.awaiting_start.drain(..) {
                run.cluster.reply(requester, Ok(None));
            }
        }
        run.checkpoints.time_clients_out(&mut run.cluster, run.now);
        run.poll_workers();
        for requester in self.status_requests.take_due(&run.stats, run.now) {
            let status = Box::new(self.lifecycle.status());
            self.run_mut().cluster.reply(requester, Ok(Some(status)));
        }
    }

    fn replicate(&mut self) {
        let is_joining = matches!(self.lifecycle.phase(), Phase::Joining(_));
        if self.lifecycle.run().cluster.has_followers() && !is_joining {
            let record = self.lifecycle.record();
            let run = self.lifecycle.run_mut();
            self.replicator.replicate(run.term(), record, run.uptime(), &mut run.cluster);
        }
    }

    fn exit(&mut self, outcome: Outcome) {
        let Run { cluster, checkpoints, .. } = self.lifecycle.run_mut();
        let waiting = self.awaiting_start.drain(..).chain(self.status_requests.take_all());
        for requester in waiting.chain(checkpoints.take_clients()) {
            // A follower answers its own clients at the end, or asks the next leader.
            if let Requester::Local(_) = requester {
                cluster.reply(requester, Err(ControlError::Ended));
            }
        }
        cluster.push(Output::End(Box::new(outcome)));
    }
}
