//! The supervisor's main loop. It gives the state machine events and the time, and passes each
//! output to the part that carries it out.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc,
        mpsc::{Receiver, SyncSender},
    },
    time::{Duration, Instant},
};

use super::{
    host::Host,
    inbox::{Inbox, Input},
    link::Link,
    process::Launcher,
    storage::Storage,
};
use crate::{
    RunError, Topology,
    alert::alert,
    coordinator::{Coordinator, Deployment, Event, Follower, Output, RequestId, StateMachine},
    plan::Settings,
    protocol::{Outcome, Response},
};

/// The fields are dropped in this order, so the workers are dead before the state directory is
/// unlocked and before the other hosts see this one go.
pub(super) struct Driver {
    machine: Box<dyn StateMachine>,
    host: Host,
    storage: Option<Storage>,
    link: Option<Link>,
    replies: BTreeMap<RequestId, SyncSender<Response>>,
    last_request: RequestId,
    /// Events that arose on this thread, which cannot post them to its own inbox.
    own_events: VecDeque<Event>,
}

impl Driver {
    pub(super) fn new(
        topology: Topology,
        settings: Arc<Settings>,
        deployment: Deployment,
        launcher: Launcher,
        link: Option<Link>,
        inbox: Inbox,
    ) -> Result<Self, RunError> {
        let token = u64::from_le_bytes(random()?);
        let now = Instant::now();
        let mut storage = None;
        let machine: Box<dyn StateMachine> = if settings.hosts.own == 0 {
            storage =
                Storage::open(&settings, topology.name(), deployment.placement(), token, &inbox)?;
            Box::new(Coordinator::new(deployment, token, random()?, now))
        } else {
            Box::new(Follower::new(deployment, token, now))
        };
        Ok(Self {
            machine,
            host: Host::new(topology, settings, launcher, inbox),
            storage,
            link,
            replies: BTreeMap::new(),
            last_request: 0,
            own_events: VecDeque::from([Event::Timeout]),
        })
    }

    /// `inputs` is dropped before `self`, even in a panic. That releases any thread that waits to
    /// post, so that it can be joined.
    pub(super) fn run(mut self, inputs: Receiver<Input>) -> Outcome {
        loop {
            let event = self.next_event(&inputs);
            self.machine.handle(event, Instant::now());
            while let Some(output) = self.machine.poll_output() {
                if let Some(outcome) = self.carry_out(output) {
                    return outcome;
                }
            }
        }
    }

    fn next_event(&mut self, inputs: &Receiver<Input>) -> Event {
        if let Some(event) = self.own_events.pop_front() {
            return event;
        }
        let time_left = |deadline: Instant| deadline.saturating_duration_since(Instant::now());
        match inputs.recv_timeout(self.machine.deadline().map_or(Duration::MAX, time_left)) {
            Ok(Input::Event(event)) => event,
            Ok(Input::Request(request, reply)) => {
                self.last_request += 1;
                self.replies.insert(self.last_request, reply);
                Event::Request(self.last_request, request)
            }
            Err(_) => Event::Timeout,
        }
    }

    /// Returns the outcome if this was the last output.
    fn carry_out(&mut self, output: Output) -> Option<Outcome> {
        match output {
            Output::Command(id, command) => {
                let events = self.host.execute(id, command);
                self.own_events.extend(events.into_iter().map(|event| Event::Worker(id, event)));
            }
            Output::Send { host, packet } => {
                let link = self.link.as_mut().expect("a run on several hosts has a link");
                if let Err(error) = link.send(host, packet) {
                    self.own_events.push_back(Event::Failed(error));
                }
            }
            Output::Reply(id, response) => {
                if let Some(reply) = self.replies.remove(&id) {
                    let _ = reply.try_send(response);
                }
            }
            Output::Store(command) => {
                self.storage.as_ref().expect("a run that stores state has a store").submit(command);
            }
            Output::ReportLoss(loss) => alert(&format!("{loss}; the run will end with an error")),
            Output::End(outcome) => return Some(*outcome),
        }
        None
    }
}

fn random<const N: usize>() -> Result<[u8; N], RunError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(RunError::while_trying_to("draw random bytes"))?;
    Ok(bytes)
}
